// Package control_test tries the control socket, the Go client and the commands that use them on real mounts.
package control_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/client"
	"gpufs/device"
	"gpufs/device/devicetest"
	"gpufs/internal/protocol"
	"gpufs/tests/mounttest"
)

const mib = 1 << 20

var (
	list        = mounttest.List
	requireFile = mounttest.RequireFile
	eventually  = mounttest.Eventually
)

// scenario is a test that shares its mount with others, and has a directory of its own there.
type scenario func(t *testing.T, m *mounttest.Mount, dir string)

// play runs scenarios on one mount of each kind, because a mount on a GPU is slow to start.
func play(t *testing.T, kinds []mounttest.Kind, scenarios map[string]scenario) {
	mounttest.EachOf(t, kinds, func(t *testing.T, kind mounttest.Kind) {
		m := kind.Mount(t)
		for name, scenario := range scenarios {
			t.Run(name, func(t *testing.T) {
				dir, err := os.MkdirTemp(m.Dir, "")
				require.NoError(t, err)
				t.Cleanup(func() {
					require.NoError(t, os.RemoveAll(dir))
					m.AwaitUsed(t, 0)
				})
				scenario(t, m, dir)
			})
		}
	})
}

// withManyThreads has later daemons take the paths that they take on a large machine.
func withManyThreads(t *testing.T) { t.Setenv("GOMAXPROCS", "8") }

func noise(size int) []byte { return mounttest.Noise(size, size) }

// put writes a file, and the directories that lead to it.
func put(t *testing.T, path string, data []byte) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, data, 0o644))
	return path
}

func open(t *testing.T, path string, flags int) *os.File {
	t.Helper()
	file, err := os.OpenFile(path, flags, 0o644)
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func requireBytes(t *testing.T, want, got []byte) {
	t.Helper()
	mounttest.RequireBytes(t, want, got, "the data")
}

func set(path, attribute, value string) error {
	return unix.Setxattr(path, "user.gpufs."+attribute, []byte(value), 0)
}

func attach(t *testing.T, path string, mode client.Mode) *client.Buffer {
	t.Helper()
	buffer, err := client.Attach(path, mode)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, buffer.Close()) })
	return buffer
}

// tryAttach lets go at once.
func tryAttach(path string, mode client.Mode) error {
	buffer, err := client.Attach(path, mode)
	if err != nil {
		return err
	}
	return buffer.Close()
}

// download reads device memory.
func download(t *testing.T, dev device.Device, from device.Ptr, size int64) []byte {
	t.Helper()
	stream, pinned := devicetest.Stream(t, dev), devicetest.Pinned(t, dev, int(size))
	require.NoError(t, stream.Download(pinned, from))
	require.NoError(t, stream.Sync())
	return slices.Clone(pinned)
}

func upload(t *testing.T, dev device.Device, to device.Ptr, data []byte) {
	t.Helper()
	stream, pinned := devicetest.Stream(t, dev), devicetest.Pinned(t, dev, len(data))
	copy(pinned, data)
	require.NoError(t, stream.Upload(to, pinned))
	require.NoError(t, stream.Sync())
}

func peek(t *testing.T, b *client.Buffer) []byte { return download(t, b.Device(), b.Ptr(), b.Size()) }

func poke(t *testing.T, b *client.Buffer, data []byte) { upload(t, b.Device(), b.Ptr(), data) }

func socketOf(t *testing.T, m *mounttest.Mount) string {
	t.Helper()
	socket, err := protocol.SocketOf(m.Dir)
	require.NoError(t, err)
	return socket
}
