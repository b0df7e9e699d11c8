package kernels

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/x448/float16"

	"gpufs/device"
)

// A dtype is an element type, and the kernels' work that depends on it.
type dtype struct {
	names  []string // its own, then its aliases
	size   int64
	encode func(number) (uint64, error)   // an element's bits
	factor func(number) ([]uint64, error) // the arguments of scale
	scale  *device.Kernel
	stats  func(Workspace, Buffer) (*Stats, error)
}

func (t *dtype) name() string { return t.names[0] }

var dtypes = []*dtype{
	integers[uint8]{0, math.MaxUint8}.named("u8", "uint8", "byte"),
	integers[int32]{math.MinInt32, math.MaxInt32}.named("i32", "int32"),
	integers[int64]{math.MinInt64, math.MaxInt64}.named("i64", "int64", "long"),
	floats[float16.Float16, float32]{float16.Float16.Float32, float16.Fromfloat32, roundToOdd}.
		named("f16", "float16", "fp16", "half"),
	floats[uint16, float32]{widenBF16, narrowBF16, roundToOdd}.
		named("bf16", "bfloat16"),
	floats[uint32, float32]{math.Float32frombits, math.Float32bits, nearest[float32]}.
		named("f32", "float32", "fp32", "float", "single"),
	floats[uint64, float64]{math.Float64frombits, math.Float64bits, nearest[float64]}.
		named("f64", "float64", "fp64", "double"),
}

func findType(name string) (*dtype, error) {
	var known []string
	for _, t := range dtypes {
		if slices.Contains(t.names, name) {
			return t, nil
		}
		known = append(known, t.name())
	}
	return nil, invalid("there is no dtype %q: choose from %s", name, strings.Join(known, ", "))
}

// integers is the range of an integer type.
type integers[T uint8 | int32 | int64] struct{ lowest, highest int64 }

func (r integers[T]) named(names ...string) *dtype {
	return &dtype{
		names: names, size: sizeOf[T](), encode: r.encode, factor: r.factor,
		scale: &device.Kernel{Name: "scale_" + names[0], PTX: scalePTX, Host: hostUpdate(r.scale)},
		stats: statsOf[int64](names[0], r.summarize),
	}
}

func (r integers[T]) encode(n number) (uint64, error) {
	if n.exact != nil && n.exact.IsInt() && n.exact.Num().IsInt64() {
		if x := n.exact.Num().Int64(); r.lowest <= x && x <= r.highest {
			return uint64(x) & (math.MaxUint64 >> (64 - 8*sizeOf[T]())), nil
		}
	}
	return 0, fmt.Errorf("it holds whole numbers from %d to %d", r.lowest, r.highest)
}

func (integers[T]) factor(n number) ([]uint64, error) {
	if n.exact == nil {
		return nil, errors.New("integers need a finite factor")
	}
	f := newFactor(n.exact)
	return []uint64{f.negative, f.whole, f.fractionHigh, f.fractionLow}, nil
}

// floats is a floating-point type whose bits are a T, and whose arithmetic is done in W.
type floats[T ~uint16 | uint32 | uint64, W float32 | float64] struct {
	widen  func(T) W
	narrow func(W) T
	read   func(number) W // such that narrow then gives the nearest T
}

func (f floats[T, W]) named(names ...string) *dtype {
	return &dtype{
		names: names, size: sizeOf[T](), encode: f.encode, factor: f.factor,
		scale: &device.Kernel{Name: "scale_" + names[0], PTX: scalePTX, Host: hostUpdate(f.scale)},
		stats: statsOf[W](names[0], f.summarize),
	}
}

func (f floats[T, W]) encode(n number) (uint64, error) {
	bits := f.narrow(f.read(n))
	return uint64(bits), n.survives(float64(f.widen(bits)))
}

func (floats[T, W]) factor(n number) ([]uint64, error) {
	x := float64(nearest[W](n))
	return []uint64{math.Float64bits(x)}, n.survives(x)
}

func widenBF16(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }

// narrowBF16 rounds to nearest even.
func narrowBF16(x float32) uint16 {
	bits := math.Float32bits(x)
	if math.IsNaN(float64(x)) {
		const quiet = 1 << 6
		return uint16(bits>>16) | quiet
	}
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}
