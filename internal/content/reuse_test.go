package content_test

import (
	"os"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/internal/content"
	"gpufs/internal/hint"
	"gpufs/internal/layout"
)

func TestReusedMemoryIsZeroThoughCopiesToItWereQueued(t *testing.T) {
	for _, size := range []int64{5000, 2 * mib} {
		synctest.Test(t, func(t *testing.T) { // so that no timer lands the copies
			w := newWorld(t, options{})
			old := w.filled(layout.VMM, size)
			require.NoError(t, old.write(0, 100))
			require.NoError(t, old.write(200, 100))
			created := w.Hostile.Count("Create")
			old.remove()

			then(empty, resized(size))(w)
			require.Equal(t, created, w.Hostile.Count("Create"), "the memory was not reused")
			chunked(w) // runs whatever is still queued on the staging streams
			w.verify()
		})
	}
}

func TestAnExposedChunkNeverHoldsAnotherFile(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		w := newWorld(t, options{})
		m := then(packed, aligned)(w)
		view, err := m.pins[0].View(true)
		require.NoError(t, err)
		fd, err := unix.Dup(int(view.Chunks[0].File.Fd()))
		require.NoError(t, err)
		client := os.NewFile(uintptr(fd), "chunk")
		if restarts {
			w.crash(false)
		}
		m.remove()

		packed(w)
		w.filled(layout.VMM, 2*mib)
		_, err = client.WriteAt(payload(2*mib), 0)
		require.NoError(t, err)
		require.NoError(t, client.Close())
		w.verify()
	}
}

func TestAHostCopyKeepsNothingPastTheEnd(t *testing.T) {
	w := newWorld(t, options{})
	m := then(chunked, readMostly, (*model).park, resized(3*mib), (*model).wake)(w)
	require.NoError(t, m.attach(false, nil))
	m.detachAll()
	require.NoError(t, m.park())
	require.NoError(t, m.truncate(4*mib))
	w.verify()
}

func TestGrowthKeepsTheAddressAndCopiesNothing(t *testing.T) {
	for name, state := range map[string]func(*world) *model{
		"large":              then(empty, resized(64*mib)),
		"attached":           then(packed, aligned),
		"attached and empty": then(empty, aligned),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options{Limits: limits{Size: 256 * mib}})
			m := state(w)
			address, copies := m.get("address"), w.Hostile.Count("Copy")
			require.NoError(t, m.file().Truncate(m.size()+66*mib))
			assert.Equal(t, address, m.get("address"))
			assert.Equal(t, copies, w.Hostile.Count("Copy"))
		})
	}
}

func TestAPointerStaysWhenAddressSpaceIsScarce(t *testing.T) {
	const most = 64 << 40
	w := newWorld(t, options{Limits: limits{Size: 256 * mib}})
	base, err := w.Store.Ledger().Reserve(most)
	if err != nil {
		t.Skip("this process cannot take that much address space: ", err)
	}
	defer w.Store.Ledger().Unreserve(base, most)

	m := packed(w)
	attachment, err := m.file().Attach(content.Terms{})
	require.NoError(t, err)
	address := m.get("address")
	w.requireNoSpace(func() error { return m.truncate(130 * mib) })
	assert.Equal(t, address, m.get("address"))
	attachment.Detach()

	require.NoError(t, m.attach(false, nil))
	assert.NoError(t, m.file().Truncate(130*mib), "another process has addresses of its own")
}

func TestAnAttachedFileRefusesToMove(t *testing.T) {
	w := newWorld(t, options{})
	m, unified := then(chunked, aligned)(w), then(managed, aligned)(w)
	for _, err := range []error{m.truncate(1), m.truncate(0), m.convert(layout.UM), m.park(), unified.truncate(5 * mib)} {
		assert.ErrorIs(t, err, unix.EBUSY)
	}
	_, err := unified.file().Attach(content.Terms{Exports: true})
	assert.ErrorIs(t, err, unix.EOPNOTSUPP)
	require.NoError(t, m.discard(hint.Range{Offset: 5, End: 3 * mib}))
	w.verify()
}
