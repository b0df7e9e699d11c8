package tests

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/tests/mounttest"
)

// TestLimits covers where gpufs differs from other filesystems. None of it depends on the device.
func TestLimits(t *testing.T) {
	runOn(t, mounttest.HostVMM.Mount(t), []mountCase{
		xattrsAreCapped,
		onlyUserXattrsExist,
		timesHaveNoRange,
		readingLeavesTheAccessTime,
		missingCallsFailCleanly,
	})
}

func xattrsAreCapped(t *testing.T, _ *mounttest.Mount) {
	put(t, "f", nil)
	value := noise(1, 15*KiB)
	for i := range 4 {
		require.NoError(t, unix.Setxattr("f", fmt.Sprint("user.", i), value, 0))
	}
	assert.ErrorIs(t, unix.Setxattr("f", "user.more", value, 0), unix.ENOSPC)
	assert.ErrorIs(t, unix.Setxattr("f", "user.0", noise(2, 30*KiB), 0), unix.ENOSPC)
	requireBytes(t, value, []byte(getxattr(t, "f", "user.0")), "the old value")
	assert.NoError(t, unix.Setxattr("f", "user.0", value, 0), "a replaced value no longer counts")

	require.NoError(t, unix.Removexattr("f", "user.0"))
	assert.NoError(t, unix.Setxattr("f", "user.more", value, 0))
}

func onlyUserXattrsExist(t *testing.T, _ *mounttest.Mount) {
	put(t, "f", nil)
	assert.ErrorIs(t, unix.Setxattr("f", "other.name", []byte("value"), 0), unix.EOPNOTSUPP)
}

// These lie outside what 64 bits of nanoseconds can hold.
func timesHaveNoRange(t *testing.T, _ *mounttest.Mount) {
	times := []unix.Timespec{
		{Sec: time.Date(1000, 1, 1, 0, 0, 0, 0, time.UTC).Unix(), Nsec: 1},
		{Sec: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC).Unix(), Nsec: 999999999},
	}
	put(t, "f", nil)
	require.NoError(t, unix.UtimesNano("f", times))
	assert.Equal(t, times[0], lstat(t, "f").Atim)
	assert.Equal(t, times[1], lstat(t, "f").Mtim)
}

func readingLeavesTheAccessTime(t *testing.T, _ *mounttest.Mount) {
	put(t, "f", []byte("data"))
	require.NoError(t, os.Chtimes("f", longAgo, longAgo))
	requireFile(t, "f", []byte("data"))
	assert.Equal(t, longAgo, timeOf(lstat(t, "f").Atim))
}

// Programs fall back on other calls when they see these errors.
func missingCallsFailCleanly(t *testing.T, _ *mounttest.Mount) {
	put(t, "b", []byte("b"))
	file := open(t, "a", os.O_RDWR)
	write(t, file, []byte("a"))

	assert.ErrorIs(t, unix.Renameat2(unix.AT_FDCWD, "a", unix.AT_FDCWD, "b", unix.RENAME_EXCHANGE), unix.EINVAL)
	assert.ErrorIs(t, errorOf(unix.Open(".", unix.O_TMPFILE|unix.O_RDWR, 0o600)), unix.EOPNOTSUPP)
	assert.ErrorIs(t, errorOf(unix.IoctlGetTermios(fd(file), unix.TCGETS)), unix.ENOTTY)
	assert.ErrorIs(t, unix.Fallocate(fd(file), unix.FALLOC_FL_COLLAPSE_RANGE, 0, page), unix.EOPNOTSUPP)
	requireFile(t, "a", []byte("a"))
	requireFile(t, "b", []byte("b"))
}
