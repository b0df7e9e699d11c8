package load

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// privateMode passes any usual umask.
const privateMode = 0o600

func withFile(path string, flags int, use func(*os.File) error) error {
	opened, err := os.OpenFile(path, flags, privateMode)
	if err != nil {
		return err
	}
	return errors.Join(use(opened), opened.Close())
}

func writeAt(path string, flags, offset int, data []byte) error {
	return withFile(path, flags, func(opened *os.File) error {
		_, err := opened.WriteAt(data, int64(offset))
		return err
	})
}

func (w *worker) create(name string, _ *file) error {
	data := w.bytes(w.upTo(w.MaxSize))
	w.record[name] = &file{data, attributes{mode: privateMode}}
	return writeAt(w.path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0, data)
}

func (w *worker) read(name string, f *file) error {
	data, err := os.ReadFile(w.path(name))
	if err != nil {
		return err
	}
	return same(f.data, data)
}

func (w *worker) append(name string, f *file) error {
	end, data := len(f.data), w.tail(f)
	f.write(end, data)
	return writeAt(w.path(name), os.O_WRONLY, end, data)
}

// overwrite may start past the end, and so leave a hole.
func (w *worker) overwrite(name string, f *file) error {
	offset, data := w.patch(max(len(f.data), w.upTo(w.MaxSize)))
	if len(data) > 0 {
		f.write(offset, data)
	}
	return writeAt(w.path(name), pick(w, []int{os.O_WRONLY, os.O_RDWR}), offset, data)
}

func (w *worker) truncate(name string, f *file) error {
	f.data = resized(f.data, w.upTo(w.MaxSize))
	return os.Truncate(w.path(name), int64(len(f.data)))
}

func (w *worker) writeMapped(name string, f *file) error {
	if len(f.data) == 0 {
		return nil
	}
	offset, data := w.patch(len(f.data))
	f.write(offset, data)
	return withFile(w.path(name), os.O_RDWR, func(opened *os.File) error {
		mapped, err := unix.Mmap(int(opened.Fd()), 0, len(f.data), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		if err != nil {
			return err
		}
		return errors.Join(copyMapped(mapped[offset:], data), unix.Msync(mapped, unix.MS_SYNC), unix.Munmap(mapped))
	})
}

// copyMapped turns the SIGBUS of a page that cannot be read into EIO.
func copyMapped(to, from []byte) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%v: %w", fault, unix.EIO)
		}
	}()
	copy(to, from)
	return nil
}

// writeBesideReader expects a reader that has filled the page cache to see a write that bypasses it.
func (w *worker) writeBesideReader(name string, f *file) error {
	old := f.data
	offset, data := w.patch(len(old))
	f.write(offset, data)
	return withFile(w.path(name), os.O_RDONLY, func(reader *os.File) error {
		expect := func(want []byte) error {
			got := make([]byte, len(want))
			size, err := reader.ReadAt(got, 0)
			if err != nil && !errors.Is(err, io.EOF) {
				return err
			}
			return same(want, got[:size])
		}
		if err := expect(old); err != nil {
			return err
		}
		if err := writeAt(w.path(name), os.O_WRONLY, offset, data); err != nil {
			return err
		}
		return expect(f.data)
	})
}
