package content

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"gpufs/internal/bytesize"
	"gpufs/internal/layout"
	"gpufs/internal/memory"
	"gpufs/internal/refusal"
)

// park moves some extents to the host. It needs the exclusive lock.
func (f *File) park(indexes []int) error {
	if len(indexes) == 0 {
		return nil
	}
	if err := f.refuseIfAttached("move"); err != nil {
		return err
	}
	return f.copyToHost(indexes, true, memory.Needed)
}

func (f *File) copyToHost(indexes []int, leaveDevice bool, urgency memory.Urgency) error {
	if err := f.remap(); err != nil {
		return err
	}
	var fresh []*memory.HostChunk
	err := f.relayout(edit{}, func(current layout.Layout) (next layout.Layout, err error) {
		uncopied := slices.DeleteFunc(slices.Clone(indexes), func(i int) bool { return current.Extents[i].Host != nil })
		next = current.Edit()
		fresh, err = f.store.ledger.HostChunks(urgency, next.Sizes(uncopied)...)
		for n, chunk := range fresh {
			next.Extents[uncopied[n]].Host = chunk
		}
		for _, i := range indexes {
			if leaveDevice {
				next.Extents[i].Device = nil
			}
		}
		return next, err
	})
	if err == nil && leaveDevice {
		for _, chunk := range fresh {
			chunk.PinLater()
		}
	}
	return err
}

// wake brings parked extents back. It claims about a chunk at a time, so that it can start while a
// spill is still making room, and the bus runs both ways.
func (f *File) wake(indexes []int) error {
	if len(indexes) == 0 {
		return nil
	}
	s := f.store
	f.relayouts.Store(true) // before the wait, or the reclaimers of the wake ahead would wait for this file
	defer f.relayouts.Store(false)
	s.waking.Lock()
	defer s.waking.Unlock()
	if err := s.MakeRoom(sum(f.layout.Sizes(indexes))); err != nil {
		return err
	}
	steps := f.supplied(f.layout, indexes, memory.MaxChunk, f.want(0))
	if err := f.relayout(edit{}, append(steps, withoutCopies(f.needsNoCopy))...); err != nil {
		return err
	}
	return f.remap()
}

func sum(sizes []int64) (total int64) {
	for _, size := range sizes {
		total += size
	}
	return total
}

// needsNoCopy is false for an extent with read-mostly advice, which keeps its host copy until the next
// write, so that parking it again moves nothing.
func (f *File) needsNoCopy(extent layout.Extent) bool {
	return f.layout.Kind == layout.UM || !f.policyOf(extent).ReadMostly
}

func withoutCopies(drop func(layout.Extent) bool) step {
	return func(current layout.Layout) (layout.Layout, error) {
		next := current.Edit()
		for i, extent := range next.Extents {
			if isCopied(extent) && drop(extent) {
				next.Extents[i].Host = nil
			}
		}
		return next, nil
	}
}

func (f *File) dropCopies(drop func(layout.Extent) bool) error {
	return f.relayout(edit{}, withoutCopies(drop))
}

// dropCopiesFor is the reclaimer of host memory.
func (s *Store) dropCopiesFor(shortfall int64) bool {
	wanted := s.ledger.AvailableOnHost() + shortfall
	deadline := time.Now().Add(patience)
	for _, f := range s.byRecency(func(f *File) bool { return f.copies }) {
		if s.ledger.AvailableOnHost() < wanted && f.lockBefore(deadline) {
			_ = f.dropCopies(isCopied) // the claim that follows reports what is still lacking
			f.mu.Unlock()
		}
	}
	return false
}

// MakeRoom checks that so many bytes can be claimed, and starts any spill that they need.
func (s *Store) MakeRoom(size int64) error {
	lack := func() (int64, error) {
		stats, err := s.ledger.Stats()
		return size - stats.Free, err
	}
	shortfall, err := lack()
	if err == nil && shortfall > 0 {
		s.Reap()
		s.trimAll()
		shortfall, err = lack()
	}
	if err != nil || shortfall <= 0 || s.Spill && s.startSpill(shortfall) {
		return err
	}
	return refusal.New(unix.ENOSPC, "no space: the GPU is %s short", bytesize.Format(shortfall))
}

// MakeRoomOnHost checks that so many bytes can be parked.
func (s *Store) MakeRoomOnHost(size int64) error {
	if shortfall := size - s.ledger.AvailableOnHost(); shortfall > 0 {
		s.Reap()
		s.dropCopiesFor(shortfall)
	}
	if shortfall := size - s.ledger.AvailableOnHost(); shortfall > 0 {
		return refusal.New(unix.ENOSPC, "no space: the mount's --host-size is %s short", bytesize.Format(shortfall))
	}
	return nil
}
