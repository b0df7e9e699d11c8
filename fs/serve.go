package fs

import (
	"reflect"

	"bazil.org/fuse"
	"golang.org/x/sys/unix"

	"gpufs/internal/suballoc"
	"gpufs/internal/tree"
	"gpufs/internal/volume"
)

// Server answers the kernel's requests from a volume. Its handlers reply, or return an error.
type Server struct {
	*Kernel
	volume     *volume.Volume
	generation uint32
}

// NewServer joins the kernel to a volume.
func NewServer(kernel *Kernel, v *volume.Volume) *Server {
	return &Server{Kernel: kernel, volume: v, generation: v.Tree.Generation()}
}

// Serve starts to answer requests. It can be called again once the loop has been stopped.
func (s *Server) Serve() (*Loop, error) { return startLoop(s.Kernel, s.handle) }

func (s *Server) handle(request fuse.Request) {
	if err := s.dispatch(request); err != nil {
		request.RespondError(s.volume.Errno(operationOf(request), err))
	}
}

// operationOf names a request, and leaves out what users wrote in it.
func operationOf(request fuse.Request) string { return reflect.TypeOf(request).Elem().Name() }

// Refuse fails every request with EIO, so that callers do not hang while there is no daemon.
func (k *Kernel) Refuse() (*Loop, error) {
	return startLoop(k, func(request fuse.Request) {
		switch request.(type) {
		case *fuse.ForgetRequest, *fuse.BatchForgetRequest, *fuse.InterruptRequest:
			recycle(request.Hdr())
		default:
			request.RespondError(unix.EIO)
		}
	})
}

func (s *Server) dispatch(request fuse.Request) error {
	switch r := request.(type) {
	case *fuse.ReadRequest:
		if r.Dir {
			return s.readDir(r)
		}
		return s.read(r)
	case *fuse.WriteRequest:
		return s.write(r)
	case *fuse.OpenRequest:
		return s.open(r)
	case *fuse.FlushRequest:
		return s.flush(r)
	case *fuse.FsyncRequest:
		return s.fsync(r)
	case *fuse.ReleaseRequest:
		s.release(r)
	case *fuse.FAllocateRequest:
		return s.fallocate(r)

	case *fuse.LookupRequest:
		return s.lookup(r)
	case *fuse.CreateRequest:
		return s.create(r)
	case *fuse.MkdirRequest:
		return s.mknod(&r.Header, tree.Create{Name: r.Name, Mode: unixMode(r.Mode)})
	case *fuse.MknodRequest:
		return s.mknod(&r.Header, tree.Create{Name: r.Name, Mode: unixMode(r.Mode), Rdev: r.Rdev})
	case *fuse.SymlinkRequest:
		return s.mknod(&r.Header, tree.Create{Name: r.NewName, Mode: unix.S_IFLNK | 0o777, Data: r.Target})
	case *fuse.LinkRequest:
		return s.link(r)
	case *fuse.RemoveRequest:
		return s.done(&r.Header, s.volume.Unname(tree.Remove{Parent: idOf(r), Name: r.Name, Dir: r.Dir, Time: tree.Now()}))
	case *fuse.RenameRequest:
		return s.done(&r.Header, s.volume.Unname(tree.Rename{
			Parent: idOf(r), Name: r.OldName, NewParent: tree.ID(r.NewDir), NewName: r.NewName, Time: tree.Now(),
		}))
	case *fuse.ForgetRequest:
		r.Respond()
		s.forgotten(idOf(r))
	case *fuse.BatchForgetRequest:
		r.Respond()
		for _, item := range r.Forget {
			s.forgotten(tree.ID(item.NodeID))
		}

	case *fuse.GetattrRequest:
		return s.getattr(r)
	case *fuse.SetattrRequest:
		return s.setattr(r)
	case *fuse.ReadlinkRequest:
		return s.readlink(r)
	case *fuse.GetxattrRequest:
		return s.getxattr(r)
	case *fuse.ListxattrRequest:
		return s.listxattr(r)
	case *fuse.SetxattrRequest:
		return s.setxattr(r)
	case *fuse.RemovexattrRequest:
		return s.done(&r.Header, s.volume.SetXattr(idOf(r), r.Name, nil, 0, callerOf(r)))
	case *fuse.StatfsRequest:
		return s.statfs(r)

	default: // the kernel does not ask again, and does without: it keeps locks itself, for one
		request.RespondError(unix.ENOSYS)
	}
	return nil
}

func idOf(r fuse.Request) tree.ID { return tree.ID(r.Hdr().Node) }

func callerOf(r fuse.Request) volume.Caller {
	h := r.Hdr()
	return volume.Caller{UID: h.Uid, GID: h.Gid, PID: h.Pid}
}

// done ends a request whose reply is empty.
func (s *Server) done(h *fuse.Header, err error) error {
	if err == nil {
		s.reply(h, nil)
	}
	return err
}

func (s *Server) statfs(r *fuse.StatfsRequest) error {
	usage, err := s.volume.Usage()
	if err != nil {
		return err
	}
	const block = suballoc.Alignment
	files, maxFiles := s.volume.Tree.Files()
	free := uint64(usage.Free / block)
	r.Respond(&fuse.StatfsResponse{
		Blocks: uint64(usage.InFiles/block) + free, Bfree: free, Bavail: free, Bsize: block, Frsize: block,
		Files: uint64(maxFiles), Ffree: uint64(maxFiles - files), Namelen: tree.MaxName,
	})
	return nil
}
