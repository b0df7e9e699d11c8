package content

import (
	"cmp"

	"golang.org/x/sync/errgroup"

	"gpufs/internal/hint"
	"gpufs/internal/layout"
)

// step plans the next layout, and claims its memory.
type step func(layout.Layout) (layout.Layout, error)

// edit says what a relayout does to the bytes. The zero edit keeps them all.
type edit struct {
	modified bool
	borrows  bool           // claims slack, or memory in exchange for some that it frees
	hole     hint.Range     // new memory holds zeros here
	head     []byte         // the first bytes of a file that had no memory, which fit in one extent
	source   *layout.Layout // whose bytes new memory gets, if not the file's own
}

// relayout is the one way that a layout changes. It needs the exclusive lock. Each step claims memory,
// which is filled and waited for. Then the result is committed, and only then is the old memory freed.
// After an error the file is as it was. No step may drop what an earlier one claimed.
func (f *File) relayout(e edit, steps ...step) error {
	f.relayouts.Store(true)
	defer f.relayouts.Store(false)
	f.settle()
	if e.borrows {
		defer f.store.ledger.Borrow()()
	}

	old := f.layout
	next, err := f.store.prepare(old, e, steps)
	if err == nil {
		err = f.commit(next, State{Layout: next.Save(f.lost), Modified: e.modified})
	}
	if err != nil {
		next.FreeExcept(old, f.store.ledger)
		return err
	}
	old.FreeExcept(next, f.store.ledger)
	// The change is made. If a chunk cannot be put in its place now, the next lease tries again.
	if f.mapped {
		_ = f.remap()
	}
	f.derive()
	return nil
}

// prepare fills the memory of each step while the next step claims its own. Even after an error, it
// returns all that was claimed, with no work queued on it.
func (s *Store) prepare(next layout.Layout, e edit, steps []step) (layout.Layout, error) {
	var filling errgroup.Group
	for i, step := range steps {
		current := next
		planned, err := step(current)
		if err == nil {
			next = planned
		}
		if err = cmp.Or(filling.Wait(), err); err != nil {
			return next, err
		}
		if i == len(steps)-1 {
			return next, s.fill(planned, current, e)
		}
		filling.Go(func() error { return s.fill(planned, current, e) })
	}
	return next, nil
}

// supplied returns the steps that give some extents of a layout device memory, a batch of bytes each.
func (f *File) supplied(l layout.Layout, indexes []int, batchSize int64, want layout.Want) (steps []step) {
	for len(indexes) > 0 {
		count := 0
		for size := int64(0); count < len(indexes) && size < batchSize; count++ {
			size += l.Extents[indexes[count]].Size
		}
		batch := indexes[:count]
		indexes = indexes[count:]
		steps = append(steps, func(current layout.Layout) (layout.Layout, error) {
			return f.backend().Replace(current, batch, want)
		})
	}
	return steps
}

// commit makes a layout the file's own. Outside relayout, it may differ in its size alone.
func (f *File) commit(next layout.Layout, state State) error {
	if err := f.record(next, state); err != nil {
		return err
	}
	f.staleTail = f.staleTail || next.Size < f.layout.Size
	f.layout = next
	return nil
}

func (f *File) record(l layout.Layout, state State) error {
	state.Size, state.Allocated, state.Unsynced = l.Size, l.Allocated(), f.unsynced.Load()
	return f.store.Record(f.id, state)
}

// remap puts the chunks at their addresses. These follow from the layout, and are no part of its record.
func (f *File) remap() (err error) {
	f.layout, err = f.backend().Map(f.layout)
	f.mapped = err == nil
	f.derive()
	return err
}
