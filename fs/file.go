package fs

import (
	"bazil.org/fuse"
	"golang.org/x/sys/unix"

	"gpufs/internal/hint"
)

// isDirect is false for a read that fills the page cache, and so names no caller's locks.
func isDirect(r *fuse.ReadRequest) bool { return r.Flags&fuse.ReadLockOwner != 0 }

func (s *Server) read(r *fuse.ReadRequest) error {
	file, err := s.opened(idOf(r))
	if err != nil {
		return err
	}
	if !isDirect(r) {
		file.fills.Add(1)
	} else if !s.MapsDirect && file.cached() {
		s.dropRange(idOf(r), r.Offset, r.Size) // an older kernel does not write mapped pages back first
	}
	if s.readsAheadOfTheEnd(r, file) {
		return errPastTheEnd
	}
	return file.Read(r.Offset, r.Size, func(data []byte) {
		if !isDirect(r) {
			file.overtaking.reread(r.Offset, r.Size)
		}
		s.reply(&r.Header, data)
	})
}

func (s *Server) write(r *fuse.WriteRequest) error {
	id, h := idOf(r), handle(r.Handle)
	writeback, direct := r.Flags&fuse.WriteCache != 0, r.Flags&fuse.WriteLockOwner != 0
	if writeback {
		h = 0 // the kernel picks any handle for these
	}
	file, err := s.written(id, h)
	if err == nil && r.Flags&fuse.WriteKillSUIDGID != 0 {
		err = s.volume.DropSetID(id)
	}
	if err != nil {
		return err
	}
	if r.FileFlags&unix.O_APPEND != 0 && !writeback {
		r.Offset = s.appendOffset(id, file, r.Offset)
	}
	staleCache := func() bool { return direct && file.cached() }
	if !s.MapsDirect && staleCache() {
		s.dropRange(id, r.Offset, len(r.Data)) // an older kernel does not write mapped pages back first
	}

	// munmap waits for writeback, but sends no flush after it.
	durable := writeback || r.FileFlags&unix.O_DSYNC != 0
	body, overtook := append32(nil, uint32(len(r.Data)), 0), false
	err = file.Write(r.Offset, r.Data, func() {
		switch overtook = staleCache(); {
		case writeback:
			file.overtaking.patch(r.Offset, r.Data)
		case overtook:
			file.overtaking.begin(r.Offset, r.Data)
		case !durable:
			s.answer(&r.Header, body)
		}
	})
	if overtook {
		s.dropRange(id, r.Offset, len(r.Data))
		file.overtaking.end()
		if s.MapsDirect && id <= s.Inherited && file.swept.Load() == 0 {
			s.sweep(id, file, true) // it probably has no readers, and then later writes are quick
		}
	}
	if err == nil && durable {
		err = file.Sync()
	}
	if err != nil {
		return err
	}
	if durable || overtook {
		s.answer(&r.Header, body)
	}
	recycle(&r.Header)
	return nil
}

func (s *Server) flush(r *fuse.FlushRequest) error {
	if !handle(r.Handle).writable() {
		return s.done(&r.Header, nil)
	}
	file, err := s.written(idOf(r), handle(r.Handle))
	if err == nil {
		err = file.Flush()
	}
	return s.done(&r.Header, err)
}

func (s *Server) fsync(r *fuse.FsyncRequest) error {
	if r.Dir {
		return s.done(&r.Header, nil)
	}
	file, err := s.written(idOf(r), handle(r.Handle))
	if err == nil {
		err = file.Sync()
	}
	return s.done(&r.Header, err)
}

// fallocate punches a hole by zeroing it, since files are not sparse. The kernel admits no other modes.
func (s *Server) fallocate(r *fuse.FAllocateRequest) error {
	file, err := s.written(idOf(r), handle(r.Handle))
	span := hint.Range{Offset: int64(r.Offset), End: int64(r.Offset + r.Length)}
	if err == nil && r.Mode&unix.FALLOC_FL_PUNCH_HOLE == 0 {
		err = file.Allocate(span.End, r.Mode&unix.FALLOC_FL_KEEP_SIZE != 0)
	}
	if err == nil && r.Mode&(unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_ZERO_RANGE) != 0 {
		err = file.Zero(span)
	}
	if err == nil && r.Uid != 0 { // the request does not say whether the caller has CAP_FSETID
		err = s.volume.DropSetID(idOf(r))
	}
	return s.done(&r.Header, err)
}
