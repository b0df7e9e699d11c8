package fs

import (
	"cmp"
	"sync"

	"bazil.org/fuse"
	"golang.org/x/sys/unix"

	"gpufs/internal/refusal"
	"gpufs/internal/tree"
)

// An attribute or a copy can change a file's size behind the kernel's back, and no notification lowers
// the size that the kernel has. What follows keeps open handles right until it next asks.

func (s *Server) sizeOf(id tree.ID) int64 {
	node, _ := s.volume.Tree.Inode(id) // the kernel has it, so it exists
	return node.Size
}

// raiseSize stores a grown file's last byte, a zero, which is the only way to tell the kernel a size.
func (k *Kernel) raiseSize(id tree.ID, size int64) {
	const store = 4
	k.notify(store, append(append32(append64(nil, uint64(id), uint64(size-1)), 1, 0), 0))
	k.dropRange(id, size-1, 1)
}

// Resized implements volume.Kernel.
func (k *Kernel) Resized(id tree.ID) {
	if file := k.opens.find(id); file != nil {
		file.resized.Store(true)
		file.refused.reset()
	}
}

// appendOffset corrects the kernel's idea of where a file ends.
func (s *Server) appendOffset(id tree.ID, file *openFile, offset int64) int64 {
	switch {
	case file.resized.Load():
		return s.sizeOf(id)
	case id <= s.Inherited: // an earlier daemon may have shrunk it
		return min(offset, s.sizeOf(id))
	}
	return offset
}

var errPastTheEnd = refusal.New(unix.EIO, "the read-ahead starts past the end of the file")

// readsAheadOfTheEnd reports whether a read had better fail, which the kernel ignores in read-ahead.
// It takes the size from whichever short reply comes first, and an empty one would put that too high.
func (s *Server) readsAheadOfTheEnd(r *fuse.ReadRequest, file *openFile) bool {
	id := idOf(r)
	return !isDirect(r) && (file.resized.Load() || id <= s.Inherited) && r.Offset > s.sizeOf(id) && file.refused.add(r)
}

// refusedReads spans the reads that were made to fail. The kernel asks again for a page that a caller needs.
type refusedReads struct {
	mu          sync.Mutex
	offset, end int64
}

// add reports whether a read is new.
func (span *refusedReads) add(r *fuse.ReadRequest) bool {
	span.mu.Lock()
	defer span.mu.Unlock()
	if r.Size <= unix.Getpagesize() && r.Offset >= span.offset && r.Offset < span.end {
		return false
	}
	span.offset, span.end = min(cmp.Or(span.offset, r.Offset), r.Offset), max(span.end, r.Offset+int64(r.Size))
	return true
}

func (span *refusedReads) reset() {
	span.mu.Lock()
	defer span.mu.Unlock()
	span.offset, span.end = 0, 0
}
