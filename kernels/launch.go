package kernels

import "gpufs/device"

// These agree with cuda/grid.cuh and cuda/sweep.cuh.
const (
	blockThreads       = 256
	blocksPerProcessor = 4
	vectorBytes        = 16
)

// maxBlocks leaves each block room in the scratch memory for the largest partial result.
const maxBlocks = ScratchSize / 64

// blocks fills the GPU exactly once, unless there is too little work for that.
func (w Workspace) blocks(size int64) int {
	useful := size/(blockThreads*vectorBytes) + 1
	return int(min(useful, int64(max(w.Processors, 1)*blocksPerProcessor), maxBlocks))
}

// update runs a kernel that rewrites a buffer, and waits for it.
func (w Workspace) update(kernel *device.Kernel, b Buffer, args ...uint64) error {
	args = append([]uint64{uint64(b.Ptr), uint64(b.Size)}, args...)
	if err := w.Stream.Launch(kernel, w.blocks(b.Size), blockThreads, args...); err != nil {
		return err
	}
	return w.Stream.Sync()
}

// reduce runs a kernel that reads a buffer, and returns each block's partial result, in w.Pinned.
// A zero P must stand for no data, because the host device writes only the first.
func reduce[P any](w Workspace, kernel *device.Kernel, b Buffer, args ...uint64) ([]P, error) {
	blocks := w.blocks(b.Size)
	partials := w.Pinned[:int64(blocks)*sizeOf[P]()]
	if err := w.Stream.Zero(w.Scratch, int64(len(partials))); err != nil {
		return nil, err
	}
	args = append([]uint64{uint64(w.Scratch), uint64(b.Ptr), uint64(b.Size)}, args...)
	if err := w.Stream.Launch(kernel, blocks, blockThreads, args...); err != nil {
		return nil, err
	}
	if err := w.Stream.Download(partials, w.Scratch); err != nil {
		return nil, err
	}
	return view[P](partials), w.Stream.Sync()
}

// hostUpdate is the host device's form of a kernel for update.
func hostUpdate[T any](kernel func(data []T, args []uint64)) func([]uint64) {
	return func(args []uint64) { kernel(hostView[T](args[0], args[1]), args[2:]) }
}

// hostReduce is the host device's form of a kernel for reduce.
func hostReduce[T, P any](kernel func(data []T, args []uint64) P) func([]uint64) {
	return func(args []uint64) {
		hostView[P](args[0], uint64(sizeOf[P]()))[0] = kernel(hostView[T](args[1], args[2]), args[3:])
	}
}
