package suballoc

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

const freeUnit, usedUnit = ".", "#"

// modelRegion is the obvious allocator: one character for each unit of Alignment bytes.
type modelRegion struct {
	id     RegionID
	units  []byte
	closed bool
}

func unitsOf(state string, size int64) []byte {
	return bytes.Repeat([]byte(state), int((size+Alignment-1)/Alignment))
}

func (m *modelRegion) at(b Block) []byte { return m.units[b.Offset/Alignment : b.end()/Alignment] }

func (m *modelRegion) isEmpty() bool { return !bytes.Contains(m.units, []byte(usedUnit)) }

func (m *modelRegion) stats() RegionStats {
	stats := RegionStats{ID: m.id, Size: int64(len(m.units)) * Alignment, Closed: m.closed}
	stats.Used = int64(bytes.Count(m.units, []byte(usedUnit))) * Alignment
	for run := range bytes.SplitSeq(m.units, []byte(usedUnit)) {
		if len(run) > 0 {
			stats.Holes++
			stats.LargestFree = max(stats.LargestFree, int64(len(run))*Alignment)
		}
	}
	return stats
}

// trial takes random steps on an Allocator and on the model, and requires the same answers.
type trial struct {
	*testing.T
	rand      *rand.Rand
	allocator Allocator
	model     []*modelRegion
	live      []Block
	lastID    RegionID
}

func TestAllocatorMatchesModel(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			tr := &trial{T: t, rand: rand.New(rand.NewPCG(seed, 0))}
			filling := []func(){tr.alloc, tr.alloc, tr.alloc, tr.alloc, tr.take, tr.free, tr.free, tr.close}
			draining := []func(){tr.alloc, tr.take, tr.free, tr.free, tr.free, tr.free, tr.remove}
			tr.add()
			for _, steps := range [][]func(){filling, draining, filling, draining} {
				for range 500 {
					steps[tr.rand.IntN(len(steps))]()
					tr.compare()
				}
			}
		})
	}
}

// size favours small sizes, but reaches across subregions.
func (t *trial) size() int64 { return 1 + t.rand.Int64N(Alignment<<t.rand.IntN(10)) }

func (t *trial) anyRegion() *modelRegion { return t.model[t.rand.IntN(len(t.model))] }

func (t *trial) add() {
	t.lastID-- // preference must follow the order of adding, not of IDs
	m := &modelRegion{id: t.lastID, units: unitsOf(freeUnit, 1+t.rand.Int64N(9*subregionSize))}
	t.model = append(t.model, m)
	t.allocator.AddRegion(m.id, m.stats().Size)
}

func (t *trial) remove() {
	if m := t.anyRegion(); len(t.model) > 1 {
		require.Equal(t, m.isEmpty(), t.allocator.RemoveEmpty(m.id))
		t.model = slices.DeleteFunc(t.model, func(other *modelRegion) bool { return other == m && m.isEmpty() })
	}
}

func (t *trial) close() {
	m := t.anyRegion()
	m.closed = t.rand.IntN(4) == 0
	t.allocator.SetClosed(m.id, m.closed)
}

func (t *trial) use(m *modelRegion, b Block) {
	copy(m.at(b), unitsOf(usedUnit, b.Size))
	t.live = append(t.live, b)
}

func (t *trial) alloc() {
	size := t.size()
	block, ok := t.allocator.Alloc(size)
	room := unitsOf(freeUnit, size)
	for _, m := range t.model {
		if unit := bytes.Index(m.units, room); unit >= 0 && !m.closed {
			require.True(t, ok)
			require.Equal(t, Block{m.id, int64(unit) * Alignment, int64(len(room)) * Alignment}, block)
			t.use(m, block)
			return
		}
	}
	require.False(t, ok)
	t.add()
}

func (t *trial) take() {
	m := t.anyRegion()
	first := t.rand.IntN(len(m.units))
	count := min(len(unitsOf(freeUnit, t.size())), len(m.units)-first)
	block := Block{m.id, int64(first) * Alignment, int64(count) * Alignment}
	if bytes.Contains(m.at(block), []byte(usedUnit)) {
		require.Error(t, t.allocator.Take(block))
		return
	}
	require.NoError(t, t.allocator.Take(block))
	t.use(m, block)
}

func (t *trial) free() {
	if len(t.live) == 0 {
		return
	}
	i := t.rand.IntN(len(t.live))
	block := t.live[i]
	t.live = slices.Delete(t.live, i, i+1)
	m := t.model[slices.IndexFunc(t.model, func(m *modelRegion) bool { return m.id == block.Region })]
	copy(m.at(block), unitsOf(freeUnit, block.Size))
	require.Equal(t, m.isEmpty(), t.allocator.Free(block))
}

func (t *trial) compare() {
	want := make([]RegionStats, len(t.model))
	for i, m := range t.model {
		want[i] = m.stats()
	}
	require.Equal(t, want, t.allocator.Regions())
}
