package cuda

import (
	"errors"
	"math"
	"runtime"
	"unsafe"

	"gpufs/device"
)

var (
	cuMemAlloc                = declare("cuMemAlloc_v2")
	cuMemAllocAsync           = declare("cuMemAllocAsync")
	cuMemFreeAsync            = declare("cuMemFreeAsync")
	cuDeviceGetDefaultMemPool = declare("cuDeviceGetDefaultMemPool")
	cuMemPoolSetAttribute     = declare("cuMemPoolSetAttribute")
	cuMemPoolTrimTo           = declare("cuMemPoolTrimTo")
)

// Baseline is the driver's own allocators, which the benchmark sets beside gpufs's.
// Its calls skip binding the context, so that they cost what they cost a C program.
type Baseline struct {
	stream *stream
	pool   uintptr
}

// WithBaseline runs use, which must keep the Baseline on its own goroutine.
// Until use returns, the driver's pool keeps all that is freed, which is its fastest setting.
func (d *Device) WithBaseline(use func(*Baseline)) error {
	const releaseThreshold = 4
	runtime.LockOSThread() // the context stays bound from the first call below
	defer runtime.UnlockOSThread()

	b, keepAll := new(Baseline), uint64(math.MaxUint64)
	if err := d.call(cuDeviceGetDefaultMemPool, uintptr(unsafe.Pointer(&b.pool)), uintptr(d.info.Place)); err != nil {
		return err
	}
	if err := cuMemPoolSetAttribute.call(b.pool, releaseThreshold, uintptr(unsafe.Pointer(&keepAll))); err != nil {
		return err
	}
	queue, err := d.NewStream()
	if err != nil {
		return err
	}
	b.stream = queue.(*stream)
	use(b)
	return errors.Join(b.Sync(), cuMemPoolTrimTo.call(b.pool, 0), queue.Close())
}

// Alloc is cudaMalloc.
func (b *Baseline) Alloc(size int64) (device.Ptr, error) {
	var base device.Ptr
	err := cuMemAlloc.call(uintptr(unsafe.Pointer(&base)), uintptr(size))
	return base, err
}

// Free is cudaFree.
func (b *Baseline) Free(base device.Ptr) error { return cuMemFree.call(uintptr(base)) }

// AllocAsync is cudaMallocAsync.
func (b *Baseline) AllocAsync(size int64) (device.Ptr, error) {
	var base device.Ptr
	err := cuMemAllocAsync.call(uintptr(unsafe.Pointer(&base)), uintptr(size), b.stream.handle)
	return base, err
}

// FreeAsync is cudaFreeAsync.
func (b *Baseline) FreeAsync(base device.Ptr) error {
	return cuMemFreeAsync.call(uintptr(base), b.stream.handle)
}

// Copy is cudaMemcpyAsync.
func (b *Baseline) Copy(dst, src device.Ptr, size int64) error { return b.stream.Copy(dst, src, size) }

// Sync waits for the asynchronous calls.
func (b *Baseline) Sync() error { return cuStreamSynchronize.call(b.stream.handle) }
