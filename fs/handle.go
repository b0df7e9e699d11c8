package fs

import (
	"sync"
	"sync/atomic"

	"bazil.org/fuse"
	"golang.org/x/sys/unix"

	"gpufs/internal/content"
	"gpufs/internal/refusal"
	"gpufs/internal/tree"
)

// handle is all that is known of one open, so that it outlives the daemon: the generation that opened
// it, and whether it can write.
type handle uint64

func (h handle) generation() uint32 { return uint32(h >> 1) }
func (h handle) writable() bool     { return h&1 != 0 }

// openFile is a file that has handles.
type openFile struct {
	*content.File
	handles int // of this generation; guarded by openFiles.mu
	// readers are those of them that can bring pages into the cache; guarded by closing.
	readers int
	// fills counts the times that pages may have entered the cache, and swept is its value when all last left.
	fills, swept atomic.Uint64
	// overtaking is the direct write whose range is being dropped from that cache.
	overtaking overtakingWrite
	// resized is set once the kernel may be wrong about the size, and so misplace an append.
	resized atomic.Bool
	refused refusedReads
	// closing is held while the last reader's close drops those pages, and keeps a new open from adding any.
	closing sync.Mutex
}

// cached reports whether the kernel may have pages of the file, which direct I/O must then keep right.
func (f *openFile) cached() bool { return f.fills.Load() != f.swept.Load() }

// openFiles keeps a file that is older than the daemon until the kernel forgets it, since any number of
// handles may be open on it.
type openFiles struct {
	mu   sync.RWMutex
	byID map[tree.ID]*openFile
}

func (o *openFiles) find(id tree.ID) *openFile {
	o.mu.RLock()
	defer o.mu.RUnlock()
	return o.byID[id]
}

// opened returns the file behind a request. One that an earlier daemon opened is taken up on first use.
func (s *Server) opened(id tree.ID) (*openFile, error) {
	if file := s.opens.find(id); file != nil {
		return file, nil
	}
	return s.addHandles(id, 0)
}

func (s *Server) addHandles(id tree.ID, count int) (*openFile, error) {
	contents, err := s.volume.File(id)
	if err != nil {
		return nil, err
	}
	s.opens.mu.Lock()
	defer s.opens.mu.Unlock()
	file := s.opens.byID[id]
	if file == nil {
		file = &openFile{File: contents}
		if id <= s.Inherited {
			file.fills.Add(1)
		}
		s.opens.byID[id] = file
	}
	file.handles += count
	return file, nil
}

// noFlush is FOPEN_NOFLUSH, which saves a reader's close its round trip.
const noFlush fuse.OpenResponseFlags = 1 << 5

// replyOpen appends the new handle to the start of a reply. The kernel drops the file's cached pages
// at every open, so each sees what the GPU has written.
func (s *Server) replyOpen(h *fuse.Header, body []byte, attr *tree.Attr, flags fuse.OpenFlags) error {
	file, err := s.addHandles(attr.ID, 1)
	if err != nil {
		return err
	}
	file.closing.Lock()
	defer file.closing.Unlock()
	file.Open()
	opened, response := handle(s.generation)<<1|1, fuse.OpenDirectIO
	if !s.bypassesCache(flags, attr.Size) {
		response = 0
		file.fills.Add(1)
	}
	if !flags.IsWriteOnly() {
		file.readers++
	}
	if flags.IsReadOnly() {
		opened, response = opened&^1, response|noFlush
	}
	s.reply(h, appendOpen(body, opened, response))
	return nil
}

func (s *Server) open(r *fuse.OpenRequest) error {
	if r.Dir {
		r.Respond(&fuse.OpenResponse{})
		return nil
	}
	node, err := s.volume.Tree.Inode(idOf(r))
	if err != nil {
		return err
	}
	return s.replyOpen(&r.Header, nil, &node.Attr, r.Flags)
}

func (s *Server) create(r *fuse.CreateRequest) error {
	attr, err := s.make(&r.Header, tree.Create{Name: r.Name, Mode: unixMode(r.Mode)})
	if err != nil {
		return err
	}
	return s.replyOpen(&r.Header, entryOut(&attr), &attr, r.Flags)
}

// release drops the file's pages with its last reader, so that its data lives on the GPU only, and
// writers need not keep a cache right that nobody uses.
func (s *Server) release(r *fuse.ReleaseRequest) {
	if r.Respond(); r.Dir {
		return
	}
	id, closed := idOf(r), 0
	file, err := s.opened(id)
	if err != nil {
		return // removed and freed already
	}
	if handle(r.Handle).generation() == s.generation {
		file.Close()
		closed = 1
	}
	file.closing.Lock()
	defer file.closing.Unlock()
	if !r.Flags.IsWriteOnly() {
		file.readers -= closed
	}
	switch unused := s.opens.leave(file, closed) == 0; {
	case id <= s.Inherited: // it may have readers that were never counted
		if unused && file.cached() {
			go s.sweep(id, file, true)
		}
	case file.readers == 0 && file.cached():
		s.sweep(id, file, !unused)
	}
	if id > s.Inherited || !s.DropAttributes(id) {
		s.opens.forgetUnused(id)
	}
}

// sweep drops all of a file's pages.
func (s *Server) sweep(id tree.ID, file *openFile, mayHaveHandles bool) {
	fills := file.fills.Load()
	s.evict(id, mayHaveHandles)
	// On an older kernel, a handle that was never counted can add pages by writing.
	if s.MapsDirect || id > s.Inherited {
		file.swept.Store(fills)
	}
}

// forgotten is called when the kernel has let go of an inode.
func (s *Server) forgotten(id tree.ID) {
	if id <= s.Inherited {
		s.opens.forgetUnused(id)
	}
	s.volume.Forgotten(id)
}

func (o *openFiles) leave(file *openFile, handles int) (left int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	file.handles -= handles
	return file.handles
}

func (o *openFiles) forgetUnused(id tree.ID) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if file := o.byID[id]; file != nil && file.handles == 0 {
		delete(o.byID, id)
	}
}

var errInterrupted = refusal.New(unix.EIO, "the daemon died before all writes through this handle had reached the device")

// written returns the file behind a handle, unless writes through the handle may have been lost.
func (s *Server) written(id tree.ID, h handle) (*openFile, error) {
	if h.writable() && h.generation() != s.generation {
		if node, _ := s.volume.Tree.Inode(id); node.LostIn >= h.generation() {
			return nil, errInterrupted
		}
	}
	return s.opened(id)
}
