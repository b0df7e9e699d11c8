// Package umbackend keeps a file in one block of CUDA managed memory, whose pages migrate on demand.
// A block cannot be resized, so growing a file takes a new one.
package umbackend

import (
	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/layout"
	"gpufs/internal/memory"
	"gpufs/internal/refusal"
)

// Backend implements layout.Backend.
type Backend struct {
	ledger *memory.Ledger
	dev    device.Device
	run    Runner
}

var _ layout.Backend = Backend{}

// Runner lends a stream, and waits for the work that is queued on it.
type Runner func(work func(device.Stream) error) error

// New returns the backend that claims from this ledger.
func New(ledger *memory.Ledger, run Runner) Backend { return Backend{ledger, ledger.Device(), run} }

// Fit implements layout.Backend. Hints act on whole pages of up to device.Granularity, so no two files
// may share one.
func (Backend) Fit(_ layout.Layout, want layout.Want) int64 {
	return device.RoundUp(want.Capacity, device.Granularity)
}

// Plan implements layout.Backend.
func (b Backend) Plan(current layout.Layout, want layout.Want) (layout.Layout, error) {
	size := b.Fit(current, want)
	switch {
	case size == 0:
		current.Extents = nil
		return current, nil
	case size == current.Capacity() || size < current.Capacity() && !want.Exact:
		return current, nil
	case want.Pinned:
		return current, refusal.New(unix.EBUSY, "a um file cannot outgrow its memory while its pointer is in use")
	}
	current.Extents = []layout.Extent{{Size: size}}
	return b.Replace(current, nil, want)
}

// Replace implements layout.Backend.
func (b Backend) Replace(current layout.Layout, _ []int, want layout.Want) (layout.Layout, error) {
	next := current.Edit()
	block, err := b.ledger.Managed(want.Urgency, next.Capacity())
	if err != nil {
		return next, err
	}
	next.Extents[0].Device = block
	// Pages that were never touched come into being on the GPU, so nothing crosses the bus or faults.
	err = b.run(func(s device.Stream) error { return s.Prefetch(block.Address(), next.Capacity(), b.dev.Info().Place) })
	if err == nil {
		err = b.Advise(next, nil, want.Advice)
	}
	if err != nil {
		block.Free()
	}
	return next, err
}

// Map implements layout.Backend. Managed memory is always mapped.
func (Backend) Map(current layout.Layout) (layout.Layout, error) { return current, nil }
