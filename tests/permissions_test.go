package tests

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/tests/mounttest"
)

var permissionCases = []posixCase{
	modesKeepOthersOut,
	creatorOwnsNewFiles,
	openFileIgnoresItsMode,
	setgidDirectoryPassesItsGroupOn,
	changingDataClearsSetID,
	chownClearsSetID,
	stickyDirectoryProtectsNames,
}

var nobody, stranger = mounttest.Nobody, mounttest.Stranger

func owner(t *testing.T, name string) mounttest.User {
	stat := lstat(t, name)
	return mounttest.User{UID: int(stat.Uid), GID: int(stat.Gid)}
}

func shAs(t *testing.T, user mounttest.User, script string) {
	t.Helper()
	mounttest.Output(t, user.Runs(t, mounttest.Command(t, "bash", "-ec", script)))
}

func modesKeepOthersOut(t *testing.T) {
	sh(t, "echo data >public; umask 077; echo data >secret; mkdir closed")
	require.NoError(t, nobody.Do(t, func() error {
		assert.ErrorIs(t, errorOf(os.ReadFile("secret")), unix.EACCES)
		assert.ErrorIs(t, errorOf(unix.Getxattr("secret", "user.a", nil)), unix.EACCES)
		assert.ErrorIs(t, errorOf(os.ReadDir("closed")), unix.EACCES)
		assert.ErrorIs(t, os.WriteFile("public", nil, 0), unix.EACCES)
		assert.ErrorIs(t, os.WriteFile("new", nil, 0), unix.EACCES)
		assert.ErrorIs(t, os.Truncate("public", 0), unix.EACCES)
		assert.ErrorIs(t, unix.Unlink("public"), unix.EACCES)
		assert.ErrorIs(t, unix.Setxattr("public", "user.a", nil, 0), unix.EACCES)
		assert.ErrorIs(t, os.Chmod("public", 0o777), unix.EPERM)
		assert.ErrorIs(t, os.Chown("public", nobody.UID, -1), unix.EPERM)
		assert.ErrorIs(t, os.Chtimes("public", longAgo, longAgo), unix.EPERM)
		return errorOf(os.ReadFile("public"))
	}))
}

func creatorOwnsNewFiles(t *testing.T) {
	require.NoError(t, unix.Chmod(".", 0o777))
	shAs(t, stranger, "touch file; mkdir dir; ln -s file symlink; mkfifo fifo")
	for _, name := range []string{"file", "dir", "symlink", "fifo"} {
		assert.Equal(t, stranger, owner(t, name), name)
		require.NoError(t, os.Lchown(name, -1, nobody.GID))
		assert.Equal(t, mounttest.User{UID: stranger.UID, GID: nobody.GID}, owner(t, name), name)
	}
}

func openFileIgnoresItsMode(t *testing.T) {
	require.NoError(t, unix.Chmod(".", 0o777))
	require.NoError(t, nobody.Do(t, func() error {
		file, err := os.OpenFile("f", os.O_CREATE|os.O_RDWR, 0)
		if err != nil {
			return err
		}
		assert.NoError(t, errorOf(file.WriteString("written")))
		assert.NoError(t, file.Truncate(4))
		return file.Close()
	}))
	requireFile(t, "f", []byte("writ"))
}

func setgidDirectoryPassesItsGroupOn(t *testing.T) {
	mounttest.NeedRoot(t)
	require.NoError(t, os.Chown(".", 0, stranger.GID))
	require.NoError(t, unix.Chmod(".", 0o2777))
	shAs(t, nobody, "touch file; mkdir dir")
	require.NoError(t, nobody.Do(t, func() error { return unix.Mknod("setgid", unix.S_IFREG|0o2755, 0) }))

	for name, mode := range map[string]uint32{"file": 0o644, "dir": 0o2755, "setgid": 0o755} {
		assert.Equal(t, mounttest.User{UID: nobody.UID, GID: stranger.GID}, owner(t, name), name)
		assert.Equal(t, mode, permissions(t, name), name)
	}
}

func changingDataClearsSetID(t *testing.T) {
	put(t, "f", []byte("data"))
	for _, script := range []string{"echo direct >>f", "echo cached 1<>f", "truncate -s 2 f", "fallocate -l 1M f", ": >f"} {
		require.NoError(t, unix.Chmod("f", 0o6777))
		shAs(t, nobody, script)
		assert.EqualValues(t, 0o777, permissions(t, "f"), script)

		require.NoError(t, unix.Chmod("f", 0o6777))
		sh(t, script)
		assert.EqualValues(t, 0o6777, permissions(t, "f"), "as root: %s", script)
	}
}

func chownClearsSetID(t *testing.T) {
	mounttest.NeedRoot(t)
	sh(t, "touch program data; mkdir dir; chmod 6755 program dir; chmod 2644 data")
	for name, mode := range map[string]uint32{"program": 0o755, "data": 0o2644, "dir": 0o6755} {
		require.NoError(t, os.Chown(name, nobody.UID, nobody.GID))
		assert.Equal(t, mode, permissions(t, name), name)
	}
}

func stickyDirectoryProtectsNames(t *testing.T) {
	sh(t, "mkdir -m 1777 tmp")
	shAs(t, stranger, "touch tmp/theirs; mkdir tmp/dir")
	shAs(t, nobody, "touch tmp/mine")

	require.NoError(t, nobody.Do(t, func() error {
		assert.ErrorIs(t, unix.Unlink("tmp/theirs"), unix.EPERM)
		assert.ErrorIs(t, unix.Rmdir("tmp/dir"), unix.EPERM)
		assert.ErrorIs(t, unix.Rename("tmp/theirs", "tmp/stolen"), unix.EPERM)
		assert.ErrorIs(t, unix.Rename("tmp/mine", "tmp/theirs"), unix.EPERM)
		return unix.Unlink("tmp/mine")
	}))

	require.NoError(t, os.Chown("tmp", nobody.UID, nobody.GID))
	assert.NoError(t, nobody.Do(t, func() error { return unix.Unlink("tmp/theirs") }), "the directory's owner")
	assert.NoError(t, unix.Rmdir("tmp/dir"), "root")
}
