package tests

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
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

// edges are sizes on each side of where a block, a page, a request, a packed file and a chunk end.
var edges = []int{
	1, 255, 256, 257, 4095, 4096, 4097, 128*KiB - 1, 128*KiB + 1,
	MiB - 1, MiB, MiB + 1, 2*MiB - 1, 2 * MiB, 2*MiB + 1, 5*MiB + 3,
}

// noise returns bytes that never repeat, and are the same for the same seed.
func noise(seed, size int) []byte {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], uint64(seed))
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(data) // never fails
	return data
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

func list(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func getxattr(t require.TestingT, name, attribute string) string {
	value := make([]byte, 64*KiB)
	n, err := unix.Getxattr(name, attribute, value)
	require.NoError(t, err, "%s of %s", attribute, name)
	return string(value[:n])
}

// requireBytes names the first difference, where require.Equal would print megabytes.
func requireBytes(t *testing.T, want, got []byte, what string) {
	t.Helper()
	if bytes.Equal(want, got) {
		return
	}
	at := 0
	for at < len(want) && at < len(got) && want[at] == got[at] {
		at++
	}
	t.Fatalf("%s differs at byte %d:\nwant %d bytes, with [% x]\n got %d bytes, with [% x]",
		what, at, len(want), want[at:min(at+16, len(want))], len(got), got[at:min(at+16, len(got))])
}

func requireFile(t *testing.T, name string, want []byte) {
	t.Helper()
	got, err := os.ReadFile(name)
	require.NoError(t, err)
	requireBytes(t, want, got, name)
}

// sh runs a script in which every command must succeed, and returns what it printed.
func sh(t *testing.T, script string, args ...string) string {
	t.Helper()
	args = append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)
	return strings.TrimSpace(mounttest.Output(t, mounttest.Command(t, "bash", args...)))
}

func eventually(t *testing.T, check func(t *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, mounttest.Patience, mounttest.PollInterval)
}

func errorOf[T any](_ T, err error) error { return err }
