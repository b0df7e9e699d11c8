package tests

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// operation is one step of the random test. It returns whatever it observed.
type operation struct {
	description string
	apply       func(w *world) ([]byte, error)
}

func observe(apply func(w *world) ([]byte, error), description ...any) operation {
	return operation{description: strings.TrimSpace(fmt.Sprintln(description...)), apply: apply}
}

func change(apply func(w *world) error, description ...any) operation {
	return observe(func(w *world) ([]byte, error) { return nil, apply(w) }, description...)
}

// Few names, so that handles meet on one file.
var (
	fileNames = []string{"a", "b", "d/a", "e/a"}
	dirNames  = []string{"d", "e"}
)

var openModes = []struct {
	name   string
	flags  int
	mapped bool
}{
	{"O_RDONLY", unix.O_RDONLY, false},
	{"O_WRONLY", unix.O_WRONLY, false},
	{"O_RDWR", unix.O_RDWR, false},
	{"O_RDWR|O_TRUNC", unix.O_RDWR | unix.O_TRUNC, false},
	{"O_RDWR|O_DIRECT", unix.O_RDWR | unix.O_DIRECT, false},
	{"O_WRONLY|O_APPEND", unix.O_WRONLY | unix.O_APPEND, false},
	{"O_RDWR|O_APPEND", unix.O_RDWR | unix.O_APPEND, false},
	{"O_RDWR and mmap", unix.O_RDWR, true},
}

var fallocateModes = []uint32{
	0,
	unix.FALLOC_FL_KEEP_SIZE,
	unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE,
	unix.FALLOC_FL_ZERO_RANGE,
	unix.FALLOC_FL_ZERO_RANGE | unix.FALLOC_FL_KEEP_SIZE,
}

// chooser makes up operations that suit the state of the reference.
type chooser struct {
	*rand.Rand
	reference  *world
	large      bool // whether files may pass 64 MiB
	lastOffset int
}

func pick[T any](c *chooser, choices ...T) T { return choices[c.IntN(len(choices))] }

func (c *chooser) file() string { return pick(c, "a", "a", pick(c, fileNames...)) }

func (c *chooser) length() int { return 1 + c.IntN(pick(c, 16, 600, 3*page, 300*KiB)) }

// offset is near the last one, so that reads meet writes, or else near a size at which the layout changes.
func (c *chooser) offset() int {
	near := pick(c, c.lastOffset, pick(c, 0, 256, 64*KiB, MiB, 2*MiB, 4*MiB))
	if c.large && c.IntN(40) == 0 {
		near = 64 * MiB
	}
	c.lastOffset = max(0, near+pick(c, -1, 0, 1)*pick(c, 1, c.length()))
	return c.lastOffset
}

func (c *chooser) operation() operation {
	slot := c.IntN(slots)
	switch h := c.reference.handles[slot]; {
	case c.IntN(6) == 0:
		return c.onNames()
	case h == nil:
		name, mode := c.file(), pick(c, openModes...)
		return change(func(w *world) error {
			return w.open(slot, name, mode.flags|unix.O_CREAT, mode.mapped)
		}, "open", slot, name, mode.name)
	case c.IntN(12) == 0:
		return closeSlot(slot)
	case h.mapping != nil && c.IntN(3) > 0:
		return c.onMapping(slot)
	default:
		return c.onHandle(slot)
	}
}

func closeSlot(slot int) operation {
	return change(func(w *world) error { return w.close(slot) }, "close", slot)
}

func readWhole(name string) operation {
	return observe(func(w *world) ([]byte, error) { return os.ReadFile(w.path(name)) }, "read all of", name)
}

func (c *chooser) onHandle(slot int) operation {
	offset, length, mode := c.offset(), c.length(), pick(c, fallocateModes...)
	data := noise(c.Int(), length)
	fd := func(w *world) int { return w.handles[slot].fd }

	read := observe(func(w *world) ([]byte, error) {
		buffer := make([]byte, length)
		n, err := unix.Pread(fd(w), buffer, int64(offset))
		return buffer[:max(n, 0)], err
	}, "pread", slot, "at", offset, "length", length)
	write := observe(func(w *world) ([]byte, error) {
		n, err := unix.Pwrite(fd(w), data, int64(offset))
		return fmt.Append(nil, n), err
	}, "pwrite", slot, "at", offset, "length", length)

	return pick(c, read, read, read, read, read, write, write, write, write,
		change(func(w *world) error { return unix.Ftruncate(fd(w), int64(offset)) }, "ftruncate", slot, offset),
		change(func(w *world) error { return unix.Fsync(fd(w)) }, "fsync", slot),
		change(func(w *world) error {
			return unix.Fallocate(fd(w), mode, int64(offset), int64(length))
		}, "fallocate", slot, "mode", mode, "at", offset, "length", length),
		observe(func(w *world) ([]byte, error) {
			var stat unix.Stat_t
			err := unix.Fstat(fd(w), &stat)
			return fmt.Append(nil, stat.Size, stat.Nlink), err
		}, "fstat", slot),
	)
}

func (c *chooser) onMapping(slot int) operation {
	offset, length := c.offset(), c.length()
	data := noise(c.Int(), length)
	load := observe(func(w *world) ([]byte, error) {
		memory, err := w.handles[slot].mappedRange(offset, length)
		return bytes.Clone(memory), err
	}, "load", slot, "at", offset, "length", length)
	store := change(func(w *world) error {
		memory, err := w.handles[slot].mappedRange(offset, length)
		copy(memory, data)
		return err
	}, "store", slot, "at", offset, "length", length)

	return pick(c, load, load, store, store, store,
		change(func(w *world) error { return unix.Msync(w.handles[slot].mapping, unix.MS_SYNC) }, "msync", slot))
}

func (c *chooser) onNames() operation {
	from, to, dir, otherDir, size := c.file(), pick(c, fileNames...), pick(c, dirNames...), pick(c, dirNames...), c.offset()
	return pick(c,
		readWhole(from),
		change(func(w *world) error { return unix.Truncate(w.path(from), int64(size)) }, "truncate", from, size),
		change(func(w *world) error { return unix.Link(w.path(from), w.path(to)) }, "link", from, to),
		change(func(w *world) error { return unix.Unlink(w.path(to)) }, "unlink", to),
		change(func(w *world) error { return unix.Rename(w.path(to), w.path(from)) }, "rename", to, from),
		change(func(w *world) error { return unix.Rename(w.path(dir), w.path(otherDir)) }, "rename", dir, otherDir),
		change(func(w *world) error { return unix.Mkdir(w.path(dir), 0o755) }, "mkdir", dir),
		change(func(w *world) error { return unix.Rmdir(w.path(dir)) }, "rmdir", dir),
		observe(describeNames, "stat every name"),
	)
}

func describeNames(w *world) (description []byte, _ error) {
	for _, name := range slices.Concat(dirNames, fileNames) {
		var stat unix.Stat_t
		err := unix.Lstat(w.path(name), &stat)
		if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			stat.Size = 0 // each filesystem has its own idea
		}
		description = fmt.Appendln(description, name, err, stat.Mode, stat.Nlink, stat.Size)
	}
	return description, nil
}
