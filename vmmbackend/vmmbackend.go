// Package vmmbackend keeps a file in chunks that are mapped end to end, so growing it maps more
// chunks and copies nothing. A small file is a block of a shared region until it outgrows that.
package vmmbackend

import (
	"slices"

	"gpufs/device"
	"gpufs/internal/hint"
	"gpufs/internal/layout"
	"gpufs/internal/memory"
	"gpufs/internal/suballoc"
)

// Backend implements layout.Backend.
type Backend struct{ ledger *memory.Ledger }

var _ layout.Backend = Backend{}

// New returns the backend that claims from this ledger.
func New(ledger *memory.Ledger) Backend { return Backend{ledger} }

func (b Backend) packs(want layout.Want) bool {
	return want.Capacity <= memory.MaxBlock && !want.Pinned && !b.ledger.Limits().NoCache
}

// Fit implements layout.Backend.
func (b Backend) Fit(current layout.Layout, want layout.Want) int64 {
	if want.Capacity == 0 || b.packs(want) {
		return device.RoundUp(want.Capacity, suballoc.Alignment)
	}
	// The last extent has the final skew, if that is changing.
	skew := current.Allocated() - current.Capacity()
	return device.RoundUp(want.Capacity+skew, device.Granularity) - skew
}

// Plan implements layout.Backend.
func (b Backend) Plan(current layout.Layout, want layout.Want) (layout.Layout, error) {
	next := current
	next.Extents = slices.DeleteFunc(slices.Clone(current.Extents), func(e layout.Extent) bool {
		return max(e.Offset, 0) >= want.Capacity
	})
	growing := next.Capacity() < want.Capacity
	shrinking := want.Exact && next.Capacity() > b.Fit(next, want)
	switch {
	case want.Capacity == 0 && !want.Pinned:
		return unreserved(next), nil
	case b.packs(want) && (growing || shrinking):
		return b.pack(current, want, shrinking && next.Extents[0].Device == nil)
	case next.Packed() && (growing || want.Pinned):
		next.Extents = nil
	case next.Packed():
		return next, nil
	case shrinking:
		return b.swapLast(current, next, want)
	}
	return b.extend(current, next, want)
}

func unreserved(l layout.Layout) layout.Layout {
	l.Base, l.Reserved = 0, 0
	return l
}

func (b Backend) pack(current layout.Layout, want layout.Want, parked bool) (layout.Layout, error) {
	next := unreserved(current)
	next.Extents = []layout.Extent{{Size: b.Fit(current, want)}}
	return b.supply(current, next, []int{0}, want, parked)
}

// swapLast replaces the extent that straddles the end, because a chunk maps whole or not at all.
func (b Backend) swapLast(current, next layout.Layout, want layout.Want) (layout.Layout, error) {
	i := len(next.Extents) - 1
	last := next.Extents[i]
	next.Extents[i] = layout.Extent{Offset: last.Offset, Size: b.Fit(next, want) - last.Offset}
	return b.supply(current, next, []int{i}, want, last.Device == nil)
}

func (b Backend) extend(current, next layout.Layout, want layout.Want) (layout.Layout, error) {
	var added []int
	for _, size := range b.ledger.Plan(max(0, b.Fit(next, want)-next.Capacity())) {
		added = append(added, len(next.Extents))
		next.Extents = append(next.Extents, layout.Extent{Offset: next.Capacity(), Size: size})
	}
	if want.Deferred {
		return next, nil
	}
	return b.supply(current, next, added, want, false)
}

// Replace implements layout.Backend.
func (b Backend) Replace(current layout.Layout, indexes []int, want layout.Want) (layout.Layout, error) {
	return b.supply(current, current.Edit(), indexes, want, false)
}

// supply claims memory for some extents of next, and maps it.
func (b Backend) supply(current, next layout.Layout, indexes []int, want layout.Want, parked bool) (layout.Layout, error) {
	sizes := next.Sizes(indexes)
	switch {
	case parked:
		chunks, err := b.ledger.HostChunks(want.Urgency, sizes...)
		for n, chunk := range chunks {
			next.Extents[indexes[n]].Host = chunk
		}
		return next, err
	case next.Packed():
		block, err := b.ledger.Block(want.Urgency, sizes[0])
		next.Extents[0].Device = block
		return next, err
	}
	chunks, err := b.ledger.Chunks(want.Urgency, sizes...)
	if err != nil {
		return next, err
	}
	for n, chunk := range chunks {
		next.Extents[indexes[n]].Device = chunk
	}
	if next, err = b.reserve(next, want); err == nil {
		err = mapFresh(current, next)
	}
	if err != nil {
		next.FreeExcept(current, b.ledger)
	}
	return next, err
}

// Honoured implements layout.Backend. A chunk is either on the mount's GPU or parked, and only that
// GPU can reach it.
func (b Backend) Honoured(policy device.Policy) device.Policy {
	gpu := device.PlacesOf(b.ledger.Device().Info().Place)
	policy.Preferred &= gpu | device.PlacesOf(device.CPU)
	policy.AccessedBy &= gpu
	return policy
}

// Advise implements layout.Backend. The driver takes no advice on chunks: it guides parking instead.
func (Backend) Advise(layout.Layout, hint.Advice, hint.Advice) error { return nil }
