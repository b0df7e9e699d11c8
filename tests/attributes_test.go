package tests

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

var attributeCases = []posixCase{
	modesAreKept,
	timesAreKept,
	changesSetTheModificationTime,
	metadataSetsOnlyTheChangeTime,
	xattrsAreStored,
	xattrCallsAreChecked,
	flockExcludes,
	rangeLocksExclude,
}

var longAgo = time.Date(2001, 2, 3, 4, 5, 6, 789012345, time.UTC)

func permissions(t *testing.T, name string) uint32 { return lstat(t, name).Mode & 0o7777 }

func timeOf(stamp unix.Timespec) time.Time { return time.Unix(stamp.Unix()).UTC() }

func modesAreKept(t *testing.T) {
	sh(t, `cp "$(type -P echo)" echo; mkdir -m 700 private; umask 027; touch masked`)
	assert.Equal(t, "runs", sh(t, "./echo runs"))
	assert.EqualValues(t, 0o700, permissions(t, "private"))
	assert.EqualValues(t, 0o640, permissions(t, "masked"))

	for _, name := range []string{"masked", "private"} {
		for _, mode := range []uint32{0, 0o4711, 0o2750, 0o1777, 0o7777, 0o755} {
			require.NoError(t, unix.Chmod(name, mode))
			assert.Equal(t, mode, permissions(t, name))
		}
	}
}

func timesAreKept(t *testing.T) {
	before1970 := time.Date(1960, 1, 1, 0, 0, 0, 1, time.UTC)
	// As cp -p does, set the times while the data may still be on its way.
	file := open(t, "f", os.O_WRONLY)
	write(t, file, noise(1, 3*MiB))
	require.NoError(t, os.Chtimes("f", before1970, longAgo))
	require.NoError(t, file.Close())
	assert.Equal(t, before1970, timeOf(lstat(t, "f").Atim))
	assert.Equal(t, longAgo, timeOf(lstat(t, "f").Mtim))

	require.NoError(t, os.Chtimes("f", time.Time{}, before1970)) // the zero Time is UTIME_OMIT
	assert.Equal(t, before1970, timeOf(lstat(t, "f").Atim))
	assert.Equal(t, before1970, timeOf(lstat(t, "f").Mtim))
}

func changesSetTheModificationTime(t *testing.T) {
	mkdir(t, "dir", "other")
	put(t, "file", nil)
	for _, change := range []struct{ script, name string }{
		{"echo direct >>file", "file"},
		{"echo cached 1<>file", "file"},
		{"truncate -s 3M file", "file"},
		{"fallocate -l 5M file", "file"},
		{": >file", "file"},
		{"touch file", "file"},
		{": >dir/a", "dir"},
		{"ln dir/a dir/b", "dir"},
		{"mv dir/a other", "dir"},
		{"mv other/a dir", "dir"},
		{"rm dir/a", "dir"},
		{"mkdir dir/sub", "dir"},
		{"rmdir dir/sub", "dir"},
	} {
		require.NoError(t, os.Chtimes(change.name, longAgo, longAgo))
		sh(t, change.script)
		assert.WithinDuration(t, time.Now(), timeOf(lstat(t, change.name).Mtim), time.Hour, change.script)
	}
}

func metadataSetsOnlyTheChangeTime(t *testing.T) {
	put(t, "f", nil)
	require.NoError(t, os.Chtimes("f", longAgo, longAgo))
	for _, script := range []string{"chmod 600 f", "ln f g; rm g", "mv f g; mv g f", "setfattr -n user.a -v $RANDOM f"} {
		before := lstat(t, "f").Ctim
		// The kernel's clock is coarse, so the first try may fall in the same tick.
		for try := 0; lstat(t, "f").Ctim == before; try++ {
			require.Less(t, try, 100, "%s leaves the change time as it was", script)
			sh(t, script)
		}
		assert.Equal(t, longAgo, timeOf(lstat(t, "f").Mtim), script)
	}
}

// storedXattrs leaves out the attributes that a security module adds.
func storedXattrs(t *testing.T, name string) (attributes []string) {
	names := make([]byte, 64*KiB)
	n, err := unix.Listxattr(name, names)
	require.NoError(t, err)
	for attribute := range strings.SplitSeq(string(names[:n]), "\x00") {
		if strings.HasPrefix(attribute, "user.") && !strings.HasPrefix(attribute, "user.gpufs.") {
			attributes = append(attributes, attribute)
		}
	}
	return attributes
}

func xattrsAreStored(t *testing.T) {
	put(t, "file", nil)
	mkdir(t, "dir")
	values := map[string]string{"user.text": "value", "user.empty": "", "user.binary": string(noise(1, 1000))}
	for _, name := range []string{"file", "dir"} {
		for attribute, value := range values {
			require.NoError(t, unix.Setxattr(name, attribute, []byte("replaced"), 0))
			require.NoError(t, unix.Setxattr(name, attribute, []byte(value), 0))
		}
		for attribute, value := range values {
			assert.Equal(t, value, getxattr(t, name, attribute))
		}
		require.NoError(t, unix.Removexattr(name, "user.text"))
		assert.ElementsMatch(t, []string{"user.empty", "user.binary"}, storedXattrs(t, name))
	}
}

func xattrCallsAreChecked(t *testing.T) {
	put(t, "f", nil)
	require.NoError(t, unix.Setxattr("f", "user.a", []byte("value"), unix.XATTR_CREATE))

	assert.ErrorIs(t, unix.Setxattr("f", "user.a", nil, unix.XATTR_CREATE), unix.EEXIST)
	assert.ErrorIs(t, unix.Setxattr("f", "user.b", nil, unix.XATTR_REPLACE), unix.ENODATA)
	assert.ErrorIs(t, unix.Removexattr("f", "user.b"), unix.ENODATA)
	assert.ErrorIs(t, errorOf(unix.Getxattr("f", "user.b", nil)), unix.ENODATA)
	assert.ErrorIs(t, errorOf(unix.Getxattr("f", "user.a", zeros(2))), unix.ERANGE)
	assert.ErrorIs(t, errorOf(unix.Listxattr("f", zeros(2))), unix.ERANGE)

	size, err := unix.Getxattr("f", "user.a", nil)
	require.NoError(t, err)
	assert.Equal(t, len("value"), size)
}

func flockExcludes(t *testing.T) {
	first, second := open(t, "f", os.O_RDONLY), open(t, "f", os.O_WRONLY)
	require.NoError(t, unix.Flock(fd(first), unix.LOCK_SH))
	require.NoError(t, unix.Flock(fd(second), unix.LOCK_SH|unix.LOCK_NB))
	assert.ErrorIs(t, unix.Flock(fd(second), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
	require.NoError(t, first.Close())
	assert.NoError(t, unix.Flock(fd(second), unix.LOCK_EX|unix.LOCK_NB))
}

func rangeLocksExclude(t *testing.T) {
	lock := func(file *os.File, start, length int64) error {
		return unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: start, Len: length})
	}
	first, second := open(t, "f", os.O_RDWR), open(t, "f", os.O_RDWR)
	require.NoError(t, lock(first, 0, 100))
	assert.NoError(t, lock(second, 100, 100))
	assert.ErrorIs(t, lock(second, 99, 1), unix.EAGAIN)
	require.NoError(t, first.Close())
	assert.NoError(t, lock(second, 99, 1))
}
