package tests

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/tests/mounttest"
)

const (
	KiB = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

var (
	noise        = mounttest.Noise
	list         = mounttest.List
	requireBytes = mounttest.RequireBytes
	requireFile  = mounttest.RequireFile
	eventually   = mounttest.Eventually
)

// edges are sizes on each side of where a block, a page, a request, a packed file and a chunk end.
var edges = []int{
	1, 255, 256, 257, 4095, 4096, 4097, 128*KiB - 1, 128*KiB + 1,
	MiB - 1, MiB, MiB + 1, 2*MiB - 1, 2 * MiB, 2*MiB + 1, 5*MiB + 3,
}

func zeros(size int) []byte { return make([]byte, size) }

// open opens or creates a file until the test ends.
func open(t *testing.T, name string, flags int) *os.File {
	t.Helper()
	file, err := os.OpenFile(name, flags|os.O_CREATE, 0o644)
	require.NoError(t, err)
	t.Cleanup(func() {
		if err := file.Close(); err != nil {
			assert.ErrorIs(t, err, os.ErrClosed)
		}
	})
	return file
}

func fd(file *os.File) int { return int(file.Fd()) }

func put(t *testing.T, name string, data []byte) {
	t.Helper()
	require.NoError(t, os.WriteFile(name, data, 0o644))
}

// putZeros makes a file as truncate -s does.
func putZeros(t *testing.T, name string, size int) {
	t.Helper()
	put(t, name, nil)
	truncate(t, name, size)
}

func truncate(t *testing.T, name string, size int) {
	t.Helper()
	require.NoError(t, os.Truncate(name, int64(size)))
}

func mkdir(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		require.NoError(t, os.Mkdir(name, 0o755))
	}
}

func write(t *testing.T, file *os.File, data []byte) {
	t.Helper()
	_, err := file.Write(data)
	require.NoError(t, err)
}

func writeAt(t *testing.T, file *os.File, data []byte, offset int) {
	t.Helper()
	_, err := file.WriteAt(data, int64(offset))
	require.NoError(t, err)
}

// readAt returns fewer bytes than asked for only at the end of the file.
func readAt(t *testing.T, file *os.File, offset, size int) []byte {
	t.Helper()
	data := make([]byte, size)
	n, err := file.ReadAt(data, int64(offset))
	if err != nil {
		require.ErrorIs(t, err, io.EOF)
	}
	return data[:n]
}

// mmap maps a file until the test ends.
func mmap(t *testing.T, file *os.File, size, flags int) []byte {
	t.Helper()
	memory, err := unix.Mmap(fd(file), 0, size, unix.PROT_READ|unix.PROT_WRITE, flags)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(memory)) })
	return memory
}

func lstat(t require.TestingT, name string) (stat unix.Stat_t) {
	require.NoError(t, unix.Lstat(name, &stat), name)
	return stat
}

func fstat(t *testing.T, file *os.File) (stat unix.Stat_t) {
	t.Helper()
	require.NoError(t, unix.Fstat(fd(file), &stat))
	return stat
}

func getxattr(t require.TestingT, name, attribute string) string {
	value := make([]byte, 64*KiB)
	n, err := unix.Getxattr(name, attribute, value)
	require.NoError(t, err, "%s of %s", attribute, name)
	return string(value[:n])
}

// sh runs a script in which every command must succeed, and returns what it printed.
func sh(t *testing.T, script string, args ...string) string {
	t.Helper()
	args = append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)
	return strings.TrimSpace(mounttest.Output(t, mounttest.Command(t, "bash", args...)))
}

func errorOf[T any](_ T, err error) error { return err }
