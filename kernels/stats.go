package kernels

import (
	"cmp"
	_ "embed" // for the PTX
	"encoding/json"
	"fmt"
	"math"
	"math/big"

	"gpufs/device"
)

//go:embed ptx/stats.ptx
var statsPTX string

// Stats describes the elements of a buffer.
type Stats struct {
	Count int64 `json:"count"` // of all elements, finite or not
	// Min, Max and Mean are of the finite elements, and empty if there are none.
	// They are decimal text because no one Go type holds both an i64 and an f64.
	Min  json.Number `json:"min,omitempty"`
	Max  json.Number `json:"max,omitempty"`
	Mean json.Number `json:"mean,omitempty"`
	NaNs int64       `json:"nans"`
	Infs int64       `json:"infs"`
}

func (s Stats) String() string {
	const none = "none"
	return fmt.Sprintf("count=%d min=%s max=%s mean=%s nan=%d inf=%d",
		s.Count, cmp.Or(s.Min, none), cmp.Or(s.Max, none), cmp.Or(s.Mean, none), s.NaNs, s.Infs)
}

func bindStats(t *dtype, _ number) (task, error) {
	return func(w Workspace, buffers []Buffer) (Result, error) {
		stats, err := t.stats(w, buffers[0])
		return Result{Stats: stats}, err
	}, nil
}

type sum[S any] interface {
	plus(S) S
	value() *big.Float
}

// summary is one block's partial result. cuda/stats.cu has the same layout.
type summary[S sum[S], V int64 | float64] struct {
	sum          S
	finite, nans int64
	min, max     V
}

// include accounts for one or more finite elements.
func (s *summary[S, V]) include(finite int64, total S, lowest, highest V) {
	if s.finite == 0 {
		s.min, s.max = lowest, highest
	}
	s.finite, s.sum = s.finite+finite, s.sum.plus(total)
	s.min, s.max = min(s.min, lowest), max(s.max, highest)
}

func (integers[T]) summarize(data []T, _ []uint64) (s summary[integerSum, int64]) {
	for _, element := range data {
		x := int64(element)
		s.include(1, integerSumOf(x), x, x)
	}
	return s
}

func (f floats[T, W]) summarize(data []T, _ []uint64) (s summary[floatSum, float64]) {
	for _, element := range data {
		if x := float64(f.widen(element)); math.IsNaN(x) {
			s.nans++
		} else if !math.IsInf(x, 0) {
			s.include(1, floatSumOf(x), x, x)
		}
	}
	return s
}

// statsOf makes the stats function for elements stored as T. It prints their extremes as a Shown,
// so that an f32 gets no more digits than it has.
func statsOf[Shown int64 | float32 | float64, T any, S sum[S], V int64 | float64](
	name string, summarize func([]T, []uint64) summary[S, V],
) func(Workspace, Buffer) (*Stats, error) {
	kernel := &device.Kernel{Name: "stats_" + name, PTX: statsPTX, Host: hostReduce(summarize)}
	return func(w Workspace, b Buffer) (*Stats, error) {
		partials, err := reduce[summary[S, V]](w, kernel, b)
		if err != nil {
			return nil, err
		}
		var all summary[S, V]
		for _, partial := range partials {
			all.nans += partial.nans
			if partial.finite > 0 {
				all.include(partial.finite, partial.sum, partial.min, partial.max)
			}
		}
		count := b.Size / sizeOf[T]()
		stats := &Stats{Count: count, NaNs: all.nans, Infs: count - all.finite - all.nans}
		if all.finite > 0 {
			mean, _ := new(big.Float).Quo(all.sum.value(), new(big.Float).SetInt64(all.finite)).Float64()
			stats.Min, stats.Max, stats.Mean = decimal(Shown(all.min)), decimal(Shown(all.max)), decimal(mean)
		}
		return stats, nil
	}
}

// decimal borrows JSON's format, which is the shortest that reads back and seldom has an exponent.
func decimal[N int64 | float32 | float64](finite N) json.Number {
	text, _ := json.Marshal(finite)
	return json.Number(text)
}
