package fs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"bazil.org/fuse"
	"golang.org/x/sys/unix"
)

// gpufs answers INIT itself, because bazil's answer cannot ask for the two things that make reads fast:
// requests of more than 128 KiB, and mmap of handles that bypass the page cache.

// protocol is the newest that bazil reads, and the oldest that leaves set-id bits to the daemon.
var protocol = fuse.Protocol{Major: 7, Minor: 33}

const (
	maxRead  = 1 << 20
	maxWrite = 128 << 10 // the size of bazil's request buffers

	initExt           = 1 << 30
	directIOAllowMmap = 1 << (36 - 32)

	wanted = uint32(fuse.InitAsyncRead|fuse.InitBigWrites|fuse.InitParallelDirOps|fuse.InitMaxPages|
		fuse.InitCacheSymlinks|fuse.InitHandleKillPrivV2) | initExt
)

type initRequest struct {
	_                                         [8]byte
	Unique                                    uint64
	_                                         [24]byte
	Major, Minor, MaxReadahead, Flags, Flags2 uint32
}

type initReply struct {
	Major, Minor, MaxReadahead, Flags  uint32
	MaxBackground, CongestionThreshold uint16
	MaxWrite, TimeGranularity          uint32
	MaxPages, _                        uint16
	Flags2                             uint32
	_                                  [7]uint32
}

func handshake(fd int) (mapsDirect bool, err error) {
	buffer := make([]byte, 2*maxWrite)
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Read(fd, buffer)
	}
	var request initRequest
	if err := errors.Join(err, binary.Read(bytes.NewReader(buffer), binary.NativeEndian, &request)); err != nil {
		return false, fmt.Errorf("cannot read the kernel's FUSE greeting: %w", err)
	}
	if kernel := (fuse.Protocol{Major: request.Major, Minor: request.Minor}); kernel.LT(protocol) {
		return false, fmt.Errorf("this kernel speaks FUSE %v; gpufs needs %v, which came with Linux 5.11", kernel, protocol)
	}
	reply := initReply{
		Major: protocol.Major, Minor: protocol.Minor, MaxReadahead: request.MaxReadahead,
		Flags: request.Flags & wanted, Flags2: request.Flags2 & directIOAllowMmap,
		MaxBackground: 64, CongestionThreshold: 64,
		MaxWrite: maxWrite, MaxPages: uint16(maxRead / unix.Getpagesize()), TimeGranularity: 1,
	}
	body, err := binary.Append(nil, binary.NativeEndian, reply)
	return reply.Flags2 != 0, errors.Join(err, send(fd, request.Unique, body))
}
