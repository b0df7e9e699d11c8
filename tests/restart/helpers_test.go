// Package restart tests that a mount and its files outlive the daemon.
package restart

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/tests/mounttest"
)

const MiB = 1 << 20

var (
	noise       = mounttest.Noise
	requireFile = mounttest.RequireFile
	eventually  = mounttest.Eventually
)

// Contents for a packed file, and for one with chunks of its own.
var small, large = noise(1, 1000), noise(2, 3*MiB+5)

// crash and restart return once a new daemon serves.
func crash(t *testing.T, m *mounttest.Mount) {
	t.Helper()
	old := m.Daemon()
	old.End(t, unix.SIGKILL)
	require.NotEqual(t, old, m.Daemon())
}

func restart(t *testing.T, m *mounttest.Mount) {
	t.Helper()
	old := m.Daemon()
	mounttest.Output(t, m.Gpufs("restart", m.Dir))
	require.NotEqual(t, old, m.Daemon())
}

// eitherWay runs a test of something that a crash and a restart both preserve.
func eitherWay(t *testing.T, test func(t *testing.T, m *mounttest.Mount, replaceDaemon func())) {
	mounttest.EachOf(t, mounttest.VMMKinds, func(t *testing.T, kind mounttest.Kind) {
		for name, replace := range map[string]func(*testing.T, *mounttest.Mount){"crash": crash, "restart": restart} {
			t.Run(name, func(t *testing.T) {
				m := kind.Mount(t)
				test(t, m, func() { replace(t, m) })
			})
		}
	})
}

// install puts a program at a path as a package manager does, without touching the file that was there.
func install(t *testing.T, program, path string) {
	mounttest.Output(t, mounttest.Command(t, "install", program, path+".new"))
	require.NoError(t, os.Rename(path+".new", path))
}

// privateInstall makes later mounts run a copy of gpufs that the test may tamper with.
func privateInstall(t *testing.T) (path string) {
	path = filepath.Join(mounttest.TempDir(t), "gpufs")
	install(t, mounttest.Binary(t), path)
	t.Setenv("GPUFS_BIN", path)
	return path
}

// memfds returns paths to the memfds of one name that a process holds.
func memfds(t require.TestingT, holder mounttest.Process, name string) (paths []string) {
	all, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", holder))
	require.NoError(t, err)
	for _, path := range all {
		if target, _ := os.Readlink(path); target == "/memfd:"+name+" (deleted)" {
			paths = append(paths, path)
		}
	}
	return paths
}

// records returns a path to the saved state.
func records(t *testing.T, supervisor mounttest.Process) string {
	paths := memfds(t, supervisor, "gpufs-records")
	require.Len(t, paths, 1)
	return paths[0]
}

func put(t *testing.T, path string, data []byte) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, data, 0o644))
}

func open(t *testing.T, path string, flags int) *os.File {
	t.Helper()
	file, err := os.OpenFile(path, flags, 0o644)
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() }) // tests that care close it themselves
	return file
}

func overwrite(t *testing.T, path string, data []byte) {
	t.Helper()
	file := open(t, path, os.O_WRONLY)
	require.NoError(t, errorOf(file.Write(data)))
	require.NoError(t, file.Close())
}

func set(t *testing.T, path, attribute, value string) {
	t.Helper()
	require.NoError(t, unix.Setxattr(path, "user."+attribute, []byte(value), 0))
}

func get(t *testing.T, path, attribute string) string {
	t.Helper()
	value := make([]byte, 4096)
	size, err := unix.Getxattr(path, "user."+attribute, value)
	require.NoError(t, err)
	return string(value[:size])
}

func errorOf[T any](_ T, err error) error { return err }
