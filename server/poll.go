package server

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"gpufs/internal/tree"
)

// refusePolling has the kernel ask once whether the mount supports poll, after which it never asks again.
// Otherwise os.Open would ask, from a system call that keeps the garbage collector waiting, and with it
// the goroutines that must answer.
func (s *Server) refusePolling() error {
	const name = ".gpufs-poll"
	if _, err := s.volume.Create(tree.Create{Parent: tree.Root, Name: name, Mode: unix.S_IFREG | 0o400, UID: uint32(os.Geteuid())}); err != nil {
		return err
	}
	err := poll(filepath.Join(s.dir, name))
	if errors.Is(err, unix.EACCES) { // the root's mode keeps this process from all files
		err = nil
	}
	if err = errors.Join(err, s.volume.Unname(tree.Remove{Parent: tree.Root, Name: name, Time: tree.Now()})); err != nil {
		return fmt.Errorf("cannot turn polling off: %w", err)
	}
	s.kernel.DropName(tree.Root, name)
	s.kernel.DropAttributes(tree.Root)
	return nil
}

func poll(path string) error {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	_, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return err
}
