package content_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gpufs/internal/content"
	"gpufs/internal/hint"
	"gpufs/internal/layout"
)

func oneChunk(w *world) *model { return w.filled(layout.VMM, 2*mib) }

func advised(advice string) func(*model) error {
	return func(m *model) error { return m.set("advise", advice) }
}

func TestSpillOrder(t *testing.T) {
	w := newWorld(t, options{Limits: limits{Size: 14 * mib}, Spill: true})
	attached := then(oneChunk, func(m *model) error { return m.attach(false, nil) })(w)
	resident, unified := then(oneChunk, advised("preferred-location=gpu"))(w), w.filled(layout.UM, 100)
	reread, oldest, newest := oneChunk(w), oneChunk(w), oneChunk(w)
	willing := then(oneChunk, advised("preferred-location=cpu"))(w)
	require.NoError(t, reread.checkAll())

	grower, parked := empty(w), []uint64{}
	for _, next := range []*model{willing, oldest, newest, reread} {
		require.NoError(t, grower.truncate(grower.size()+2*mib))
		w.audit()
		parked = append(parked, uint64(next.id))
		require.ElementsMatch(t, parked, w.Store.Displaced())
	}
	w.requireNoSpace(func() error { return grower.truncate(grower.size() + 2*mib) })
	for _, m := range []*model{attached, resident, unified} {
		assert.Equal(t, "gpu", m.get("location"))
	}
	w.verify()
}

func TestNothingMovesWhenBothSidesAreFull(t *testing.T) {
	w := newWorld(t, options{Limits: limits{Size: 8 * mib, HostSize: 8 * mib}, Spill: true})
	asleep := parked(w)
	for range 4 {
		oneChunk(w)
	}
	w.requireNoSpace(func() error { return empty(w).truncate(4 * mib) })
	w.requireNoSpace(asleep.wake)
	w.requireNoSpace(func() error { return asleep.attach(false, nil) })
	assert.Equal(t, []uint64{uint64(asleep.id)}, w.Store.Displaced())
	require.NoError(t, asleep.write(5, 100))
	w.verify()
}

func TestASpillDropsCopiesToMakeRoom(t *testing.T) {
	w := newWorld(t, options{Limits: limits{Size: 8 * mib, HostSize: 6 * mib}, Spill: true})
	then(copied, advised("preferred-location=gpu"))(w)
	victim := oneChunk(w)
	oneChunk(w)
	w.verify()
	assert.Equal(t, "cpu", victim.get("location"))
	assert.Equal(t, 2*mib, w.Stats().Parked)
}

// The spill holds its victim's lock while it claims host memory, so it must not wait for that victim to be freed.
func TestASpillDoesNotWaitForItsOwnVictimToBeReaped(t *testing.T) {
	w := newWorld(t, options{Limits: limits{Size: 8 * mib, HostSize: 6 * mib}, Spill: true})
	then(copied, advised("preferred-location=gpu"))(w)
	victim, grower := oneChunk(w), empty(w)
	w.Kernel.Know(victim.id, true)
	victim.remove()
	reap := w.Store.Reap
	w.Store.Reap = func() {
		reap()
		w.Kernel.Know(victim.id, false)
	}
	within(t, 10*time.Second, func() {
		assert.NoError(t, w.Store.MakeRoom(2*mib))
		assert.NoError(t, w.Store.Audit())
		assert.NoError(t, grower.truncate(2*mib))
	})
}

func TestParkingAnUnchangedReadMostlyFileMovesNothing(t *testing.T) {
	w := newWorld(t, options{})
	m := copied(w)
	require.NoError(t, m.attach(false, nil))
	m.detachAll()
	downloads := w.Hostile.Count("Download")
	require.NoError(t, m.park())
	assert.Equal(t, downloads, w.Hostile.Count("Download"))
	assert.Zero(t, w.Stats().InFiles+w.Stats().Cached)
	w.verify()
}

func TestEveryKindOfWriteDropsTheHostCopy(t *testing.T) {
	some := hint.Range{Offset: 5, End: 500}
	for name, write := range map[string]func(*model) error{
		"write":     func(m *model) error { return m.write(5, 500) },
		"grow":      resized(5 * mib),
		"shrink":    resized(4*mib + 1),
		"zero":      func(m *model) error { return m.zero(some) },
		"discard":   func(m *model) error { return m.discard(some) },
		"import":    func(m *model) error { return m.importData(5, payload(500)) },
		"copy":      func(m *model) error { return m.copyFrom(packed(m.world)) },
		"no advice": advised("none"),
		"kernel": func(m *model) error {
			clear(m.want)
			return m.Store.Compute([]*content.File{m.file()}, true, func(w content.Workspace, files []content.Range) error {
				return w.Stream.Zero(files[0].At, files[0].Size)
			})
		},
		"client": func(m *model) error {
			defer m.detachAll()
			require.NoError(m.t, m.attach(true, nil))
			_, err := m.checkPin(m.pins[0])
			require.NoError(m.t, err)
			return m.writeThrough(m.pins[0], some)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options{})
			m := copied(w)
			require.Equal(t, 6*mib, w.Stats().Parked)
			require.NoError(t, write(m))
			assert.Zero(t, w.Stats().Parked)
			require.NoError(t, m.park())
			w.verify()
		})
	}
}
