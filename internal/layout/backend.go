package layout

import (
	"gpufs/device"
	"gpufs/internal/hint"
	"gpufs/internal/memory"
)

// Backend plans, maps and hints one kind of memory. The new memory in a layout that it returns is
// addressable and dirty. After an error it has claimed nothing.
type Backend interface {
	// Plan returns a layout with the wanted capacity that shares what it can with the current one.
	Plan(current Layout, want Want) (Layout, error)
	// Fit is the capacity that an exact Plan would give.
	Fit(current Layout, want Want) int64
	// Replace gives some extents new device memory.
	Replace(current Layout, indexes []int, want Want) (Layout, error)
	// Map puts every extent that is on the device at its proper address. Even after an error, the
	// layout that it returns takes the place of the one passed.
	Map(current Layout) (Layout, error)

	// Honoured is the part of a policy that this kind of memory can follow.
	Honoured(policy device.Policy) device.Policy
	// Advise replaces the advice on a layout's memory.
	Advise(current Layout, from, to hint.Advice) error
}

// Want is what a file asks of its next layout.
type Want struct {
	Capacity int64
	// Exact gives back slack even if that takes a copy. Otherwise only whole extents are dropped.
	Exact bool
	// Pinned means that the file's address is, or is about to be, in use outside the daemon.
	// Its memory must be its own, and must stay where it is from now on.
	Pinned bool
	// Anchored means that this process's own address of the file is in use, so not even a remap will do.
	Anchored bool
	// Deferred allows new extents that have no memory yet, for Replace to supply.
	Deferred bool
	Urgency  memory.Urgency
	Advice   hint.Advice
}
