package tests

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

var nameCases = []posixCase{
	namesAreAnyBytes,
	namesAreAtMost255Bytes,
	wrongNamesAreRefused,
	directoriesNest,
	renameKeepsTheInode,
	renameReplaces,
	renameBetweenLinksDoesNothing,
	renameIsAtomic,
	hardLinksShareAFile,
	symlinksHoldAnyTarget,
	unlinkedFileStaysUsable,
	removedDirectoryStaysEmpty,
	fifosCarryData,
	socketsConnect,
	oneExclusiveCreateWins,
}

func namesAreAnyBytes(t *testing.T) {
	names := []string{"a", "A", " ", "-", "...", "new\nline", "\xff\xfe", "模型", `back\slash`}
	for _, name := range names {
		put(t, name, []byte(name))
	}
	assert.ElementsMatch(t, names, list(t, "."))
	for _, name := range names {
		requireFile(t, name, []byte(name))
	}
}

func namesAreAtMost255Bytes(t *testing.T) {
	longest := strings.Repeat("n", 255)
	put(t, longest, nil)
	tooLong := longest + "n"
	for call, err := range map[string]error{
		"create":  os.WriteFile(tooLong, nil, 0o644),
		"mkdir":   os.Mkdir(tooLong, 0o755),
		"mkfifo":  unix.Mkfifo(tooLong, 0o644),
		"link":    os.Link(longest, tooLong),
		"symlink": os.Symlink("target", tooLong),
		"rename":  unix.Rename(longest, tooLong),
		"stat":    errorOf(os.Stat(tooLong)),
	} {
		assert.ErrorIs(t, err, unix.ENAMETOOLONG, call)
	}
	assert.Equal(t, []string{longest}, list(t, "."))
}

func wrongNamesAreRefused(t *testing.T) {
	mkdir(t, "empty", "full", "full/sub")
	put(t, "file", nil)

	assert.ErrorIs(t, unix.Mkdir("file", 0o755), unix.EEXIST)
	assert.ErrorIs(t, unix.Mkdir("missing/sub", 0o755), unix.ENOENT)
	assert.ErrorIs(t, unix.Link("file", "empty"), unix.EEXIST)
	assert.ErrorIs(t, unix.Link("empty", "other"), unix.EPERM)
	assert.ErrorIs(t, unix.Unlink("missing"), unix.ENOENT)
	assert.ErrorIs(t, unix.Unlink("empty"), unix.EISDIR)
	assert.ErrorIs(t, unix.Rmdir("file"), unix.ENOTDIR)
	assert.ErrorIs(t, unix.Rmdir("full"), unix.ENOTEMPTY)
	assert.ErrorIs(t, unix.Rename("missing", "file"), unix.ENOENT)
	assert.ErrorIs(t, unix.Rename("file", "empty"), unix.EISDIR)
	assert.ErrorIs(t, unix.Rename("empty", "file"), unix.ENOTDIR)
	assert.ErrorIs(t, unix.Rename("empty", "full"), unix.ENOTEMPTY)
	assert.ErrorIs(t, unix.Rename("full", "full/sub/inside"), unix.EINVAL)
	assert.Equal(t, []string{"empty", "file", "full"}, list(t, "."))
}

func directoriesNest(t *testing.T) {
	mkdir(t, "a", "a/x", "a/y", "b", "b/replaced")
	put(t, "a/x/f", []byte("data"))
	assert.EqualValues(t, 4, lstat(t, "a").Nlink)

	require.NoError(t, unix.Rename("a/x", "b/replaced"))
	requireFile(t, "b/replaced/f", []byte("data"))
	assert.EqualValues(t, 3, lstat(t, "a").Nlink)
	assert.EqualValues(t, 3, lstat(t, "b").Nlink)

	require.NoError(t, unix.Rmdir("a/y"))
	assert.EqualValues(t, 2, lstat(t, "a").Nlink)

	deep := strings.Repeat("d/", 200)
	require.NoError(t, os.MkdirAll(deep, 0o755))
	put(t, deep+"f", []byte("deep"))
	requireFile(t, deep+"f", []byte("deep"))
}

func renameKeepsTheInode(t *testing.T) {
	mkdir(t, "dir")
	file := open(t, "old", os.O_WRONLY)
	require.NoError(t, os.Rename("old", "dir/new"))
	write(t, file, []byte("after"))

	assert.NoFileExists(t, "old")
	assert.Equal(t, fstat(t, file).Ino, lstat(t, "dir/new").Ino)
	requireFile(t, "dir/new", []byte("after"))
}

func renameReplaces(t *testing.T) {
	put(t, "f", noise(1, 3*MiB))
	put(t, "next", []byte("next"))
	replaced := open(t, "f", os.O_RDONLY)
	require.NoError(t, os.Rename("next", "f"))

	requireFile(t, "f", []byte("next"))
	requireBytes(t, noise(1, 3*MiB), readAt(t, replaced, 0, 4*MiB), "the replaced file")
	assert.Zero(t, fstat(t, replaced).Nlink)
}

func renameBetweenLinksDoesNothing(t *testing.T) {
	put(t, "a", nil)
	require.NoError(t, os.Link("a", "b"))
	require.NoError(t, os.Rename("a", "b"))
	assert.Equal(t, []string{"a", "b"}, list(t, "."))
}

func renameIsAtomic(t *testing.T) {
	const rounds = 200
	data := noise(1, 5000)
	put(t, "f", data)
	var group errgroup.Group
	group.Go(func() (err error) {
		for i := 0; i < rounds && err == nil; i++ {
			if err = os.WriteFile("next", data, 0o644); err == nil {
				err = os.Rename("next", "f")
			}
		}
		return err
	})
	defer func() { assert.NoError(t, group.Wait()) }()
	for range 2 * rounds {
		requireFile(t, "f", data)
	}
}

func hardLinksShareAFile(t *testing.T) {
	mkdir(t, "dir")
	put(t, "a", []byte("one"))
	require.NoError(t, os.Link("a", "dir/b"))
	assert.EqualValues(t, 2, lstat(t, "a").Nlink)

	put(t, "dir/b", []byte("longer"))
	require.NoError(t, os.Chmod("dir/b", 0o600))
	assert.Equal(t, lstat(t, "dir/b"), lstat(t, "a"))

	require.NoError(t, os.Remove("a"))
	assert.EqualValues(t, 1, lstat(t, "dir/b").Nlink)
	requireFile(t, "dir/b", []byte("longer"))
}

func symlinksHoldAnyTarget(t *testing.T) {
	put(t, "file", []byte("data"))
	for name, target := range map[string]string{
		"good": "file", "dangling": "../no/such", "loop": "loop", "long": strings.Repeat("x/", 500),
	} {
		require.NoError(t, os.Symlink(target, name))
		got, err := os.Readlink(name)
		require.NoError(t, err)
		assert.Equal(t, target, got)
		assert.EqualValues(t, len(target), lstat(t, name).Size)
		assert.EqualValues(t, unix.S_IFLNK|0o777, lstat(t, name).Mode)
	}
	requireFile(t, "good", []byte("data"))
	assert.ErrorIs(t, errorOf(os.Stat("loop")), unix.ELOOP)
}

func unlinkedFileStaysUsable(t *testing.T) {
	want := noise(1, 3*MiB)
	file := open(t, "f", os.O_RDWR)
	write(t, file, want[:100])
	require.NoError(t, os.Remove("f"))
	assert.Empty(t, list(t, "."))
	put(t, "f", []byte("unrelated"))

	write(t, file, want[100:])
	require.NoError(t, file.Truncate(2*MiB))
	require.NoError(t, file.Chmod(0o600))
	require.NoError(t, file.Sync())
	assert.Zero(t, fstat(t, file).Nlink)
	requireFile(t, fmt.Sprint("/proc/self/fd/", fd(file)), want[:2*MiB])
	requireFile(t, "f", []byte("unrelated"))
}

func removedDirectoryStaysEmpty(t *testing.T) {
	mkdir(t, "dir")
	dir := openDir(t, "dir")
	require.NoError(t, os.Remove("dir"))
	assert.Zero(t, fstat(t, dir).Nlink)
	assert.ErrorIs(t, unix.Mkdirat(fd(dir), "sub", 0o755), unix.ENOENT)
}

func fifosCarryData(t *testing.T) {
	require.NoError(t, unix.Mkfifo("fifo", 0o640))
	assert.EqualValues(t, unix.S_IFIFO|0o640, lstat(t, "fifo").Mode)
	assert.Equal(t, "through", sh(t, "echo through >fifo & cat fifo"))
}

func socketsConnect(t *testing.T) {
	listener, err := net.Listen("unix", "socket")
	require.NoError(t, err)
	defer listener.Close()
	assert.EqualValues(t, unix.S_IFSOCK, lstat(t, "socket").Mode&unix.S_IFMT)

	client, err := net.Dial("unix", "socket")
	require.NoError(t, err)
	require.NoError(t, errorOf(io.WriteString(client, "through")))
	require.NoError(t, client.Close())

	server, err := listener.Accept()
	require.NoError(t, err)
	defer server.Close()
	got, err := io.ReadAll(server)
	require.NoError(t, err)
	assert.Equal(t, "through", string(got))
}

func oneExclusiveCreateWins(t *testing.T) {
	const rivals = 8
	results := make(chan error)
	for range rivals {
		go func() {
			file, err := os.OpenFile("lock", os.O_CREATE|os.O_EXCL, 0o644)
			if err == nil {
				err = file.Close()
			}
			results <- err
		}()
	}
	winners := 0
	for range rivals {
		if err := <-results; err == nil {
			winners++
		} else {
			assert.ErrorIs(t, err, unix.EEXIST)
		}
	}
	assert.Equal(t, 1, winners)
}
