package kernels

import (
	"bytes"
	_ "embed" // for the PTX
	"slices"

	"gpufs/device"
)

//go:embed ptx/compare.ptx
var comparePTX string

// compareKernel counts the bytes from the first difference to the end.
var compareKernel = &device.Kernel{Name: "compare", PTX: comparePTX, Host: hostReduce(func(a []byte, args []uint64) int64 {
	b := hostView[byte](args[0], uint64(len(a)))
	for _, step := range []int{4096, 1} {
		for len(a) >= step && bytes.Equal(a[:step], b[:step]) {
			a, b = a[step:], b[step:]
		}
	}
	return int64(len(a))
})}

// compare takes ever longer stretches, so that an early difference is found without reading
// (or migrating) the rest, and equal buffers still cost only a few launches.
func compare(w Workspace, buffers []Buffer) (Result, error) {
	a, b := buffers[0], buffers[1]
	size := min(a.Size, b.Size)
	for start, end := int64(0), int64(16<<20); ; start, end = end, 8*end {
		end = min(end, size)
		remaining, err := reduce[int64](w, compareKernel, Buffer{a.Ptr.Add(start), end - start}, uint64(b.Ptr.Add(start)))
		switch {
		case err != nil:
			return Result{}, err
		case slices.Max(remaining) > 0:
			return Result{Difference: end - slices.Max(remaining)}, nil
		case end == size:
			return Result{Difference: -1}, nil
		}
	}
}
