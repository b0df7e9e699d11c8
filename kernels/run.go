package kernels

import (
	"time"

	"gpufs/device"
)

// Buffer is a range of device memory.
type Buffer struct {
	Ptr  device.Ptr
	Size int64
}

// ScratchSize is how much device memory, and how much pinned memory, a Workspace holds.
const ScratchSize = 256 << 10

// Workspace is what a caller lends to one Run at a time. Its memory may be dirty.
type Workspace struct {
	Stream     device.Stream
	Scratch    device.Ptr // aligned to 16 bytes
	Pinned     []byte
	Processors int // from device.Info
}

// Result is what a kernel found. The fields of other kernels are zero.
type Result struct {
	Checksum uint32 `json:"checksum,omitempty"`
	// Difference is the first offset at which compare's buffers differ, or -1 if they are equal
	// as far as the shorter goes.
	Difference int64  `json:"difference,omitempty"`
	Stats      *Stats `json:"stats,omitempty"`
	// Trailing counts the bytes after the last whole element, which were left alone.
	Trailing int64 `json:"trailing,omitempty"`
	// Took excludes compiling the kernel, and work that the stream already had.
	Took time.Duration `json:"took"`
}

// Run does a job. Even when it fails, the stream is idle by the time it returns.
func Run(w Workspace, j Job, buffers ...Buffer) (result Result, err error) {
	defer func() {
		if err != nil {
			_ = w.Stream.Sync() // the first error says more
		}
	}()
	p, err := j.plan()
	if err != nil {
		return Result{}, err
	}
	if len(buffers) != p.Files {
		return Result{}, invalid("%s works on %d buffers, not %d", j.Kernel, p.Files, len(buffers))
	}

	// A rehearsal on empty buffers has the driver compile the kernel before the clock starts.
	whole := make([]Buffer, len(buffers))
	if _, err := p.run(w, whole); err != nil {
		return Result{}, err
	}

	for i, b := range buffers {
		whole[i] = Buffer{b.Ptr, b.Size - b.Size%p.elementSize}
	}
	start := time.Now()
	if result, err = p.run(w, whole); err != nil {
		return Result{}, err
	}
	result.Took, result.Trailing = time.Since(start), buffers[0].Size-whole[0].Size
	return result, nil
}
