package tests

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/tests/mounttest"
)

// hold starts a process that keeps the mount busy, and returns its pid and a function that ends it.
func hold(t *testing.T, m *mounttest.Mount, script string) (pid int, release func()) {
	cmd := mounttest.Command(t, "bash", "-ec", script+"; echo ready; read -r || true", "bash", m.Dir)
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	require.NoError(t, errorOf(fmt.Fscanln(stdout, new(string))))
	return cmd.Process.Pid, func() {
		assert.NoError(t, stdin.Close())
		assert.NoError(t, cmd.Wait())
	}
}

func TestUnmountNamesTheHolders(t *testing.T) {
	m := mounttest.HostVMM.Mount(t)
	put(t, m.Path("f"), []byte("data"))
	var pids []int
	for _, script := range []string{`exec 3<"$1/f"`, `exec 3>"$1/gone"; rm "$1/gone"`, `cd "$1"`} {
		pid, release := hold(t, m, script)
		defer release()
		pids = append(pids, pid)
	}

	refusal := mounttest.Refusal(t, m.Gpufs("unmount", m.Dir))
	for _, pid := range pids {
		assert.Regexp(t, fmt.Sprintf(`\b%d\b`, pid), refusal)
	}
	assert.Contains(t, refusal, "bash")
	assert.Contains(t, refusal, "--force")
	requireFile(t, m.Path("f"), []byte("data"))
}

func TestUnmountByForce(t *testing.T) {
	m := mounttest.HostVMM.Mount(t)
	_, release := hold(t, m, `exec 3>"$1/f"`)
	defer release()
	mounttest.Output(t, m.Gpufs("unmount", "--force", m.Dir))
	assert.False(t, m.Mounted())
}

func TestUnmountClearsADeadMount(t *testing.T) {
	m := mounttest.HostVMM.Mount(t)
	m.Signal(unix.SIGSTOP) // so that none of them reacts to the death of another
	m.Signal(unix.SIGKILL)
	m.AwaitExit()
	eventually(t, func(t *assert.CollectT) { assert.ErrorIs(t, errorOf(os.ReadDir(m.Dir)), unix.ENOTCONN) })

	assert.Contains(t, mounttest.Refusal(t, m.MountCommand("--device", "host")), "gpufs unmount")
	m.Unmount()
}

func TestUnmountRefusesOtherPaths(t *testing.T) {
	m := mounttest.HostVMM.Mount(t)
	mkdir(t, m.Path("dir"))
	plain := mounttest.TempDir(t)
	for _, path := range []string{plain, plain + "/missing", m.Path("dir")} {
		assert.Contains(t, mounttest.Refusal(t, m.Gpufs("unmount", path)), path)
	}
	assert.True(t, m.Mounted())
}

func TestUnmountLeavesOtherFilesystems(t *testing.T) {
	mounttest.NeedRoot(t)
	m := mounttest.New(t)
	require.NoError(t, unix.Mount("tmpfs", m.Dir, "tmpfs", 0, ""))
	defer func() { assert.NoError(t, unix.Unmount(m.Dir, 0)) }()
	assert.Contains(t, mounttest.Refusal(t, m.Gpufs("unmount", m.Dir)), m.Dir)
}

// The harness checks that the mount and its processes are gone.
func TestSystemToolsUnmount(t *testing.T) {
	for _, script := range []string{`umount "$1"`, `fusermount3 -u "$1"`} {
		t.Run(script, func(t *testing.T) {
			m := mounttest.HostVMM.Mount(t)
			sh(t, script, m.Dir)
			assert.False(t, m.Mounted())
		})
	}
}
