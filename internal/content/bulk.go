package content

import (
	"io"

	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/layout"
	"gpufs/internal/memory"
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
		return f.become(source.layout, skew, pinned)
	})
}

// become gives the file new memory, with the bytes of another layout. Claiming a chunk takes about as
// long as copying it, so the two overlap.
func (f *File) become(source layout.Layout, skew int64, pinned bool) error {
	f.relayouts.Store(true) // already, because the plan may claim
	defer f.relayouts.Store(false)
	want := f.want(source.Size)
	if source.Size > 0 {
		want.Capacity, want.Pinned = source.Size+skew, pinned
	}
	// A copy that may not fit claims all or nothing, so that it never holds in vain what others need.
	available, _ := f.store.ledger.Available() // nothing, if the driver will not say
	want.Deferred = want.Capacity <= available
	next, err := f.backend().Plan(layout.Layout{Kind: f.layout.Kind, Size: source.Size}, want)
	if err != nil {
		return err
	}
	for i := range next.Extents {
		next.Extents[i].Offset -= skew
	}
	planned := func(layout.Layout) (layout.Layout, error) { return next, nil }
	deferred := next.Select(func(e layout.Extent) bool { return e.Device == nil })
	batches := f.supplied(next, deferred, min(next.Allocated()/8, 2*memory.MaxChunk), want)
	return f.relayout(edit{modified: true, source: &source}, append([]step{planned}, batches...)...)
}
