package content

import (
	"io"

	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/layout"
	"gpufs/internal/refusal"
	"gpufs/internal/staging"
)

// Import fills a range from the same offsets of a source, on many threads.
// The file is locked meanwhile, so large ranges should come in parts.
func (f *File) Import(source io.ReaderAt, offset, end int64) error {
	return f.bulk(write, offset, end, f.store.pool.Upload, source.ReadAt)
}

// Export is the reverse of Import.
func (f *File) Export(target io.WriterAt, offset, end int64) error {
	return f.bulk(0, offset, end, f.store.pool.Download, target.WriteAt)
}

func (f *File) bulk(u use, offset, end int64, stage func(device.Ptr, int64, staging.Piece) error, transfer func([]byte, int64) (int, error)) error {
	if err := f.lease(u); err != nil {
		return err
	}
	defer f.release(u)
	f.queue.Drain()
	if err := checkRange(offset, end, f.layout.Size); err != nil {
		return err
	}
	moved := &f.store.BytesRead
	if u == write {
		moved = &f.store.BytesWritten
		if err := f.record(f.layout, State{Modified: true}); err != nil {
			return err
		}
	}
	for span := range f.layout.Spans(offset, end) {
		piece := func(bytes []byte, inSpan int64) error {
			if n, err := transfer(bytes, span.Offset+inSpan); n < len(bytes) {
				return err
			}
			return nil
		}
		var err error
		if span.Host != nil {
			err = piece(span.Bytes(), 0)
		} else {
			err = stage(span.Device, span.Size, piece)
		}
		if err != nil {
			return err
		}
		moved.Add(span.Size)
	}
	return f.failure()
}

// CopyFrom fills a range from the same offsets of another file, on the device.
func (f *File) CopyFrom(source *File, offset, end int64) error {
	return leaseOnDevice([]*File{f, source}, true, func(ranges []Range) error {
		if err := checkRange(offset, end, min(ranges[0].Size, ranges[1].Size)); err != nil || f == source || offset == end {
			return err
		}
		return f.store.copyOnDevice(ranges[0].At.Add(offset), ranges[1].At.Add(offset), end-offset)
	})
}

func checkRange(offset, end, size int64) error {
	if offset < 0 || offset > end || end > size {
		return refusal.New(unix.EINVAL, "bytes %d to %d are not within the file, which has %d", offset, end, size)
	}
	return nil
}

// Duplicate makes a new file, which nobody else knows yet, a copy of another. It is laid out so that
// attaching it with the same alignment copies nothing more.
func (f *File) Duplicate(source *File, align *int64) error {
	return leaseOnDevice([]*File{f, source}, true, func(ranges []Range) error {
		from := ranges[1]
		if from.Size == 0 {
			return nil
		}
		skew := shiftToAlign(0, align)
		return f.relayout(edit{}, func(current layout.Layout) (layout.Layout, error) {
			next, err := f.backend().Plan(current, layout.Want{Capacity: from.Size + skew, Pinned: true})
			for i := range next.Extents {
				next.Extents[i].Offset -= skew
			}
			next.Size = from.Size
			return next, err
		}, func(next layout.Layout) (layout.Layout, error) {
			return next, f.store.copyOnDevice(next.Address(), from.At, from.Size)
		})
	})
}

func (s *Store) copyOnDevice(to, from device.Ptr, size int64) error {
	return s.run(func(stream device.Stream) error { return stream.Copy(to, from, size) })
}
