package content

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/hint"
	"gpufs/internal/layout"
	"gpufs/internal/refusal"
)

func needsUM(what string) error {
	return refusal.New(unix.EOPNOTSUPP, "a vmm file %s; convert it with: setfattr -n user.gpufs.backend -v um FILE", what)
}

// Honoured is the part of some advice that a kind of memory can follow.
func (s *Store) Honoured(kind layout.Kind, advice hint.Advice) (honoured hint.Advice) {
	for _, span := range advice {
		if span.Policy = s.backends[kind].Honoured(span.Policy); span.Policy != (device.Policy{}) {
			honoured = append(honoured, span)
		}
	}
	return honoured
}

// CheckAdvice refuses advice that a kind of memory cannot follow.
func (s *Store) CheckAdvice(kind layout.Kind, advice hint.Advice) error {
	if !slices.Equal(s.Honoured(kind, advice), advice) {
		return needsUM("can prefer only gpu or cpu, and is accessed only by gpu")
	}
	var places device.Places
	for _, span := range advice {
		places |= span.Policy.Preferred | span.Policy.AccessedBy
	}
	return s.um.Admit(places)
}

// policyOf joins the advice on every part of an extent.
func (f *File) policyOf(extent layout.Extent) (policy device.Policy) {
	for _, span := range f.advice {
		if span.Offset < extent.End() && extent.Offset < span.End {
			policy.ReadMostly = policy.ReadMostly || span.Policy.ReadMostly
			policy.Preferred |= span.Policy.Preferred
		}
	}
	return policy
}

func (f *File) prefers(extent layout.Extent, place device.Place) bool {
	return f.policyOf(extent).Preferred&device.PlacesOf(place) != 0
}

// Advise changes the file's advice by a value of the attribute, provided that save takes the result.
func (f *File) Advise(text string, save func(hint.Advice) error) error {
	if err := f.lease(exclusive); err != nil {
		return err
	}
	defer f.release(exclusive)
	advice, err := f.advice.With(text, f.store.gpu)
	if err != nil {
		return refusal.New(unix.EINVAL, "%w", err)
	}
	if err := f.store.CheckAdvice(f.layout.Kind, advice); err != nil {
		return err
	}
	if err := f.backend().Advise(f.layout, f.advice, advice); err != nil {
		return err
	}
	if err := save(advice); err != nil {
		return errors.Join(err, f.backend().Advise(f.layout, advice, f.advice))
	}
	if f.setAdvice(advice); f.copies {
		return f.dropCopies(f.needsNoCopy)
	}
	return nil
}

// Advice is what the driver says for a um file, and what was given for a vmm file.
func (f *File) Advice() (hint.Advice, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if f.layout.Kind == layout.UM && f.address != 0 {
		return f.store.um.Advice(f.layout, f.advice)
	}
	return f.advice, nil
}

// Convert copies the file to another kind of memory. It keeps the advice that this can follow.
func (f *File) Convert(kind layout.Kind) error {
	if err := f.lease(exclusive); err != nil {
		return err
	}
	defer f.release(exclusive)
	if kind == f.layout.Kind {
		return nil
	}
	if err := f.refuseIfAttached("convert"); err != nil {
		return err
	}
	want := layout.Want{Capacity: f.layout.Needed(), Advice: f.store.Honoured(kind, f.advice)}
	err := f.relayout(edit{}, func(current layout.Layout) (layout.Layout, error) {
		return f.store.backends[kind].Plan(layout.Layout{Kind: kind, Size: current.Size, Promised: current.Promised}, want)
	})
	if err == nil {
		f.setAdvice(want.Advice)
	}
	return err
}

// Prefetch returns when a range is at a place. For a vmm file that is parking or waking whole extents.
func (f *File) Prefetch(to device.Place, r hint.Range) error {
	if err := f.lease(exclusive); err != nil {
		return err
	}
	defer f.release(exclusive)
	switch {
	case f.layout.Kind == layout.UM:
		f.queue.Drain()
		return f.store.um.Prefetch(f.layout, r, to)
	case to == f.store.gpu:
		return f.wake(f.misplaced(to, r))
	case to == device.CPU:
		f.store.Reap()
		f.trim()
		defer f.store.ledger.Shed() // the user wants the memory for some other program
		return f.park(f.misplaced(to, r))
	}
	return needsUM("lives on the mount's GPU or on the host")
}

// misplaced returns the extents in a range that a prefetch would move.
func (f *File) misplaced(to device.Place, r hint.Range) []int {
	return f.layout.Select(func(e layout.Extent) bool {
		return r.Offset < e.End() && e.Offset < r.End && isParked(e) != (to == device.CPU)
	})
}

// PrefetchNeeds is the memory that a prefetch of the whole file would claim at its destination.
// It counts as a use, so that making room for several files spills none of them.
func (f *File) PrefetchNeeds(to device.Place) (size int64) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	f.lastUse.Store(now())
	for _, i := range f.misplaced(to, hint.All) {
		if extent := f.layout.Extents[i]; f.layout.Kind == layout.VMM && !isCopied(extent) {
			size += extent.Size
		}
	}
	return size
}

// Zero clears a range where it lies.
func (f *File) Zero(r hint.Range) error { return f.clear(r, func(hint.Range) error { return nil }) }

// Discard clears a range and leaves it on the GPU, without moving its old contents there.
func (f *File) Discard(r hint.Range) error { return f.clear(r, f.abandon) }

func (f *File) clear(r hint.Range, before func(hint.Range) error) error {
	if err := f.lease(write); err != nil {
		return err
	}
	defer f.release(write)
	if r.Offset >= f.layout.Size {
		return nil
	}
	if r.End >= f.layout.Size {
		r.End = f.layout.Capacity()
	}
	f.queue.Drain()
	if err := f.record(f.layout, State{Modified: true}); err != nil {
		return err
	}
	if err := before(r); err != nil {
		return err
	}
	// A second try, because a discarded range holds garbage until it is zeroed.
	if f.zero(r) == nil {
		return nil
	}
	err := f.zero(r)
	if err != nil && f.layout.Kind == layout.UM {
		f.changeExtras(func(e *extras) { e.lost = err })
	}
	return err
}

// abandon brings a range to the GPU without its contents.
func (f *File) abandon(r hint.Range) error {
	replaced := f.layout.Select(func(e layout.Extent) bool {
		return isParked(e) && r.Offset <= max(e.Offset, 0) && e.End() <= r.End
	})
	if f.layout.Kind == layout.UM {
		// Any other failure costs only time: zeroing migrates what was not discarded.
		if !errors.Is(f.store.um.Discard(f.layout, r), device.ErrUnsupported) || f.attachments > 0 {
			return nil
		}
		replaced = []int{0} // a new block starts on the GPU, and takes only the bytes around the range
	}
	if len(replaced) == 0 {
		return nil
	}
	err := f.relayout(edit{hole: r}, func(current layout.Layout) (layout.Layout, error) {
		return f.backend().Replace(current, replaced, f.want(0))
	}, withoutCopies(isCopied))
	if errors.Is(err, unix.ENOSPC) && f.layout.Kind == layout.UM {
		return nil
	}
	if err != nil {
		return err
	}
	return f.remap()
}
