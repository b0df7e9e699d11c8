package content

import (
	"errors"
	"fmt"
	"slices"

	"gpufs/device"
	"gpufs/internal/layout"
	"gpufs/internal/memory"
)

// Layout returns the file's layout, without counting as a use.
func (f *File) Layout() layout.Layout {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.layout
}

// Compact is what a removal leads to after a while.
func (s *Store) Compact() { s.compactFor(0) }

// Audit checks every file's invariants, and the ledger's books against the files. Nobody may be using
// the store.
func (s *Store) Audit() error {
	s.compacting.Lock()
	defer s.compacting.Unlock()
	s.spills.running.Wait()
	var sum memory.Stats
	owned := map[any]bool{}
	for _, f := range s.all() {
		if err := f.audit(); err != nil {
			return fmt.Errorf("file %d, %+v: %w", f.id, f.Layout(), err)
		}
		for _, extent := range f.Layout().Extents {
			if owned[extent.Device] || owned[extent.Host] {
				return fmt.Errorf("file %d has memory that is in another extent", f.id)
			}
			if extent.Device != nil {
				owned[extent.Device], sum.InFiles = true, sum.InFiles+extent.Size
			}
			if extent.Host != nil {
				owned[extent.Host], sum.Parked = true, sum.Parked+extent.Size
			}
			if _, ok := extent.Device.(*memory.Managed); ok {
				sum.Managed += extent.Size
			}
		}
	}
	books, err := s.ledger.Stats()
	if books.InFiles != sum.InFiles || books.Parked != sum.Parked || books.Managed != sum.Managed || s.spills.pending != 0 {
		return fmt.Errorf("the books say %+v and %d to spill, and the files hold %+v", books, s.spills.pending, sum)
	}
	return err
}

func (f *File) audit() error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	l := f.layout
	f.store.mu.RLock()
	_, listed := f.store.slack[f]
	f.store.mu.RUnlock()
	switch {
	case f.lost == nil && l.Capacity() < l.Needed():
		return errors.New("it has too little memory")
	case l.Skew() < 0:
		return errors.New("it starts before its memory")
	case f.mapped && f.address != l.Address(), !f.mapped && f.address != 0:
		return errors.New("its address is out of date")
	case f.copies != slices.ContainsFunc(l.Extents, isCopied):
		return errors.New("its note of copies is out of date")
	case f.slack.Load() != listed:
		return errors.New("its slack is not listed")
	case f.writers > 0 && f.copies:
		return errors.New("it has a copy that a writer would leave stale")
	case f.attachments > 0 && f.lost == nil && (l.Packed() || slices.ContainsFunc(l.Extents, isParked)):
		return errors.New("it is attached, and has no device memory of its own")
	}
	var home int64
	for i, extent := range l.Extents {
		chunk, isChunk := extent.Chunk()
		switch {
		case extent.Device == nil && extent.Host == nil:
			return fmt.Errorf("extent %d has no memory", i)
		case i > 0 && extent.Offset > l.Extents[i-1].End():
			return fmt.Errorf("there is a gap before extent %d", i)
		case extent.Host != nil && extent.Host.Size() != extent.Size, isChunk && chunk.Size() != extent.Size:
			return fmt.Errorf("extent %d differs in size from its memory", i)
		case isChunk && f.mapped && chunk.Address() != l.Base+device.Ptr(home):
			return fmt.Errorf("extent %d is not at its address", i)
		}
		home += extent.Size
	}
	return nil
}
