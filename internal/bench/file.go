package bench

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// file is a bare descriptor. An os.File would add system calls of its own to the timed work, and
// registering it with epoll is one more request to a FUSE daemon.
type file struct {
	fd   int
	path string
}

// newFile is the flags with which a shell's > makes a file.
const newFile = unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC

// withFile opens a file, uses it and closes it.
func withFile(path string, flags int, use func(file) error) error {
	fd, err := uninterrupted(func() (int, error) { return unix.Open(path, flags|unix.O_CLOEXEC, 0o644) })
	if err != nil {
		return pathError("open", path, err)
	}
	return errors.Join(use(file{fd, path}), pathError("close", path, unix.Close(fd)))
}

func (f file) readAt(offset int64, data []byte) error {
	return pathError("read", f.path, f.transfer(unix.Pread, offset, data))
}

func (f file) writeAt(offset int64, data []byte) error {
	return pathError("write", f.path, f.transfer(unix.Pwrite, offset, data))
}

func (f file) transfer(call func(int, []byte, int64) (int, error), offset int64, data []byte) error {
	for len(data) > 0 {
		n, err := uninterrupted(func() (int, error) { return call(f.fd, data, offset) })
		if err != nil {
			return err
		}
		if n == 0 {
			return io.ErrUnexpectedEOF
		}
		offset, data = offset+int64(n), data[n:]
	}
	return nil
}

func (f file) truncate(size int64) error {
	return pathError("truncate", f.path, unix.Ftruncate(f.fd, size))
}

func (f file) sync() error { return pathError("fsync", f.path, unix.Fsync(f.fd)) }

func unlink(path string) error { return pathError("unlink", path, unix.Unlink(path)) }

// evict drops a written file from the page cache, so that the next read reaches the filesystem.
func evict(path string) error {
	return withFile(path, unix.O_RDONLY, func(f file) error {
		return errors.Join(f.sync(), pathError("fadvise", path, unix.Fadvise(f.fd, 0, 0, unix.FADV_DONTNEED)))
	})
}

// uninterrupted repeats a call that one of the Go runtime's signals has cut short.
func uninterrupted(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &os.PathError{Op: op, Path: path, Err: err}
}
