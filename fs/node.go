package fs

import (
	"errors"
	"strings"
	"time"

	"bazil.org/fuse"
	"golang.org/x/sys/unix"

	"gpufs/internal/refusal"
	"gpufs/internal/tree"
)

func (s *Server) lookup(r *fuse.LookupRequest) error {
	attr, err := s.volume.Tree.Lookup(idOf(r), r.Name)
	if errors.Is(err, tree.ErrNotFound) {
		err = nil // the zero inode lets the kernel remember that
	}
	return s.replyEntry(&r.Header, attr, err)
}

func (s *Server) replyEntry(h *fuse.Header, attr tree.Attr, err error) error {
	if err == nil {
		s.reply(h, entryOut(&attr))
	}
	return err
}

func (s *Server) make(h *fuse.Header, record tree.Create) (tree.Attr, error) {
	record.Parent, record.UID, record.GID = tree.ID(h.Node), h.Uid, h.Gid
	return s.volume.Create(record)
}

func (s *Server) mknod(h *fuse.Header, record tree.Create) error {
	attr, err := s.make(h, record)
	return s.replyEntry(h, attr, err)
}

func (s *Server) link(r *fuse.LinkRequest) error {
	attr, err := s.volume.Tree.Apply(tree.Link{Parent: idOf(r), Name: r.NewName, Inode: tree.ID(r.OldNode), Time: tree.Now()})
	return s.replyEntry(&r.Header, attr, err)
}

func (s *Server) readDir(r *fuse.ReadRequest) error {
	var body []byte
	err := s.volume.Tree.List(idOf(r), uint64(r.Offset), func(entry tree.Entry) bool {
		longer := appendEntry(body, entry)
		if len(longer) > r.Size {
			return false
		}
		body = longer
		return true
	})
	if err == nil {
		s.reply(&r.Header, body)
	}
	return err
}

func (s *Server) readlink(r *fuse.ReadlinkRequest) error {
	node, err := s.volume.Tree.Inode(idOf(r))
	if err == nil {
		r.Respond(node.Data)
	}
	return err
}

func (s *Server) getattr(r fuse.Request) error {
	node, err := s.volume.Tree.Inode(idOf(r))
	if err == nil {
		s.reply(r.Hdr(), attrOut(&node.Attr))
	}
	return err
}

func (s *Server) setattr(r *fuse.SetattrRequest) error {
	if r.Valid.Size() {
		file, err := s.volume.File(idOf(r))
		if err == nil {
			err = file.Truncate(int64(r.Size))
		}
		if err != nil {
			return err
		}
	}
	record := tree.SetAttr{Inode: idOf(r), DropSetID: r.Valid.SetattrKillSUIDGID(), Time: tree.Now()}
	if r.Valid.Mode() {
		record.Permissions = new(unixMode(r.Mode))
	}
	if r.Valid.Uid() {
		record.UID = &r.Uid
	}
	if r.Valid.Gid() {
		record.GID = &r.Gid
	}
	if r.Valid.Atime() {
		record.Atime = timeOrNow(r.Atime, r.Valid.AtimeNow(), record.Time)
	}
	if r.Valid.Mtime() {
		record.Mtime = timeOrNow(r.Mtime, r.Valid.MtimeNow(), record.Time)
	}
	attr, err := s.volume.Tree.Apply(record)
	if err == nil {
		s.reply(&r.Header, attrOut(&attr))
	}
	return err
}

// timeOrNow does not take the kernel's word for now: its coarse clock could precede an earlier write.
func timeOrNow(given time.Time, isNow bool, now tree.Time) *tree.Time {
	if isNow {
		return &now
	}
	return new(tree.TimeOf(given))
}

var errTooLong = refusal.New(unix.ERANGE, "the buffer is too small for the attribute")

func (s *Server) getxattr(r *fuse.GetxattrRequest) error {
	value, err := s.volume.GetXattr(idOf(r), r.Name, callerOf(r))
	return s.replyXattr(&r.Header, r.Size, value, err)
}

// setxattr may change the size. The kernel would not ask for it before an append, a splice or a page fault.
func (s *Server) setxattr(r *fuse.SetxattrRequest) error {
	id := idOf(r)
	before := s.sizeOf(id)
	err := s.volume.SetXattr(id, r.Name, new(string(r.Xattr)), r.Flags, callerOf(r))
	if size := s.sizeOf(id); size > before {
		s.raiseSize(id, size)
	} else if size < before {
		s.Resized(id)
	}
	return s.done(&r.Header, err)
}

func (s *Server) listxattr(r *fuse.ListxattrRequest) error {
	names, err := s.volume.ListXattrs(idOf(r))
	return s.replyXattr(&r.Header, r.Size, strings.Join(append(names, ""), "\x00"), err)
}

// replyXattr gives only the length to a caller who has no buffer.
func (s *Server) replyXattr(h *fuse.Header, buffer uint32, value string, err error) error {
	switch {
	case err != nil:
		return err
	case buffer == 0:
		s.reply(h, append32(nil, uint32(len(value)), 0))
	case len(value) > int(buffer):
		return errTooLong
	default:
		s.reply(h, []byte(value))
	}
	return nil
}
