package bench

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"gpufs/internal/bytesize"
)

// passLimit keeps a slow filesystem, or a small block size, from taking over the run.
const passLimit = 250 * time.Millisecond

// pass is a walk over a range of a file, a block at a time.
type pass struct {
	from, to, block int64
	limit           time.Duration // stops it early, unless zero
	readFlags       int           // O_RDONLY, unless set
}

// whole is an untimed pass over a file of this size.
func whole(size int64) pass { return pass{to: size, block: bytesize.MiB} }

// inspector is shown each block that a pass has read.
type inspector func(offset int64, data []byte) error

// unchecked is the inspector for timed passes.
func unchecked(int64, []byte) error { return nil }

// walk returns how many bytes it has visited.
func (p pass) walk(ctx context.Context, visit func(offset, length int64) error) (int64, error) {
	start, offset := time.Now(), p.from
	for offset < p.to && ctx.Err() == nil {
		length := min(p.block, p.to-offset)
		if err := visit(offset, length); err != nil {
			return 0, err
		}
		offset += length
		if p.limit > 0 && time.Since(start) > p.limit {
			break
		}
	}
	return offset - p.from, context.Cause(ctx)
}

// write makes a file of the payload.
func (p pass) write(ctx context.Context, path string) (written int64, err error) {
	err = withFile(path, newFile, func(f file) error {
		written, err = p.walk(ctx, func(offset, length int64) error { return f.writeAt(offset, payload(offset, length)) })
		return err
	})
	return written, err
}

func (p pass) read(ctx context.Context, path string, inspect inspector) (read int64, err error) {
	err = withFile(path, p.readFlags, func(f file) error {
		read, err = p.readFrom(ctx, f.readAt, inspect)
		return err
	})
	return read, err
}

func (p pass) readMapped(ctx context.Context, path string, inspect inspector) (read int64, err error) {
	err = withFile(path, unix.O_RDONLY, func(f file) error {
		mapped, err := unix.Mmap(f.fd, 0, int(p.to), unix.PROT_READ, unix.MAP_SHARED)
		if err != nil {
			return pathError("mmap", path, err)
		}
		read, err = p.readFrom(ctx, func(offset int64, data []byte) error {
			return guarded(func() error { copy(data, mapped[offset:]); return nil })
		}, inspect)
		return errors.Join(err, unix.Munmap(mapped))
	})
	return read, err
}

func (p pass) readFrom(ctx context.Context, readAt func(int64, []byte) error, inspect inspector) (int64, error) {
	buffer := make([]byte, p.block)
	return p.walk(ctx, func(offset, length int64) error {
		if err := readAt(offset, buffer[:length]); err != nil {
			return err
		}
		return inspect(offset, buffer[:length])
	})
}

// verify fails unless this range of the file holds the payload.
func (p pass) verify(ctx context.Context, path string) error {
	_, err := p.read(ctx, path, checkPayload)
	return err
}

// dataFile gives a directory's file of the payload, writing it on first use.
type dataFile func(dir string) (string, error)

func (s *suite) dataFiles(size int64) dataFile {
	pathIn := func(dir string) string { return filepath.Join(dir, "data") }
	write := perDir(func(dir string) error {
		s.atEnd(func() error { return os.RemoveAll(pathIn(dir)) })
		_, err := whole(size).write(s.ctx, pathIn(dir))
		return err
	})
	return func(dir string) (string, error) { return pathIn(dir), write(dir) }
}
