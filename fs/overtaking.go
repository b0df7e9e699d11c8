package fs

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// overtakingWrite is a direct write that is in the file, while the kernel may still have the pages from
// before it. A mapping can dirty one of those, whose writeback would then undo the write.
//
// The kernel sends a file's direct writes one at a time. begin, reread and patch are called under the
// file's lease, which orders them as the bytes are.
type overtakingWrite struct {
	mu    sync.Mutex
	parts []pagePart // one for each page that may be stale
}

type pagePart struct {
	offset int64
	data   []byte
}

func (p pagePart) within(offset int64, size int) bool {
	return p.offset >= offset && p.offset < offset+int64(size)
}

// begin borrows the data until end.
func (w *overtakingWrite) begin(offset int64, data []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for page := unix.Getpagesize(); len(data) > 0; {
		size := min(len(data), page-int(offset%int64(page)))
		w.parts = append(w.parts, pagePart{offset, data[:size]})
		offset, data = offset+int64(size), data[size:]
	}
}

// reread notes pages that the kernel has fetched again. What is stored in them came after the write.
func (w *overtakingWrite) reread(offset int64, size int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.parts = slices.DeleteFunc(w.parts, func(p pagePart) bool { return p.within(offset, size) })
}

// patch puts the write into stale pages that are being written back.
func (w *overtakingWrite) patch(offset int64, pages []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, part := range w.parts {
		if part.within(offset, len(pages)) {
			copy(pages[part.offset-offset:], part.data)
		}
	}
}

func (w *overtakingWrite) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.parts = nil
}
