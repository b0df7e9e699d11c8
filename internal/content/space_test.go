package content_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/layout"
	"gpufs/internal/volume/volumetest"
)

// leaveFree has another process take all but so much of the device.
func (w *world) leaveFree(size int64) {
	w.Store.Ledger().Shed()
	w.Hostile.Occupy(0)
	free, err := w.Hostile.Free(0)
	require.NoError(w.t, err)
	w.Hostile.Occupy(free - size)
}

// requireNoSpace requires that an operation gets ENOSPC and changes nothing.
func (w *world) requireNoSpace(operate func() error) {
	w.t.Helper()
	w.audit()
	before := w.Stats()
	require.ErrorIs(w.t, operate(), unix.ENOSPC)
	w.audit()
	after := w.Stats()
	require.Equal(w.t, []int64{before.Free, before.InFiles, before.Parked}, []int64{after.Free, after.InFiles, after.Parked})
}

func TestWhatDoesNotFitChangesNothing(t *testing.T) {
	for name, fill := range map[string]func(*world){
		"the mount is full":              func(w *world) { require.NoError(w.t, empty(w).truncate(w.Stats().Free/(2*mib)*2*mib-2*mib)) },
		"another process holds the GPU":  func(w *world) { w.leaveFree(w.Stats().Managed + 10*mib) },
		"it has even what is to be free": func(w *world) { w.leaveFree(0) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options{Limits: limits{KeepFree: 8 * mib}})
			asleep, small, large, unified := parked(w), packed(w), chunked(w), managed(w)
			fill(w)
			operations := []func() error{
				func() error { return small.write(3*mib, 1) },
				func() error { return large.truncate(10 * mib) },
				func() error { return large.allocate(10*mib, true) },
				func() error { return large.checkPrivateCopy(nil) },
				func() error { return unified.truncate(5 * mib) },
				func() error { return unified.convert(layout.VMM) },
				asleep.wake,
			}
			for _, operate := range operations {
				w.requireNoSpace(operate)
			}
			w.requireNoSpace(func() error { return large.truncate(10 << 40) })
			assert.ErrorIs(t, large.truncate(math.MaxInt64), unix.EFBIG)
			w.verify()

			for _, m := range []*model{large, small, unified, asleep} {
				require.NoError(t, m.truncate(m.size()/2))
			}
			w.verify()
			for _, m := range slices.Clone(w.files[4:]) {
				m.remove()
			}
			w.Hostile.Occupy(0)
			unified.remove()
			for _, operate := range operations[:3] {
				require.NoError(t, operate())
			}
			w.verify()
		})
	}
}

func TestShrinkingOnAFullMountCannotBeUsedToPassItsLimits(t *testing.T) {
	for name, limit := range map[string]func(*world){
		"size":      func(*world) {},
		"keep free": func(w *world) { w.leaveFree(w.Options.KeepFree + 8*mib) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options{Limits: limits{Size: 12 * mib, KeepFree: 8 * mib}})
			limit(w)
			room := w.Stats().Free
			m := then(empty, resized(room), resized(room-2*mib))(w)
			assert.Equal(t, 2*mib, w.Stats().Free, "shrinking gives memory back")
			w.requireNoSpace(func() error { return empty(w).truncate(room) })
			require.NoError(t, m.truncate(room))
		})
	}
	t.Run("host size", func(t *testing.T) {
		w := newWorld(t, options{Limits: limits{HostSize: 10 * mib}})
		then(empty, resized(10*mib), (*model).park, resized(8*mib))(w)
		w.requireNoSpace(then(empty, resized(10*mib))(w).park)
	})
}

func TestTrimmingSmallFilesPassesTheLimitByOneRegionAtMost(t *testing.T) {
	w := newWorld(t, options{Limits: limits{Size: 2 * mib}})
	for range 20 {
		if m := empty(w); m.truncate(600*kib) != nil {
			m.remove()
			shrunk := w.files[len(w.files)-1]
			require.NoError(t, shrunk.truncate(shrunk.size()-kib))
		}
	}
	assert.LessOrEqual(t, w.Stats().InFiles, w.Options.Size+device.Granularity)
}

func TestManagedMemoryIsRefusedBeforeTheDriverIsAsked(t *testing.T) {
	for name, limit := range map[string]func(*world){
		"size":   func(w *world) { then(empty, resized(18*mib))(w) },
		"device": func(w *world) { w.leaveFree(14 * mib) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options{})
			limit(w)
			m := w.filled(layout.UM, 6*mib)
			asked := w.Hostile.Count("AllocManaged")
			w.requireNoSpace(func() error { return m.truncate(10 * mib) }) // would fit, but not beside the old block
			w.requireNoSpace(func() error { return empty(w).truncate(10 * mib) })
			assert.Equal(t, asked, w.Hostile.Count("AllocManaged"))
			require.NoError(t, m.truncate(8*mib))
			assert.NoError(t, m.checkAll())
		})
	}
}

func TestCacheAndSlackGoBackBeforeENOSPC(t *testing.T) {
	w := newWorld(t, options{})
	growing := empty(w)
	growing.file().Open()
	for growing.file().Layout().Capacity() < growing.size()+4*mib {
		require.NoError(t, growing.write(growing.size(), mib))
	}
	chunked(w).remove()
	packed(w).remove()
	unreaped := chunked(w)
	w.Kernel.Know(unreaped.id, true)
	unreaped.remove()
	w.Kernel.Know(unreaped.id, false)

	require.NoError(t, empty(w).truncate(w.Options.Size-device.RoundUp(growing.size(), device.Granularity)))
	assert.NoError(t, growing.checkAll())
}

func TestIdleMemoryGoesBackDownToTheReserve(t *testing.T) {
	for _, reserve := range []int64{0, 6 * mib} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, options{Limits: limits{Size: 64 * mib, Reserve: reserve}})
			assert.Equal(t, reserve, w.Stats().Cached)
			then(empty, resized(40*mib))(w)
			packed(w)
			for _, m := range slices.Clone(w.files) {
				m.remove()
			}
			assert.Greater(t, w.Stats().Cached, reserve)

			time.Sleep(5 * time.Second)
			assert.Equal(t, reserve+device.Granularity, w.Hostile.Held().ChunkBytes, "only the canary is beyond the reserve")
		})
	}
}

func TestPinnedHostMemoryIsReusedWhileInDemand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, options{})
		m := then(func(w *world) *model { return w.filled(layout.VMM, 8*mib) }, (*model).park)(w)
		synctest.Wait()
		require.NoError(t, m.wake())
		time.Sleep(5 * time.Second)
		w.verify()
		assert.Equal(t, 1, w.calls("Download", m.park), "pinned memory needs no staging")
		w.verify()

		require.NoError(t, m.wake())
		time.Sleep(2 * time.Minute)
		assert.Zero(t, w.Stats().HostCached)
		w.verify()
	})
}

func TestSparseRegionsGoBackAfterAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, options{})
		for range 40 {
			w.filled(layout.VMM, 256*kib)
		}
		for i, m := range slices.Clone(w.files) {
			if i%8 != 0 {
				m.remove()
			}
		}
		time.Sleep(5 * time.Second)
		assert.EqualValues(t, 2*device.Granularity, w.Hostile.Held().ChunkBytes, "one region, and the canary")
		w.verify()
	})
}

func TestALargeFileGetsWhatScatteredFilesLeaveFree(t *testing.T) {
	const size = 64 * mib
	for name, c := range map[string]struct {
		occupied  int64
		doublings int
	}{
		"mixed sizes":                  {0, 14},
		"small files on a full device": {volumetest.Spare - device.Granularity, 10},
	} {
		t.Run(name, func(t *testing.T) {
			w, random := newWorld(t, options{Limits: limits{Size: size}}), rand.New(rand.NewPCG(1, 2))
			w.Hostile.Occupy(c.occupied)
			for refusals := 0; refusals < 10; {
				if empty(w).write(0, 1+random.Int64N(kib<<random.IntN(c.doublings))) != nil {
					refusals++
				}
			}
			for _, m := range slices.Clone(w.files) {
				if random.IntN(2) == 0 {
					m.remove()
				}
			}
			free := w.Stats().Free
			require.Greater(t, free, size/4)
			require.NoError(t, empty(w).file().Truncate(free*9/10))
			w.files[len(w.files)-1].remove()
			w.verify()
		})
	}
}
