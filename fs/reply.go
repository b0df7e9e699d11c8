package fs

import (
	"encoding/binary"
	"os"

	"bazil.org/fuse"
	"golang.org/x/sys/unix"

	"gpufs/internal/tree"
)

// These are the replies that bazil cannot give. Its own copy a read's data once more, drop the sticky
// bit and times outside 1970 to 2262, and number a listing's entries by position.

// cacheSeconds is for ever: names change only through the kernel, and it is told of all else.
const cacheSeconds = 1 << 28

// preferredIO is st_blksize, from which cp, cat and many libraries take their buffer size.
const preferredIO = maxRead

const headerSize = 16

var wire = binary.NativeEndian

func send(fd int, unique uint64, body []byte) error {
	var header [headerSize]byte
	wire.PutUint32(header[:], uint32(len(header)+len(body)))
	wire.PutUint64(header[8:], unique)
	_, err := unix.Writev(fd, [][]byte{header[:], body})
	return err
}

// answer wakes the caller, and leaves the request's data valid until recycle.
// It can fail only if the caller or the mount is gone.
func (k *Kernel) answer(h *fuse.Header, body []byte) { _ = send(k.fd, uint64(h.ID), body) }

// recycle gives bazil its buffer back. A ForgetRequest is the one whose Respond sends nothing.
func recycle(h *fuse.Header) { (&fuse.ForgetRequest{Header: *h}).Respond() }

func (k *Kernel) reply(h *fuse.Header, body []byte) {
	k.answer(h, body)
	recycle(h)
}

func append64(body []byte, values ...uint64) []byte {
	for _, value := range values {
		body = wire.AppendUint64(body, value)
	}
	return body
}

func append32(body []byte, values ...uint32) []byte {
	for _, value := range values {
		body = wire.AppendUint32(body, value)
	}
	return body
}

// appendAttr appends a fuse_attr.
func appendAttr(body []byte, a *tree.Attr) []byte {
	body = append64(body, uint64(a.ID), uint64(a.Size), uint64(a.Allocated+511)/512,
		uint64(a.Atime.Sec), uint64(a.Mtime.Sec), uint64(a.Ctime.Sec))
	return append32(body, a.Atime.Nsec, a.Mtime.Nsec, a.Ctime.Nsec, a.Mode, a.Links, a.UID, a.GID, a.Rdev, preferredIO, 0)
}

// attrOut is a fuse_attr_out.
func attrOut(a *tree.Attr) []byte {
	return appendAttr(append64(make([]byte, 0, 104), cacheSeconds, 0), a)
}

// entryOut is a fuse_entry_out. For inode 0 it says that there is no such name.
func entryOut(a *tree.Attr) []byte {
	return appendAttr(append64(make([]byte, 0, 144), uint64(a.ID), 0, cacheSeconds, cacheSeconds, 0), a)
}

// appendOpen appends a fuse_open_out.
func appendOpen(body []byte, h handle, flags fuse.OpenResponseFlags) []byte {
	return append32(append64(body, uint64(h)), uint32(flags), 0)
}

// appendEntry appends a fuse_dirent, with a cookie in place of the position.
func appendEntry(body []byte, entry tree.Entry) []byte {
	start := len(body)
	body = fuse.AppendDirent(body, fuse.Dirent{Inode: uint64(entry.ID), Type: fuse.DirentType(entry.Mode >> 12), Name: entry.Name})
	wire.PutUint64(body[start+8:], entry.Cookie)
	return body
}

var unixBits = map[os.FileMode]uint32{
	0: unix.S_IFREG, os.ModeIrregular: unix.S_IFREG, os.ModeDir: unix.S_IFDIR,
	os.ModeNamedPipe: unix.S_IFIFO, os.ModeSocket: unix.S_IFSOCK,
	os.ModeDevice: unix.S_IFBLK, os.ModeDevice | os.ModeCharDevice: unix.S_IFCHR,
}

// unixMode undoes bazil's translation.
func unixMode(mode os.FileMode) uint32 {
	bits := unixBits[mode.Type()] | uint32(mode.Perm())
	for i, special := range []os.FileMode{os.ModeSticky, os.ModeSetgid, os.ModeSetuid} {
		if mode&special != 0 {
			bits |= unix.S_ISVTX << i
		}
	}
	return bits
}
