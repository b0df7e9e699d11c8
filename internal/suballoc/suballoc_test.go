package suballoc

import (
	"math"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const kib, mib = 1 << 10, 1 << 20

func withRegions(count int, size int64) *Allocator {
	a := new(Allocator)
	for id := range RegionID(count) {
		a.AddRegion(id, size)
	}
	return a
}

func TestUnknownRegionsAreHarmless(t *testing.T) {
	var a Allocator
	a.SetClosed(1, true)
	_, ok := a.Alloc(1)
	require.False(t, ok)
	require.False(t, a.RemoveEmpty(1))
	require.Nil(t, a.Occupancy(1, 8))
	require.Empty(t, a.Regions())
}

func TestExtremeSizes(t *testing.T) {
	a := withRegions(1, mib)
	_, ok := a.Alloc(math.MaxInt64)
	require.False(t, ok)
	block, _ := a.Alloc(0)
	require.Equal(t, Block{Size: Alignment}, block)
}

func TestMalformedBlocksAreRefused(t *testing.T) {
	a := withRegions(1, mib)
	for _, block := range []Block{
		{1, 0, kib}, {0, -kib, kib}, {0, 0, 0}, {0, 1, kib}, {0, 0, 1}, {0, mib, kib}, {0, kib, math.MaxInt64 - 255},
	} {
		require.Error(t, a.Take(block))
		require.Panics(t, func() { a.Free(block) })
	}
}

func TestMisusePanicsAndChangesNothing(t *testing.T) {
	a := withRegions(1, mib)
	require.NoError(t, a.Take(Block{0, kib, kib}))
	before := a.Regions()
	require.Panics(t, func() { a.Free(Block{0, 0, 2 * kib}) })
	require.Panics(t, func() { a.Free(Block{0, kib, 2 * kib}) })
	require.Panics(t, func() { a.AddRegion(0, mib) })
	require.Equal(t, before, a.Regions())
}

func TestOccupancy(t *testing.T) {
	a := withRegions(1, mib)
	require.NoError(t, a.Take(Block{0, mib / 8, 3 * mib / 8}))
	require.Equal(t, []float64{0.5, 1, 0, 0}, a.Occupancy(0, 4))
	require.Equal(t, []float64{0.625, 0.5, 0}, a.Occupancy(0, 3))
}

func TestLiveBlocksCostNoHostMemory(t *testing.T) {
	a := withRegions(1, 64*mib)
	require.Zero(t, testing.AllocsPerRun(1, func() {
		for range 100_000 {
			a.Alloc(Alignment)
		}
	}))
}

func TestConcurrentUseLeavesRegionsWhole(t *testing.T) {
	a := withRegions(2, mib)
	before := a.Regions()
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for size := range int64(1000) {
				if block, ok := a.Alloc(size * kib); ok {
					a.Free(block)
				}
			}
		})
	}
	group.Wait()
	require.Equal(t, before, a.Regions())
}

// BenchmarkAllocFree times one Free and one Alloc of 256 B to 1 MiB, among 256 such blocks.
func BenchmarkAllocFree(b *testing.B) {
	b.Run("fresh", func(b *testing.B) { churn(b, withRegions(4, 64*mib)) })
	b.Run("500000 holes in 64M regions", func(b *testing.B) { churn(b, riddled(withRegions(32, 64*mib))) })
	b.Run("500000 holes in 2M regions", func(b *testing.B) { churn(b, riddled(withRegions(4096, 2*mib))) })
}

// riddled leaves a million blocks of 1 KiB, with a hole after every two.
func riddled(a *Allocator) *Allocator {
	blocks := make([]Block, 1_500_000)
	for i := range blocks {
		blocks[i], _ = a.Alloc(kib)
	}
	for i := 2; i < len(blocks); i += 3 {
		a.Free(blocks[i])
	}
	return a
}

func churn(b *testing.B, a *Allocator) {
	random := rand.New(rand.NewPCG(1, 0))
	var live [256]Block
	for i := range live {
		live[i], _ = a.Alloc(Alignment)
	}
	for b.Loop() {
		victim := &live[random.IntN(len(live))]
		a.Free(*victim)
		var ok bool
		if *victim, ok = a.Alloc(1 + random.Int64N(Alignment<<random.IntN(13))); !ok {
			b.Fatal("out of room")
		}
	}
}
