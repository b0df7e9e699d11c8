package restart

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/internal/mounts"
	"gpufs/tests/mounttest"
)

// obstacles keep daemons from starting, for the reasons that are their keys.
var obstacles = map[string]func(t *testing.T, m *mounttest.Mount) (remove func()){
	"permission denied": func(t *testing.T, _ *mounttest.Mount) func() {
		require.NoError(t, os.Chmod(mounttest.Binary(t), 0o644))
		return func() { require.NoError(t, os.Chmod(mounttest.Binary(t), 0o755)) }
	},
	"cannot read the mount's state": func(t *testing.T, m *mounttest.Mount) func() {
		state := records(t, m.Supervisor())
		overwrite(t, state, []byte("?????"))
		return func() { overwrite(t, state, []byte("gpufs")) }
	},
}

// failingMount returns a mount with one file, whose daemons have failed often enough for callers to be told.
func failingMount(t *testing.T, reason string) (m *mounttest.Mount, repair func()) {
	privateInstall(t)
	m = mounttest.HostVMM.Mount(t)
	m.ExpectError("keeps failing")
	put(t, m.Path("file"), large)
	repair = obstacles[reason](t, m)
	m.Daemon().End(t, unix.SIGKILL)
	require.ErrorIs(t, errorOf(os.ReadFile(m.Path("file"))), unix.EIO)
	return m, repair
}

func TestFailingDaemonsBackOffAndKeepTheFiles(t *testing.T) {
	for reason := range obstacles {
		t.Run(reason, func(t *testing.T) {
			m, repair := failingMount(t, reason)
			eventually(t, func(t *assert.CollectT) {
				assert.Regexp(t, reason+`.*retry=250ms\n.*`+reason+`.*retry=500ms\n`, m.Log())
			})
			assert.ErrorIs(t, os.Mkdir(m.Path("dir"), 0o755), unix.EIO)
			repair()
			m.Daemon()
			requireFile(t, m.Path("file"), large)
		})
	}
}

func TestCommandsWorkWhileDaemonsFail(t *testing.T) {
	const reason = "cannot read the mount's state"
	t.Run("restart", func(t *testing.T) {
		m, repair := failingMount(t, reason)
		assert.Contains(t, mounttest.Refusal(t, m.Gpufs("restart", m.Dir)), reason)
		repair()
		mounttest.Output(t, m.Gpufs("restart", m.Dir))
		requireFile(t, m.Path("file"), large)
	})
	t.Run("unmount", func(t *testing.T) {
		m, _ := failingMount(t, reason)
		m.Unmount()
	})
}

func TestAStuckDaemonDoesNotKeepTheSupervisor(t *testing.T) {
	m := mounttest.HostVMM.Mount(t)
	supervisor := m.Supervisor()
	require.NoError(t, unix.Kill(int(m.Daemon()), unix.SIGSTOP))
	restarting := m.Gpufs("restart", m.Dir)
	require.NoError(t, restarting.Start())
	eventually(t, func(t *assert.CollectT) { assert.Len(t, m.Processes(), 4, "with the command and a new daemon") })

	supervisor.End(t, unix.SIGTERM)
	_ = restarting.Wait() // it may have won the race
	assert.False(t, m.Mounted())
}

func TestTheSupervisorsDeathLosesNothing(t *testing.T) {
	mounttest.EachOf(t, mounttest.VMMKinds, func(t *testing.T, kind mounttest.Kind) {
		m := kind.Mount(t)
		put(t, m.Path("old"), large)
		m.Supervisor().End(t, unix.SIGKILL)

		put(t, m.Path("new"), large)
		set(t, m.Path("old"), "gpufs.prefetch", "cpu")
		assert.Contains(t, mounttest.Refusal(t, m.Gpufs("restart", m.Dir)), "no supervisor")
		requireFile(t, m.Path("old"), large)
		requireFile(t, m.Path("new"), large)
		assert.Contains(t, m.Log(), "the supervisor is gone")
		m.Unmount()
	})
}

func TestAForcedUnmountEndsADaemonWithoutASupervisor(t *testing.T) {
	m := mounttest.HostVMM.Mount(t)
	put(t, m.Path("file"), large)
	holder := open(t, m.Path("file"), os.O_RDONLY|unix.O_DIRECT)
	mount, err := mounts.At(m.Dir)
	require.NoError(t, err)
	m.Supervisor().End(t, unix.SIGKILL)
	eventually(t, func(t *assert.CollectT) {
		conn, err := net.Dial("unixpacket", mount.SupervisorSocket())
		require.NoError(t, err, "the daemon is yet to notice")
		assert.NoError(t, conn.Close())
	})

	m.Unmount("--force")
	assert.Error(t, errorOf(holder.Read(make([]byte, 4096))))
	assert.NoFileExists(t, mount.ControlSocket())
	assert.NoFileExists(t, mount.SupervisorSocket())
}

// exhaustDescriptors makes files until the mount has no descriptor for another chunk.
func exhaustDescriptors(t *testing.T, m *mounttest.Mount) (made []string) {
	for i := range 200 {
		path := m.Path(strconv.Itoa(i))
		put(t, path, small)
		if err := os.Truncate(path, 2*MiB); err != nil {
			require.ErrorIs(t, err, unix.ENFILE)
			requireFile(t, path, small)
			assert.Contains(t, m.Log(), "ulimit -n")
			return made
		}
		made = append(made, path)
	}
	require.Fail(t, "the limit was never reached")
	return nil
}

func assertAllSurvive(t *testing.T, m *mounttest.Mount, paths []string) {
	require.NotEmpty(t, paths)
	crash(t, m)
	restart(t, m)
	want := make([]byte, 2*MiB)
	copy(want, small)
	for _, path := range paths {
		requireFile(t, path, want)
	}
}

func TestALowDescriptorLimitLosesNothing(t *testing.T) {
	mounttest.EachOf(t, mounttest.VMMKinds, func(t *testing.T, kind mounttest.Kind) {
		wrapper := filepath.Join(mounttest.TempDir(t), "gpufs")
		script := fmt.Sprintf("#!/bin/sh\nulimit -n 400 && exec '%s' \"$@\"\n", mounttest.Binary(t))
		require.NoError(t, os.WriteFile(wrapper, []byte(script), 0o755))
		t.Setenv("GPUFS_BIN", wrapper)
		m := kind.Mount(t)
		assertAllSurvive(t, m, exhaustDescriptors(t, m))
	})
}

func TestNoFileGetsAChunkThatTheSupervisorLacks(t *testing.T) {
	m := mounttest.HostVMM.Mount(t)
	supervisor := int(m.Supervisor())
	var usual unix.Rlimit
	require.NoError(t, errors.Join(
		unix.Prlimit(supervisor, unix.RLIMIT_NOFILE, nil, &usual),
		unix.Prlimit(supervisor, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 40, Max: usual.Max}, nil),
	))
	paths := exhaustDescriptors(t, m)
	require.NoError(t, unix.Prlimit(supervisor, unix.RLIMIT_NOFILE, &usual, nil))
	assertAllSurvive(t, m, paths)
}
