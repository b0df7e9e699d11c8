package control

import (
	"os"
	"runtime"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// window writes part of a tmpfs file through a mapping. Calls to write(2) would take turns on the
// inode's lock, while page faults run on many threads at once.
type window struct {
	file   *outsideFile
	start  int64
	memory []byte
}

var pageSize = int64(os.Getpagesize())

// wantsWindow weighs that a window costs each thread nearly twice as much as write(2).
func (o *outsideFile) wantsWindow() bool {
	const enoughThreads = 6
	return o.filesystem == unix.TMPFS_MAGIC && runtime.GOMAXPROCS(0) >= enoughThreads
}

func (o *outsideFile) mapWindow(offset, end int64) (*window, error) {
	start := offset - offset%pageSize
	memory, err := unix.Mmap(int(o.Fd()), start, int(end-start), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return &window{o, start, memory}, err
}

func (w *window) unmap() { _ = unix.Munmap(w.memory) }

func (w *window) WriteAt(bytes []byte, offset int64) (int, error) {
	return w.file.transfer(func(bytes []byte, offset int64) (int, error) {
		if w.store(bytes, offset-w.start) {
			return len(bytes), nil
		}
		return w.file.File.WriteAt(bytes, offset) // which extends the file, or says what is wrong
	}, bytes, offset)
}

// store fails if the filesystem is full, or the file too short. Its owner can make it so at any time.
func (w *window) store(bytes []byte, at int64) (stored bool) {
	pages := w.memory[at-at%pageSize : at+int64(len(bytes))]
	if unix.Madvise(pages, unix.MADV_POPULATE_WRITE) != nil {
		return false
	}
	// On each thread, or else one would have to take all the pages out at the end.
	defer func() { _ = unix.Madvise(pages, unix.MADV_DONTNEED) }()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { stored = recover() == nil }()
	copy(w.memory[at:], bytes)
	return true
}
