package vmmbackend

import (
	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/layout"
	"gpufs/internal/refusal"
)

// smallReservation is the address space of a file that is smaller. From this size up, a file gets room
// for the whole mount, so that it never moves again. There is too little address space to give every
// file that much.
const smallReservation = 64 << 20

// reserve gives a layout a larger reservation if it needs one. Moving there is a remap, not a copy.
func (b Backend) reserve(l layout.Layout, want layout.Want) (layout.Layout, error) {
	needed := l.Allocated()
	large := want.Pinned || needed >= smallReservation
	if l.Base != 0 && needed <= l.Reserved && (!large || l.Reserved > smallReservation) {
		return l, nil
	}
	if want.Anchored {
		return l, refusal.New(unix.ENOSPC, "no space: the addresses behind this file are used up, and its pointer is in use")
	}
	size := int64(smallReservation)
	if large {
		size = max(2*needed, 2*smallReservation)
		whole := device.RoundUp(b.ledger.Limits().Size, device.Granularity) + device.Granularity
		if whole > size && b.ledger.CanSpareAddresses(whole) {
			size = whole
		}
	}
	base, err := b.ledger.Reserve(size)
	if err == nil {
		l.Base, l.Reserved = base, size
	}
	return l, err
}

// mapFresh maps the chunks that current lacks. One whose place is still taken by the chunk that it
// replaces goes elsewhere until Map.
func mapFresh(current, next layout.Layout) error {
	home := next.Base
	for i, extent := range next.Extents {
		old := current.Extent(i).Device
		if chunk, ok := extent.Chunk(); ok && extent.Device != old {
			var err error
			if old != nil && old.Address() == home {
				err = chunk.MapAnywhere()
			} else {
				err = chunk.MapAt(home)
			}
			if err != nil {
				return err
			}
		}
		home = home.Add(extent.Size)
	}
	return nil
}

// Map implements layout.Backend.
func (b Backend) Map(l layout.Layout) (layout.Layout, error) {
	var offset int64
	for _, extent := range l.Extents {
		if chunk, ok := extent.Chunk(); ok {
			var err error
			if l.Base == 0 {
				l, err = b.reserve(l, layout.Want{})
			}
			if err == nil {
				err = chunk.MapAt(l.Base.Add(offset))
			}
			if err != nil {
				return l, err
			}
		}
		offset += extent.Size
	}
	return l, nil
}
