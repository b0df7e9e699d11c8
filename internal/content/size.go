package content

import (
	"golang.org/x/sys/unix"

	"gpufs/internal/bytesize"
	"gpufs/internal/hint"
	"gpufs/internal/layout"
	"gpufs/internal/memory"
	"gpufs/internal/refusal"
)

const exchange = memory.Exchange

// maxSize is half of the address space.
const maxSize = 64 * bytesize.TiB

// Truncate sets the size. Shrinking needs no free memory, and shrinking to nothing cures a lost file.
func (f *File) Truncate(size int64) error {
	if size == 0 {
		return f.empty()
	}
	if err := f.lease(write); err != nil {
		return err
	}
	defer f.release(write)
	if size >= f.layout.Size {
		return f.grow(size, f.layout.Promised)
	}
	return f.shrink(size)
}

func (f *File) empty() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.layout.Size == 0 && f.attachments > 0 {
		return f.record(f.layout, State{Modified: true})
	}
	before := f.extras
	if f.lost != nil {
		f.changeExtras(func(e *extras) { e.lost = nil })
	}
	if err := f.shrink(0); err != nil {
		f.extras = before
		return err
	}
	f.queue.Forgive()
	f.mapped, f.staleTail = true, false
	return nil
}

func (f *File) shrink(size int64) error {
	if err := f.refuseIfAttached("shrink"); err != nil {
		return err
	}
	err := f.relayout(edit{modified: true}, f.resized(size, 0, f.want(size)))
	if err == nil {
		f.trim()
	}
	return err
}

// Allocate claims memory up to an offset, and grows the file to there unless its size is to be kept.
func (f *File) Allocate(end int64, keepSize bool) error {
	if err := f.lease(write); err != nil {
		return err
	}
	defer f.release(write)
	if keepSize {
		return f.grow(f.layout.Size, max(f.layout.Promised, end))
	}
	return f.grow(max(f.layout.Size, end), f.layout.Promised)
}

// resized is the step to another size.
func (f *File) resized(size, promised int64, want layout.Want) step {
	return func(current layout.Layout) (layout.Layout, error) {
		next, err := f.backend().Plan(current, want)
		next.Size, next.Promised = size, promised
		return next, err
	}
}

// grow records a modification even if the size stays.
func (f *File) grow(size, promised int64) error {
	limits := f.store.ledger.Limits()
	needed := max(size, promised)
	if needed > maxSize {
		return refusal.New(unix.EFBIG, "no file can hold more than %s", bytesize.Format(maxSize))
	}
	if needed > max(limits.Size, f.layout.Capacity()) {
		return refusal.New(unix.ENOSPC, "no space: the whole mount holds %s", bytesize.Format(limits.Size))
	}
	if size > f.layout.Size {
		if err := f.clearTail(); err != nil {
			return err
		}
	}
	if needed <= f.layout.Capacity() && promised == f.layout.Promised {
		next := f.layout
		next.Size = size
		return f.commit(next, State{Modified: true})
	}

	want := f.want(max(needed, f.layout.Capacity()))
	if needed > f.layout.Capacity() && f.opens.Load() > 0 && f.growing.Swap(true) {
		roomy := f.want(max(needed, f.layout.Capacity()+f.roomAhead()))
		roomy.Urgency = memory.Optional
		if f.relayout(edit{modified: true, borrows: true}, f.resized(size, promised, roomy)) == nil {
			return nil
		}
	}
	return f.relayout(edit{modified: true}, f.resized(size, promised, want))
}

// roomAhead doubles a file, until a chunk is large enough that its cost no longer shows. The unused
// part is copied around when the file is closed, so it stays modest, and small beside what is free.
func (f *File) roomAhead() int64 {
	const cheapChunk = 64 << 20
	room := f.layout.Capacity()
	if f.layout.Packed() {
		return room
	}
	if f.layout.Kind == layout.VMM {
		room = min(room, max(cheapChunk, room/8), memory.MaxChunk)
	}
	available, _ := f.store.ledger.Available() // nothing, if the driver will not say
	return min(room, available/4)
}

// clearTail zeroes the bytes past the end, before they become part of the file or can be seen.
func (f *File) clearTail() error {
	if !f.staleTail && f.writers == 0 {
		return nil
	}
	err := f.zero(hint.Range{Offset: f.layout.Size, End: f.layout.Capacity()})
	f.staleTail = err != nil
	return err
}

// zero clears a range in host copies and overlapped extents too, which a later layout may bring to light.
func (f *File) zero(r hint.Range) error {
	f.queue.Drain()
	var moves []move
	add := func(span layout.Span) {
		if span = span.Cut(r.Offset, r.End); span.Size > 0 {
			moves = append(moves, move{to: span})
		}
	}
	for _, extent := range f.layout.Extents {
		if extent.Device != nil {
			add(extent.OnDevice())
		}
		if extent.Host != nil {
			add(extent.OnHost())
		}
	}
	return f.store.execute(moves)
}

// tidy gives back the slack of a file whose users have finished with it.
func (f *File) tidy() {
	if f.slack.Load() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.trim()
	}
}

// trim gives back slack if it can. If not, it is tried again when memory is short.
func (f *File) trim() {
	if f.noteSlack(); !f.slack.Load() || f.attachments > 0 || f.lost != nil || f.remap() != nil {
		return
	}
	want := f.want(f.layout.Needed())
	if want.Exact, want.Urgency = true, exchange; f.layout.Packed() {
		want.Urgency = memory.Overdraft // a new region stays, though the old block goes
	}
	if err := f.relayout(edit{borrows: true}, f.resized(f.layout.Size, f.layout.Promised, want)); err != nil {
		f.store.Log.WithError(err).Debug("a file keeps its slack")
	}
}
