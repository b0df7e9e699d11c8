// Package devicetest gives tests their devices: the real ones, and a hostile wrapper that makes a
// missing wait, zeroing or rollback fail without a GPU.
package devicetest

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/device/devices"
)

// GPU returns the name of the GPU to test on. GPUFS_TEST_GPU gives its ordinal; without it the test
// is skipped, and with it a GPU that does not work is a failure.
func GPU(t testing.TB) string {
	name := os.Getenv("GPUFS_TEST_GPU")
	if name == "" {
		t.Skip("set GPUFS_TEST_GPU=0 to test on a GPU")
	}
	return name
}

// Each runs a test on the host device and on the GPU.
func Each(t *testing.T, test func(t *testing.T, dev device.Device)) {
	t.Run("host", func(t *testing.T) { test(t, Open(t, device.HostUUID)) })
	t.Run("gpu", func(t *testing.T) { test(t, Open(t, GPU(t))) })
}

// Open opens a device until the test ends.
func Open(t testing.TB, name string) device.Device {
	dev, err := devices.Open(name)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, dev.Close()) })
	return dev
}

// Stream opens a stream until the test ends.
func Stream(t testing.TB, dev device.Device) device.Stream {
	stream, err := dev.NewStream()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, stream.Close()) })
	return stream
}

// Pinned returns pinned host memory that lasts until the test ends.
func Pinned(t testing.TB, dev device.Device, size int) []byte {
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	require.NoError(t, dev.Pin(memory))
	t.Cleanup(func() {
		require.NoError(t, dev.Unpin(memory))
		require.NoError(t, unix.Munmap(memory))
	})
	return memory
}

// Mapped returns device memory of at least this size that lasts until the test ends.
func Mapped(t testing.TB, dev device.Device, size int64) device.Ptr {
	size = device.RoundUp(size, device.Granularity)
	chunk, err := dev.Create(size)
	require.NoError(t, err)
	base, err := dev.Reserve(size)
	require.NoError(t, err)
	require.NoError(t, dev.Map(base, size, chunk, device.ReadWrite))
	t.Cleanup(func() {
		require.NoError(t, dev.Unmap(base, size))
		require.NoError(t, dev.Unreserve(base, size))
		require.NoError(t, dev.Release(chunk))
	})
	return base
}
