// Package mounttest runs the gpufs program for tests, as a user would.
//
//	m := mounttest.HostVMM.Mount(t, "--size", "64M")
//	os.WriteFile(m.Path("file"), data, 0o644)
//	mounttest.Output(t, m.Gpufs("status", m.Dir))
//
// When the test ends the filesystem is unmounted. The test fails if that is refused, if a process
// survives it, or if the daemon logged an error or a data race. A mount that hangs is killed.
package mounttest

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Mount is a mount point, and every process started for it.
type Mount struct {
	Dir     string // the mount point
	LogFile string
	Kind    Kind // set by Kind.Mount

	t              testing.TB
	home           string // holds all of the mount's files, and identifies its processes
	binary         string
	user           *User // who runs gpufs; nil for the user running the tests
	expectedErrors []string
	watchdog       *time.Timer
}

// New returns a mount point with nothing mounted on it yet, for tests of mounting itself.
func New(t testing.TB) *Mount {
	home := TempDir(t)
	m := &Mount{
		Dir:     filepath.Join(home, "mnt"),
		LogFile: filepath.Join(home, "log"),
		t:       t,
		home:    home,
		binary:  Binary(t),
	}
	require.NoError(t, os.Mkdir(m.Dir, 0o755))
	m.watch()
	return m
}

// TempDir is like t.TempDir, but other users can reach it and its path is short enough for sockets.
func TempDir(t testing.TB) string {
	dir, err := os.MkdirTemp("", "gpufs-test-")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	require.NoError(t, os.Chmod(dir, 0o755))
	dir, err = filepath.EvalSymlinks(dir)
	require.NoError(t, err)
	return dir
}

// Path returns the path of a name inside the mount.
func (m *Mount) Path(elements ...string) string {
	return filepath.Join(m.Dir, filepath.Join(elements...))
}

// Gpufs prepares a gpufs subcommand, for Run, Output or Refusal.
func (m *Mount) Gpufs(args ...string) *exec.Cmd {
	cmd := Command(m.t, m.binary, args...)
	cmd.Env = append(os.Environ(), m.processTag(), m.raceOptions())
	if m.user != nil {
		return m.user.Runs(m.t, cmd)
	}
	return cmd
}

// MountCommand prepares gpufs mount with these flags, logging to LogFile.
func (m *Mount) MountCommand(flags ...string) *exec.Cmd {
	return m.Gpufs(slices.Concat([]string{"mount", "--log-file", m.LogFile}, flags, []string{m.Dir})...)
}

// Start mounts, until the test unmounts or ends.
func (m *Mount) Start(flags ...string) *Mount {
	m.t.Helper()
	Output(m.t, m.MountCommand(flags...))
	m.t.Cleanup(func() {
		if m.Mounted() {
			m.Unmount()
		}
	})
	require.True(m.t, m.Mounted(), "gpufs mount returned before mounting")
	return m
}

// Unmount runs gpufs unmount, and waits for the mount's processes to end.
func (m *Mount) Unmount(flags ...string) {
	m.t.Helper()
	Output(m.t, m.Gpufs(slices.Concat([]string{"unmount"}, flags, []string{m.Dir})...))
	require.False(m.t, m.Mounted(), "gpufs unmount returned before unmounting")
	m.AwaitExit()
}

// Mounted reports whether anything, dead or alive, is mounted on Dir.
func (m *Mount) Mounted() bool {
	mounts, err := mountinfo.GetMounts(mountinfo.SingleEntryFilter(m.Dir))
	assert.NoError(m.t, err)
	return len(mounts) > 0
}
