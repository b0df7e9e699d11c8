package restart

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/client"
	"gpufs/tests/load"
	"gpufs/tests/mounttest"
)

// statAll asks the daemon, whatever the kernel remembers.
func statAll(t *testing.T, dir string) map[string]unix.Statx_t {
	stats := map[string]unix.Statx_t{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		var stat unix.Statx_t
		err = errors.Join(err, unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_STATX_FORCE_SYNC, unix.STATX_BASIC_STATS, &stat))
		stats[path] = stat
		return err
	}))
	return stats
}

func TestTheTreeComesBack(t *testing.T) {
	eitherWay(t, func(t *testing.T, m *mounttest.Mount, replaceDaemon func()) {
		require.NoError(t, os.MkdirAll(m.Path("a/b"), 0o750))
		contents := map[string][]byte{"empty": nil, "a/small": small, "a/b/large": large, "parked": large, "odd \xff\n name": small}
		for name, data := range contents {
			put(t, m.Path(name), data)
		}
		require.NoError(t, errors.Join(
			os.Link(m.Path("a/small"), m.Path("link")),
			os.Symlink("a/small", m.Path("symlink")),
			unix.Mkfifo(m.Path("fifo"), 0o600),
			unix.Chmod(m.Path("a"), 0o3755),
			os.Chtimes(m.Path("empty"), time.Unix(-5, 6), time.Unix(7, 8)),
		))
		if os.Geteuid() == 0 {
			require.NoError(t, os.Chown(m.Path("link"), mounttest.Nobody.UID, mounttest.Stranger.GID))
		}
		set(t, m.Path("a"), "note", "kept\x00whole")
		set(t, m.Path("parked"), "gpufs.advise", "read-mostly")
		set(t, m.Path("parked"), "gpufs.prefetch", "cpu")
		before, used := statAll(t, m.Dir), m.Space().Used

		replaceDaemon()
		assert.Equal(t, before, statAll(t, m.Dir))
		assert.Equal(t, used, m.Space().Used)
		assert.Equal(t, "kept\x00whole", get(t, m.Path("a"), "note"))
		assert.Equal(t, "read-mostly", get(t, m.Path("parked"), "gpufs.advise"))
		assert.Equal(t, "cpu", get(t, m.Path("parked"), "gpufs.location"))
		requireFile(t, m.Path("symlink"), small)
		for name, data := range contents {
			requireFile(t, m.Path(name), data)
		}
	})
}

func TestOpenFilesCarryOn(t *testing.T) {
	eitherWay(t, func(t *testing.T, m *mounttest.Mount, replaceDaemon func()) {
		for _, name := range []string{"named", "unlinked", "mapped"} {
			put(t, m.Path(name), large)
		}
		named, unlinked := open(t, m.Path("named"), os.O_RDWR|os.O_APPEND), open(t, m.Path("unlinked"), os.O_RDWR|os.O_APPEND)
		require.NoError(t, os.Remove(m.Path("unlinked")))
		mapped, dir := open(t, m.Path("mapped"), os.O_RDWR), open(t, m.Dir, os.O_RDONLY)
		memory, err := unix.Mmap(int(mapped.Fd()), 0, len(large), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		require.NoError(t, errors.Join(err, mapped.Close()))
		copy(memory, small)

		replaceDaemon()
		for _, file := range []*os.File{named, unlinked} {
			require.NoError(t, errorOf(file.Write(small)))
			got, err := io.ReadAll(io.NewSectionReader(file, 0, 2*int64(len(large))))
			assert.NoError(t, errors.Join(err, file.Close()))
			assert.True(t, bytes.Equal(slices.Concat(large, small), got), file.Name())
		}
		assert.NoError(t, errors.Join(unix.Msync(memory, unix.MS_SYNC), unix.Munmap(memory)))
		requireFile(t, m.Path("mapped"), slices.Concat(small, large[len(small):]))
		names, err := dir.Readdirnames(0)
		assert.NoError(t, err)
		assert.ElementsMatch(t, []string{"named", "mapped"}, names)

		require.NoError(t, errors.Join(os.Remove(m.Path("named")), os.Remove(m.Path("mapped"))))
		m.AwaitUsed(t, 0)
	})
}

func TestAnAppendFollowsAShrinkByAnEarlierDaemon(t *testing.T) {
	eitherWay(t, func(t *testing.T, m *mounttest.Mount, replaceDaemon func()) {
		put(t, m.Path("f"), large)
		file := open(t, m.Path("f"), os.O_WRONLY|os.O_APPEND)
		set(t, m.Path("f"), "gpufs.matrix", "4x256")
		replaceDaemon()
		require.NoError(t, errorOf(file.Write(small)))
		requireFile(t, m.Path("f"), slices.Concat(large[:4*256], small))
	})
}

func TestWorkingDirectoriesAndBindMountsCarryOn(t *testing.T) {
	eitherWay(t, func(t *testing.T, m *mounttest.Mount, replaceDaemon func()) {
		require.NoError(t, os.Mkdir(m.Path("dir"), 0o755))
		put(t, m.Path("dir/old"), small)
		inside := m.Path("dir")
		if os.Geteuid() == 0 {
			inside = mounttest.TempDir(t)
			require.NoError(t, unix.Mount(m.Path("dir"), inside, "", unix.MS_BIND, ""))
			t.Cleanup(func() { assert.NoError(t, unix.Unmount(inside, unix.MNT_DETACH)) })
		}
		t.Chdir(inside)

		replaceDaemon()
		requireFile(t, "old", small)
		put(t, "new", large)
		requireFile(t, filepath.Join(inside, "new"), large)
		requireFile(t, m.Path("dir/new"), large)
	})
}

func TestAttachmentsCarryOn(t *testing.T) {
	eitherWay(t, func(t *testing.T, m *mounttest.Mount, replaceDaemon func()) {
		attach := func(name string, mode client.Mode) *client.Buffer {
			put(t, m.Path(name), large)
			buffer, err := client.AttachAligned(m.Path(name), mode, 8)
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, buffer.Close()) })
			return buffer
		}
		named, unlinked, private := attach("named", client.Write), attach("unlinked", client.Read), attach("copied", client.Private)
		require.NoError(t, errors.Join(os.Remove(m.Path("unlinked")), os.Remove(m.Path("copied"))))

		replaceDaemon()
		assert.ErrorIs(t, os.Truncate(m.Path("named"), 1), unix.EBUSY)
		assert.Len(t, m.Status(t).Attachments, 3)
		want := slices.Concat(small, large[len(small):], make([]byte, 4*MiB))
		require.NoError(t, os.Truncate(m.Path("named"), int64(len(want))))
		require.NoError(t, errors.Join(named.Refresh(), load.Upload(named, 0, small), named.Sync()))
		requireFile(t, m.Path("named"), want)
		assert.NoError(t, errors.Join(load.Expect(named, want), load.Expect(unlinked, large), load.Expect(private, large)))

		require.NoError(t, errors.Join(named.Close(), unlinked.Close(), private.Close()))
		require.NoError(t, os.Truncate(m.Path("named"), 0))
		m.AwaitUsed(t, 0)
	})
}

func TestRecordsFollowTheTreeAndNotItsHistory(t *testing.T) {
	const smallTree = 6 * MiB // below which compacting is not worth while
	m := mounttest.HostVMM.Mount(t)
	supervisor, value := m.Supervisor(), string(noise(3, 4000))
	size := func() int64 {
		info, err := os.Stat(records(t, supervisor))
		require.NoError(t, err)
		return info.Size()
	}
	const count = 4 * smallTree / 4000
	for range count {
		set(t, m.Dir, "note", value)
	}
	assert.Less(t, size(), int64(smallTree), "after rewriting one attribute")

	require.NoError(t, os.Mkdir(m.Path("many"), 0o755))
	for i := range count {
		require.NoError(t, os.Symlink(strings.Repeat("x", 4000), m.Path("many", strconv.Itoa(i))))
	}
	assert.Greater(t, size(), int64(3*smallTree), "with a large tree")
	crash(t, m)
	require.NoError(t, os.RemoveAll(m.Path("many")))
	eventually(t, func(t *assert.CollectT) { assert.Zero(t, m.Space().Files) })
	assert.Less(t, size(), int64(smallTree), "after removing it")

	crash(t, m)
	assert.Equal(t, value, get(t, m.Dir, "note"))
}
