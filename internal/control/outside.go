package control

import (
	"context"
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"gpufs/internal/refusal"
)

// outsideFile is a client's file, to import from or export to. Its failures are the client's, so they
// are refusals and not faults.
type outsideFile struct {
	*os.File
	filesystem int64 // its magic number
	serving    context.Context
}

// unsuitable tells the client to copy through the mount instead.
func unsuitable(reason string) error { return refusal.New(unix.EXDEV, "%s", reason) }

// receiveOutside runs before the request holds anything, so a filesystem that does not answer
// delays this connection alone.
func (e *exchange) receiveOutside() (*outsideFile, error) {
	fd, err := receiveDescriptor(e.conn)
	if err != nil {
		return nil, err
	}
	filesystem, err := vet(fd, e.Dev)
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return &outsideFile{os.NewFile(uintptr(fd), "the outside file"), filesystem, e.serving}, nil
}

// receiveDescriptor returns a bare descriptor. os.NewFile might give it to Go's poller, in a call that
// waits for the file's filesystem and stops every goroutine meanwhile.
func receiveDescriptor(conn *net.UnixConn) (int, error) {
	const fdSize = 4
	rights := make([]byte, unix.CmsgSpace(fdSize))
	// Without its padding, the buffer has room for just one.
	_, size, _, _, err := conn.ReadMsgUnix(make([]byte, 1), rights[:unix.CmsgLen(fdSize)])
	if err != nil {
		return 0, unheard(err)
	}
	if controls, _ := unix.ParseSocketControlMessage(rights[:size]); len(controls) == 1 {
		if fds, _ := unix.ParseUnixRights(&controls[0]); len(fds) == 1 {
			return fds[0], nil
		}
	}
	return 0, invalid("the message after the request must carry the outside file")
}

// vet admits files whose reads and writes end by themselves, and returns the filesystem's type.
func vet(fd int, mount uint64) (int64, error) {
	var stat unix.Statx_t
	// With these flags the kernel answers from what it has, and makes no call on a mount.
	err := unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE, &stat)
	if err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || unix.Mkdev(stat.Dev_major, stat.Dev_minor) == mount {
		return 0, unsuitable("the outside file must be a regular file that is not on this mount")
	}
	var fs unix.Statfs_t
	err = unix.Fstatfs(fd, &fs)
	// Of the filesystems without blocks, such as /proc, only tmpfs holds plain data.
	if err != nil || fs.Type == unix.FUSE_SUPER_MAGIC || fs.Blocks == 0 && fs.Type != unix.TMPFS_MAGIC {
		return 0, unsuitable("the outside file is on a filesystem that could keep the daemon waiting")
	}
	return fs.Type, nil
}

func (o *outsideFile) ReadAt(bytes []byte, offset int64) (int, error) {
	return o.transfer(o.File.ReadAt, bytes, offset)
}

func (o *outsideFile) WriteAt(bytes []byte, offset int64) (int, error) {
	return o.transfer(o.File.WriteAt, bytes, offset)
}

// transfer gives way to a pause. The client then repeats the whole part.
func (o *outsideFile) transfer(move func([]byte, int64) (int, error), bytes []byte, offset int64) (int, error) {
	if o.serving.Err() != nil {
		return 0, errBusy
	}
	n, err := move(bytes, offset)
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return n, refusal.New(errno, "%w", err)
	} else if err != nil {
		return n, refusal.New(unix.EIO, "the outside file stops at byte %d: %w", offset+int64(n), err)
	}
	return n, nil
}
