package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"gpufs/internal/bytesize"
)

const (
	usualBlock = 128 * bytesize.KiB
	readers    = 4
	// A pass is over in a tenth of a second, so one hiccup of the machine can spoil several.
	streamPasses = 7
)

// blocks has an odd size too, which straddles pages and every buffer's boundary.
var blocks = []struct {
	name string
	size int64
}{{"4KiB", pageSize}, {"128KiB", usualBlock}, {"1MiB", bytesize.MiB}, {"100,003B", 100_003}}

// stream is the sequential rows on one mount.
type stream struct {
	*suite
	on     *mount
	size   int64
	dataIn dataFile
}

func streamGroup(s *suite) error {
	m, err := s.mount()
	if err != nil {
		return err
	}
	rows := newStream(s, m)
	rows.writes()
	err = rows.copyIn()
	rows.reads()
	rows.readWriteReads()
	return err
}

func newStream(s *suite, m *mount) stream {
	size := fit(pick(s, 256*bytesize.MiB, 8*bytesize.MiB), s.dirs(m)...)
	return stream{s, m, size, s.dataFiles(size)}
}

func (s stream) row(work string, measure func(dir string) samples) {
	s.compare(s.on, work+", "+bytesize.Format(s.size), gigabytesPerSecond, func(dir string) figure {
		return measure(dir).median()
	})
}

func (s stream) pass(block int64) pass { return pass{to: s.size, block: block, limit: passLimit} }

func (s stream) writes() {
	for _, block := range blocks {
		s.writeRow("write in blocks of "+block.name, s.pass(block.size).write)
	}
}

// copyIn copies from a memfd, which is a tmpfs file that needs neither /dev/shm nor removing.
func (s stream) copyIn() error {
	inherited, err := unix.MemfdCreate("source", 0)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	source := fmt.Sprint("/proc/self/fd/", inherited)
	if _, err = whole(s.size).write(s.ctx, source); err == nil {
		s.writeRow("cp in from tmpfs", func(ctx context.Context, path string) (int64, error) {
			return s.size, command(ctx, "cp", source, path)
		})
	}
	return errors.Join(err, unix.Close(inherited))
}

// writer makes a file of the payload in one way, and returns how many bytes it got through.
type writer func(ctx context.Context, path string) (int64, error)

func (s stream) writeRow(work string, write writer) {
	s.row(work, func(dir string) samples { return s.newFiles(dir, write) })
}

// newFiles times the making of a new file, and reads the last one back.
func (s stream) newFiles(dir string, write writer) samples {
	path := filepath.Join(dir, "new")
	return s.sample(streamPasses, func(i int) (float64, error) {
		var written int64
		speed, err := rate(func() (_ int64, err error) {
			written, err = write(s.ctx, path)
			return written, err
		})
		if err == nil && i == streamPasses-1 {
			err = whole(written).verify(s.ctx, path)
		}
		return speed, errors.Join(err, os.RemoveAll(path))
	})
}

// reader reads a file in one way, and returns how many bytes it got through.
type reader func(ctx context.Context, path string, inspect inspector) (int64, error)

func (s stream) readRow(work string, read reader) {
	s.row(work, func(dir string) samples { return s.coldReads(dir, read) })
}

func (s stream) reads() {
	for _, block := range blocks {
		s.readRow("read in blocks of "+block.name, s.pass(block.size).read)
	}
	s.readRow(fmt.Sprintf("read by %d readers at once", readers), s.readInParallel)
	s.readRow("read through mmap", s.pass(usualBlock).readMapped)
	s.readRow("cat out", func(ctx context.Context, path string, _ inspector) (int64, error) {
		return s.size, command(ctx, "cat", path)
	})
}

// readWriteReads bypass the page cache on gpufs, and use it on the others.
func (s stream) readWriteReads() {
	for _, block := range blocks {
		work := s.pass(block.size)
		work.readFlags = unix.O_RDWR
		s.readRow("read a read-write handle in blocks of "+block.name, work.read)
	}
}

// coldReads checks the data on one untimed pass, and then times the others.
func (s stream) coldReads(dir string, read reader) samples {
	path, err := s.dataIn(dir)
	if err != nil {
		return samples{err: err}
	}
	cold := func(inspect inspector) (float64, error) {
		if err := evict(path); err != nil {
			return 0, err
		}
		return rate(func() (int64, error) { return read(s.ctx, path, inspect) })
	}
	if _, err := cold(checkPayload); err != nil {
		return samples{err: err}
	}
	return s.sample(streamPasses, func(int) (float64, error) { return cold(unchecked) })
}

// readInParallel gives each reader its own handle and its own part of the file.
func (s stream) readInParallel(ctx context.Context, path string, inspect inspector) (int64, error) {
	var total atomic.Int64
	err := s.inParallel(readers, readers, func(i int) error {
		part := s.pass(bytesize.MiB)
		part.from, part.to = s.size/readers*int64(i), s.size/readers*int64(i+1)
		read, err := part.read(ctx, path, inspect)
		total.Add(read)
		return err
	})
	return total.Load(), err
}
