// Package fdpass sends and receives messages that carry descriptors, on Unix sockets.
package fdpass

import (
	"errors"
	"io"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// MaxFiles is the most that the kernel lets one message carry.
const MaxFiles = 253

var (
	// ErrTooLong means that a message did not fit the buffer.
	ErrTooLong = errors.New("the message is too long")
	// ErrFilesLost means that a message had more descriptors than the receiver wanted or could open.
	ErrFilesLost = errors.New("descriptors were lost in transit; the limit on open files (ulimit -n) may be too low")
)

// Pair returns two connected sockets that keep messages apart: one for this process, one for a child.
func Pair() (*net.UnixConn, *os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	theirs := os.NewFile(uintptr(pair[1]), "socket")
	ours, err := Adopt(os.NewFile(uintptr(pair[0]), "socket"))
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return ours, theirs, nil
}

// Adopt turns an inherited socket into a connection, and closes the file.
func Adopt(file *os.File) (*net.UnixConn, error) {
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(errors.New("not a Unix socket"), conn.Close())
	}
	return unixConn, nil
}

// Send sends one message, which must not be empty. Unlike File.Fd, it leaves the files' modes alone.
func Send(conn *net.UnixConn, message []byte, files ...*os.File) error {
	defer runtime.KeepAlive(files)
	fds := make([]int, len(files))
	for i, file := range files {
		raw, err := file.SyscallConn()
		if err == nil {
			err = raw.Control(func(fd uintptr) { fds[i] = int(fd) })
		}
		if err != nil {
			return err
		}
	}
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	_, _, err := conn.WriteMsgUnix(message, rights, nil)
	return err
}

// Receive reads one message into a buffer, with about maxFiles descriptors at most.
// It returns io.EOF once the peer is gone. After any error no descriptor is left open,
// though ErrFilesLost comes with the message.
func Receive(conn *net.UnixConn, buffer []byte, maxFiles int) (message []byte, files []*os.File, err error) {
	rights := make([]byte, unix.CmsgSpace(4*maxFiles))
	size, rightsSize, flags, _, err := conn.ReadMsgUnix(buffer, rights)
	if err != nil {
		return nil, nil, err
	}
	controls, _ := unix.ParseSocketControlMessage(rights[:rightsSize]) // the kernel wrote them
	for _, control := range controls {
		fds, _ := unix.ParseUnixRights(&control)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "received"))
		}
	}
	switch {
	case flags&unix.MSG_TRUNC != 0:
		err = ErrTooLong
	case flags&unix.MSG_CTRUNC != 0:
		message, err = buffer[:size], ErrFilesLost
	case size == 0:
		err = io.EOF
	default:
		return buffer[:size], files, nil
	}
	Close(files)
	return message, nil, err
}

// Close closes received files.
func Close(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// MakeRoom grows this process's table of descriptors once, ahead of need. Otherwise each doubling
// stalls the thread that opens one for ten milliseconds or more, while the kernel waits for the others.
func MakeRoom() {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return
	}
	if fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, int(min(limit.Cur, 1<<16)-1)); err == nil {
		_ = unix.Close(fd)
	}
}
