package content_test

import (
	"bytes"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/hint"
	"gpufs/internal/layout"
	"gpufs/internal/tree"
)

func TestACrashInMidWriteLeavesOldBytesOrZeros(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // so that no timer lands the write
		w := newWorld(t, options{})
		m, synced := then(chunked, resized(3*mib))(w), packed(w)
		old := bytes.Clone(m.want)
		require.NoError(t, m.write(3*mib-100, 5000))
		generation := w.Tree.Generation()
		w.restart()

		m.want = old
		m.resize(3*mib + 4900)
		w.verify()
		for id, lostIn := range map[tree.ID]uint32{m.id: generation, synced.id: 0} {
			node, err := w.Tree.Inode(id)
			require.NoError(t, err)
			assert.Equal(t, lostIn, node.LostIn)
		}
	})
}

func TestAHalfDoneAlignmentSurvivesAnything(t *testing.T) {
	halfDone := func(w *world) *model {
		m := chunked(w)
		oneChunk(w).remove() // the last extent can move to this chunk, but the larger first needs a new one
		w.Keeper.Refuse(unix.ENFILE)
		require.Error(w.t, aligned(m))
		w.Keeper.Refuse(nil)
		l := m.file().Layout()
		require.Greater(w.t, l.Extents[0].End(), l.Extents[1].Offset)
		return m
	}
	for name, operate := range map[string]func(*model) error{
		"write":  func(m *model) error { return m.write(4*mib-400, 600) },
		"grow":   resized(7 * mib),
		"shrink": resized(4*mib - 100),
		"pack":   resized(100),
		"park":   (*model).park,
		"to um":  converted(layout.UM),
		"zero":   func(m *model) error { return m.zero(hint.Range{Offset: 4*mib - 300, End: hint.ToEnd}) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options{})
			m := halfDone(w)
			w.crash(false)
			require.NoError(t, operate(m))
			w.verify()
			require.NoError(t, handOver(m))
			require.NoError(t, m.truncate(8*mib))
			require.NoError(t, aligned(m))
			_, err := m.checkPin(m.pins[0])
			require.NoError(t, err)
		})
	}
}

func TestFilesThatDiedWithTheDaemonSayWhy(t *testing.T) {
	w := newWorld(t, options{})
	m, promised := managed(w), w.create(layout.UM)
	require.NoError(t, promised.allocate(mib, true))
	chunked(w)
	w.crash(false)
	w.crash(false)
	w.verify()
	assert.Contains(t, m.get("error"), "unified memory")
	assert.Empty(t, promised.get("error"), "an empty file has nothing to lose")

	require.NoError(t, m.truncate(0))
	require.NoError(t, m.write(0, 100))
	w.verify()
}

func TestAWipeLosesOnlyWhatWasNotOnTheHost(t *testing.T) {
	w := newWorld(t, options{})
	small, large := packed(w), chunked(w)
	parked(w)
	copied(w)
	w.crash(true)
	assert.Zero(t, w.Stats().InFiles)
	w.crash(false) // the canary is whole again
	w.verify()
	assert.Contains(t, small.get("error"), "wiped")
	assert.Contains(t, large.get("error"), "wiped")
}

func TestAWipePoisonsTheRunningDaemon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, options{})
		m := chunked(w)
		w.Wipe()
		time.Sleep(time.Second)
		err := m.checkAll()
		require.ErrorIs(t, err, device.ErrPoisoned)
		assert.Equal(t, unix.EIO, w.Errno("read", err))
		assert.Len(t, w.Poisoned(), 1)
	})
}

func TestADaemonThatCannotStartLosesNothing(t *testing.T) {
	w := newWorld(t, options{})
	packed(w)
	w.filled(layout.VMM, 2*mib)
	then(packed, (*model).park)(w)
	for call, more := 1, true; more; call++ {
		require.Less(t, call, 200)
		w.Kill()
		w.Hostile.FailCall(call)
		err := w.Start()
		more = w.Hostile.Failed()
		t.Logf("call %d, %s: %v", call, w.Hostile.FailedCall(), err)
		w.Hostile.FailCall(0)
		if err != nil {
			w.restart()
		}
		w.verify()
	}
}

func TestARestartFreesWhatNoFileHas(t *testing.T) {
	w := newWorld(t, options{})
	kept, open, closed := chunked(w), chunked(w), chunked(w)
	require.NoError(t, kept.attach(false, nil))
	w.Kernel.Know(open.id, true)
	w.Kernel.Know(closed.id, true)
	for _, m := range []*model{open, closed} {
		m.remove()
	}
	require.NoError(t, kept.truncate(8*mib))
	w.filled(layout.VMM, 2*mib).remove() // to the cache

	w.restart(func() { w.Kernel.Know(closed.id, false) })
	w.Store.Ledger().Shed()
	assert.Equal(t, 14*mib, w.Stats().InFiles)
	assert.Zero(t, w.Stats().Cached)
	assert.NoError(t, open.checkAll())
	assert.Nil(t, closed.file())
	assert.ErrorIs(t, kept.truncate(1), unix.EBUSY)
}

func TestAHandOverThatCannotBeRecordedFails(t *testing.T) {
	w := newWorld(t, options{})
	m := managed(w)
	require.NoError(t, m.write(0, 1))
	require.NoError(t, w.Journal.Close())
	assert.Error(t, w.Store.HandOver())
	assert.NoError(t, m.checkAll())
}
