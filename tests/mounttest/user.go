package mounttest

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// User is somebody other than root. Acting as one skips the test unless root runs it.
type User struct{ UID, GID int }

var (
	// Nobody has an account on every system, which fusermount3 needs.
	Nobody = User{UID: 65534, GID: 65534}
	// Stranger shares no group with Nobody.
	Stranger = User{UID: 54321, GID: 54321}
)

// NeedRoot skips the test unless root runs it.
func NeedRoot(t testing.TB) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as another user")
	}
}

// Do makes system calls as the user, and returns the function's error.
func (u User) Do(t testing.TB, calls func() error) error {
	t.Helper()
	NeedRoot(t)
	became, result := make(chan error), make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		err := u.takeOverThread()
		became <- err
		if err == nil {
			result <- calls()
		}
	}()
	require.NoError(t, <-became)
	return <-result
}

// takeOverThread uses bare system calls, because the wrappers would change every thread.
func (u User) takeOverThread() error {
	for _, call := range []struct{ number, id int }{
		{unix.SYS_SETGROUPS, 0},
		{unix.SYS_SETGID, u.GID},
		{unix.SYS_SETUID, u.UID},
	} {
		if _, _, errno := unix.RawSyscall(uintptr(call.number), uintptr(call.id), 0, 0); errno != 0 {
			return errno
		}
	}
	return nil
}

// Runs makes a command run as the user. For gpufs itself, see Mount.GpufsAs.
func (u User) Runs(t testing.TB, cmd *exec.Cmd) *exec.Cmd {
	NeedRoot(t)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(u.UID), Gid: uint32(u.GID)}}
	cmd.Env = append(cmd.Environ(), "HOME=/nonexistent", "XDG_RUNTIME_DIR=")
	return cmd
}

// GpufsAs prepares a gpufs subcommand that the user runs.
func (m *Mount) GpufsAs(u User, args ...string) *exec.Cmd {
	m.publishBinary()
	return u.Runs(m.t, m.Gpufs(args...))
}

// NewAs is like New, but the user owns the mount point and runs every gpufs command.
// To be able to mount, the test must be inside WithPublicFUSE.
func NewAs(t testing.TB, u User) *Mount {
	NeedRoot(t)
	m := New(t)
	m.user = &u
	m.publishBinary()
	require.NoError(t, os.Chown(m.home, u.UID, u.GID))
	require.NoError(t, os.Chown(m.Dir, u.UID, u.GID))
	return m
}

// publishBinary moves to a copy of the program that other users can reach.
func (m *Mount) publishBinary() {
	if public := filepath.Join(m.home, "gpufs"); m.binary != public {
		Output(m.t, Command(m.t, "install", "-m", "0755", m.binary, public))
		m.binary = public
	}
}

// WithPublicFUSE runs the body of a top-level test where any user can open /dev/fuse, as udev arranges
// on most systems. The test runs again in a mount namespace of its own, so the real node is untouched.
func WithPublicFUSE(t *testing.T, body func()) {
	NeedRoot(t)
	if !fusermountIsSetuid(t) {
		t.Skip("an ordinary user cannot mount unless fusermount3 is set-uid")
	}
	const inside = "MOUNTTEST_IN_NAMESPACE"
	if os.Getenv(inside) == "" {
		self, err := os.Executable()
		require.NoError(t, err)
		cmd := Command(t, self, "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), inside+"=1", "GPUFS_BIN="+Binary(t))
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
		require.Contains(t, Output(t, cmd), "--- PASS: "+t.Name()+" ")
		return
	}

	var fuse unix.Stat_t
	require.NoError(t, unix.Stat("/dev/fuse", &fuse))
	dir := TempDir(t)
	node := filepath.Join(dir, "fuse")
	require.NoError(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "")) // the temporary directory may be nodev
	require.NoError(t, unix.Mknod(node, unix.S_IFCHR, int(fuse.Rdev)))
	require.NoError(t, os.Chmod(node, 0o666))
	require.NoError(t, unix.Mount(node, "/dev/fuse", "", unix.MS_BIND, ""))
	require.NoError(t, unix.Unmount(dir, 0))
	body()
}

func fusermountIsSetuid(t testing.TB) bool {
	path, err := exec.LookPath("fusermount3")
	require.NoError(t, err)
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Mode()&os.ModeSetuid != 0
}
