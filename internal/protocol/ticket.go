package protocol

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"gpufs/internal/hint"
	"gpufs/internal/refusal"
)

const socketVariable = "GPUFS_SOCKET"

// errNotGpufs means that a path is on some other filesystem, or is a special file.
var errNotGpufs = refusal.New(unix.ENODEV, "not a file on a gpufs mount")

// Claim is a file that a request is about, and whether write permission is to be proved too.
type Claim struct {
	Path  string
	Write bool
}

// prove has the kernel check the claim, and returns the ticket that says so.
func (c Claim) prove() (secret, socket string, err error) {
	secret = rand.Text()
	if socket, err = socketFrom(c.Path, hint.TicketPrefix+secret); err == nil && c.Write {
		if err = unix.Setxattr(c.Path, hint.TicketPrefix+secret, []byte("1"), 0); err != nil {
			err = fmt.Errorf("cannot write %q: %w", c.Path, err)
		}
	}
	return secret, socket, err
}

// SocketOf returns the control socket of the mount that a file or directory is on.
func SocketOf(path string) (string, error) { return socketFrom(path, hint.SocketName) }

func socketFrom(path, attribute string) (string, error) {
	value := make([]byte, len(unix.RawSockaddrUnix{}.Path))
	size, err := unix.Getxattr(path, attribute, value)
	if errors.Is(err, unix.ENODATA) || errors.Is(err, unix.EOPNOTSUPP) {
		err = errNotGpufs
	}
	if err != nil {
		return "", fmt.Errorf("%q: %w", path, err)
	}
	return Override(string(value[:size])), nil
}

// Override returns where the environment says that a published socket really is.
func Override(published string) string {
	path := os.Getenv(socketVariable)
	if path == "" {
		return published
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return filepath.Join(path, filepath.Base(published))
	}
	return path
}
