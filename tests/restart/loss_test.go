package restart

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/internal/protocol"
	"gpufs/tests/mounttest"
)

// writtenTo returns a handle with a write that is acknowledged, and neither synced nor closed.
func writtenTo(t *testing.T, path string) *os.File {
	put(t, path, large)
	file := open(t, path, os.O_WRONLY)
	require.NoError(t, errorOf(file.Write(large[:MiB])))
	return file
}

func TestACrashFailsOnlyHandlesWithUnsyncedWrites(t *testing.T) {
	mounttest.EachOf(t, mounttest.VMMKinds, func(t *testing.T, kind mounttest.Kind) {
		m := kind.Mount(t)
		synced, unsynced := writtenTo(t, m.Path("synced")), writtenTo(t, m.Path("unsynced"))
		reader := open(t, m.Path("unsynced"), os.O_RDONLY)
		require.NoError(t, synced.Sync())

		crash(t, m)
		assert.ErrorIs(t, errorOf(unsynced.Write(small)), unix.EIO)
		assert.NoError(t, errors.Join(errorOf(reader.Read(make([]byte, 1))), reader.Close()))
		later := open(t, m.Path("unsynced"), os.O_WRONLY)

		crash(t, m) // the next daemon must know as much
		assert.ErrorIs(t, unsynced.Sync(), unix.EIO)
		assert.ErrorIs(t, unsynced.Close(), unix.EIO)
		for _, clean := range []*os.File{synced, later} {
			assert.NoError(t, errors.Join(errorOf(clean.WriteAt(small, 0)), clean.Sync(), clean.Close()))
			requireFile(t, clean.Name(), slices.Concat(small, large[len(small):]))
		}
	})
}

func TestARestartKeepsUnsyncedWritesAndManagedFiles(t *testing.T) {
	mounttest.Each(t, func(t *testing.T, kind mounttest.Kind) {
		m := kind.Mount(t)
		put(t, m.Path("small"), small)
		backend := get(t, m.Path("small"), "gpufs.backend")
		growing := open(t, m.Path("growing"), os.O_WRONLY|os.O_CREATE)
		for range 2 {
			require.NoError(t, errorOf(growing.Write(large)))
			restart(t, m)
		}
		eventually(t, func(t *assert.CollectT) { assert.Greater(t, m.Space().Used, 2*int64(len(large)), "room is not held") })
		assert.NoError(t, growing.Close())
		requireFile(t, m.Path("growing"), slices.Concat(large, large))
		requireFile(t, m.Path("small"), small)
		assert.Equal(t, backend, get(t, m.Path("small"), "gpufs.backend"))
		assert.Zero(t, m.Status(t).Host.Parked)
	})
}

// assertLost checks that a file keeps its name and size, gives EIO, and says why.
func TestManagedFilesKeepTheirRoomAcrossARestart(t *testing.T) {
	mounttest.EachOf(t, mounttest.UMKinds, keepTheirRoom)
}

func keepTheirRoom(t *testing.T, kind mounttest.Kind) {
	m := kind.Mount(t, "--size", "128M")
	data := noise(3, 8*MiB)
	for i := range 15 {
		put(t, m.Path(fmt.Sprint(i)), data)
	}
	rival, restarted := open(t, m.Path("rival"), os.O_WRONLY|os.O_CREATE), make(chan struct{})
	var claiming sync.WaitGroup
	claiming.Go(func() {
		for assert.ErrorIs(t, rival.Truncate(16*MiB), unix.ENOSPC) {
			select {
			case <-restarted:
				return
			default:
			}
		}
	})
	defer claiming.Wait()
	defer close(restarted)
	restart(t, m)
	for i := range 15 {
		requireFile(t, m.Path(fmt.Sprint(i)), data)
	}
}

func assertLost(t *testing.T, m *mounttest.Mount, name string, size int, why string) {
	t.Helper()
	assert.EqualValues(t, size, statAll(t, m.Dir)[m.Path(name)].Size)
	assert.ErrorIs(t, errorOf(os.ReadFile(m.Path(name))), unix.EIO)
	writer := open(t, m.Path(name), os.O_WRONLY)
	assert.ErrorIs(t, errors.Join(errorOf(writer.Write(small)), writer.Close()), unix.EIO)
	assert.ErrorIs(t, os.Truncate(m.Path(name), 1), unix.EIO)
	assert.Contains(t, get(t, m.Path(name), "gpufs.error"), why)

	lost := m.Status(t).Lost
	listed := slices.IndexFunc(lost, func(f protocol.File) bool { return f.Path == name })
	require.NotEqual(t, -1, listed, "%v", lost)
	assert.Contains(t, lost[listed].Error, why)
}

// assertCurable truncates one lost file and removes the other.
func assertCurable(t *testing.T, m *mounttest.Mount, truncated, removed string) {
	t.Helper()
	put(t, m.Path(truncated), small)
	requireFile(t, m.Path(truncated), small)
	assert.Empty(t, get(t, m.Path(truncated), "gpufs.error"))
	assert.NoError(t, os.Remove(m.Path(removed)))
	assert.Empty(t, m.Status(t).Lost)
}

func TestACrashLosesManagedFilesAndSaysSo(t *testing.T) {
	mounttest.EachOf(t, mounttest.UMKinds, func(t *testing.T, kind mounttest.Kind) {
		m := kind.Mount(t)
		for name, data := range map[string][]byte{"small": small, "large": large, "converted": large, "empty": nil} {
			put(t, m.Path(name), data)
		}
		set(t, m.Path("converted"), "gpufs.backend", "vmm")

		crash(t, m)
		assertLost(t, m, "small", len(small), "ends with the daemon")
		restart(t, m) // which must not make it look whole again
		assertLost(t, m, "large", len(large), "ends with the daemon")
		requireFile(t, m.Path("converted"), large)
		requireFile(t, m.Path("empty"), nil)
		assertCurable(t, m, "small", "large")
	})
}

// wiper returns a function that zeroes the memory which the host device has now, as a suspend may do
// to a GPU's. Files that are parked in between are out of its reach.
func wiper(t *testing.T, m *mounttest.Mount) (wipe func()) {
	var chunks []*os.File
	for _, path := range memfds(t, m.Supervisor(), "gpufs") {
		chunks = append(chunks, open(t, path, os.O_WRONLY))
	}
	return func() {
		for _, chunk := range chunks {
			info, err := chunk.Stat()
			require.NoError(t, err)
			require.NoError(t, errorOf(chunk.Write(make([]byte, info.Size()))))
		}
	}
}

func TestWipedMemoryIsNeverServed(t *testing.T) {
	for name, discover := range map[string]func(*testing.T, *mounttest.Mount){
		"by the next daemon": crash,
		"by the same daemon": func(t *testing.T, m *mounttest.Mount) {
			old := m.Daemon()
			time.Sleep(1100 * time.Millisecond) // no suspend is shorter than the canary's interval
			assert.Error(t, errorOf(os.ReadFile(m.Path("large"))))
			eventually(t, func(t *assert.CollectT) { assert.NotEqual(t, old, m.Daemon()) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := mounttest.HostVMM.Mount(t, "--reserve", "64M") // so that no chunk is released while they are listed
			m.ExpectError("was wiped")
			for name, data := range map[string][]byte{"small": small, "large": large, "parked": large} {
				put(t, m.Path(name), data)
			}
			wipe := wiper(t, m)
			set(t, m.Path("parked"), "gpufs.prefetch", "cpu")
			wipe()

			discover(t, m)
			assertLost(t, m, "small", len(small), "wiped")
			crash(t, m) // by now the canary is whole again
			assertLost(t, m, "large", len(large), "wiped")
			requireFile(t, m.Path("parked"), large)
			assertCurable(t, m, "small", "large")
		})
	}
}
