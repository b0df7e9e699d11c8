package control_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/client"
	"gpufs/device"
	"gpufs/device/devicetest"
	"gpufs/server"
	"gpufs/tests/mounttest"
)

func TestEmbeddedPointers(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, dev device.Device) {
		if dev.Info().UUID != device.HostUUID {
			mounttest.OwnGPU(t)
		}
		dir := mounttest.TempDir(t)
		mount, err := server.Mount(dir, dev, server.Options{Size: server.Bytes(64 * mib)})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, mount.Close()) })
		assert.Empty(t, list(t, dir))

		for _, backend := range []string{"vmm", "um"} {
			path := put(t, dir+"/"+backend, []byte("before"))
			require.NoError(t, set(path, "backend", backend))
			pointer, err := mount.Pointer(backend)
			require.NoError(t, err)
			t.Cleanup(pointer.Release)
			assert.Equal(t, "before", string(download(t, dev, pointer.Ptr, pointer.Size)))
			assert.ErrorIs(t, os.Truncate(path, 0), unix.EBUSY)

			upload(t, dev, pointer.Ptr, []byte("after!"))
			require.NoError(t, pointer.Sync())
			requireFile(t, path, []byte("after!"))
			pointer.Release()
			assert.NoError(t, os.Truncate(path, 0))
			assert.ErrorIs(t, pointer.Sync(), os.ErrClosed)
		}
		assert.NoError(t, tryAttach(dir+"/vmm", client.Read))
		_, err = mount.Pointer("..")
		assert.ErrorContains(t, err, "not on this mount")
	})
}
