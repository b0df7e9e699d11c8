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

func checkRange(offset, end, size int64) error {
	if offset < 0 || offset > end || end > size {
		return refusal.New(unix.EINVAL, "bytes %d to %d are not within the file, which has %d", offset, end, size)
	}
	return nil
}

// CopyFrom replaces the contents with those of another file, wherever that one lies.
func (f *File) CopyFrom(source *File) error { return f.copyFrom(source, 0, false) }

// Duplicate is CopyFrom, laid out so that attaching the copy with this alignment copies nothing more.
func (f *File) Duplicate(source *File, align *int64) error {
	return f.copyFrom(source, shiftToAlign(0, align), true)
}

func (f *File) copyFrom(source *File, skew int64, pinned bool) error {
	return leaseAll([]*File{f, source}, write, 0, func() error {
		if err := f.refuseIfAttached("replace"); err != nil || f == source {
			return err
		}
		source.queue.Drain()
		if err := source.failure(); err != nil {
			return err
		}
		size := source.layout.Size
		want := f.want(size)
		if size > 0 {
			want.Capacity, want.Pinned = size+skew, pinned
		}
		return f.relayout(edit{modified: true, source: &source.layout}, func(current layout.Layout) (layout.Layout, error) {
			next, err := f.backend().Plan(layout.Layout{Kind: current.Kind, Size: size}, want)
			for i := range next.Extents {
				next.Extents[i].Offset -= skew
			}
			return next, err
		})
	})
}
