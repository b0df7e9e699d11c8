// Package rundir says where a mount's sockets are. That follows from the mount table alone, so they
// can be found while the mount does not answer.
package rundir

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

// Variable names the environment variable that overrides the directory.
const Variable = "GPUFS_RUNTIME_DIR"

// Dir holds the sockets of a user's mounts. XDG_RUNTIME_DIR will not do: it goes at logout, and other
// users cannot enter it.
func Dir(uid int) string {
	switch dir := os.Getenv(Variable); {
	case dir != "":
		return dir
	case uid == 0:
		return "/run/gpufs"
	}
	return fmt.Sprintf("/tmp/gpufs-%d", uid)
}

// Control is the path of the socket that clients use, for the mount with this owner and device number.
func Control(uid, major, minor int) string {
	return filepath.Join(Dir(uid), fmt.Sprintf("%d-%d.sock", major, minor))
}

// Supervisor is the path of the socket that takes requests to restart.
func Supervisor(uid, major, minor int) string {
	return filepath.Join(Dir(uid), fmt.Sprintf("%d-%d.supervisor", major, minor))
}

// Listen makes a socket that anyone can connect to, in place of any that a dead mount left.
// Closing the listener leaves its path, for Remove.
func Listen(path string) (*net.UnixListener, error) {
	if err := makeDir(filepath.Dir(path)); err != nil {
		return nil, fmt.Errorf("%w; set %s to a directory of yours", err, Variable)
	}
	_ = os.Remove(path)
	listener, err := net.ListenUnix("unixpacket", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// Occupy listens on a socket, if it can, only to show callers who is there. It hangs up on each.
func Occupy(path string) (leave func()) {
	listener, err := Listen(path)
	if err != nil {
		return func() {}
	}
	go func() {
		defer listener.Close()
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	return func() {
		_ = listener.Close()
		Remove(path)
	}
}

// Remove removes a socket that nobody listens on any more. One that answers belongs to a later mount,
// which the kernel has given the same device number.
func Remove(path string) {
	conn, err := net.Dial("unixpacket", path)
	if err == nil {
		_ = conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path)
	}
}

func makeDir(dir string) error {
	if !filepath.IsAbs(dir) {
		return fmt.Errorf("%q is not an absolute path", dir)
	}
	if err := os.Mkdir(dir, 0o755); err == nil {
		return os.Chmod(dir, 0o755) // whatever the umask
	} else if !errors.Is(err, os.ErrExist) {
		return err
	}
	info, err := os.Lstat(dir)
	if err == nil && (!info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() || info.Mode()&0o022 != 0) {
		err = fmt.Errorf("%s is not a directory that only you can write", dir)
	}
	return err
}

// Peer returns who is at the other end of a connection.
func Peer(conn *net.UnixConn) (peer *syscall.Ucred, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	errControl := raw.Control(func(fd uintptr) {
		peer, err = syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	})
	return peer, errors.Join(errControl, err)
}
