package cuda

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"gpufs/device"
)

var (
	cuStreamCreate         = declare("cuStreamCreate")
	cuStreamSynchronize    = declare("cuStreamSynchronize")
	cuStreamDestroy        = declare("cuStreamDestroy_v2")
	cuMemcpyAsync          = declare("cuMemcpyAsync")
	cuMemsetD8Async        = declare("cuMemsetD8Async")
	cuMemPrefetchAsync     = declare("cuMemPrefetchAsync_v2")
	cuMemPrefetchAsyncV1   = declare("cuMemPrefetchAsync") // before CUDA 12.2
	cuMemDiscardBatchAsync = declare("cuMemDiscardBatchAsync")
	cuModuleLoadData       = declare("cuModuleLoadData")
	cuModuleUnload         = declare("cuModuleUnload")
	cuModuleGetFunction    = declare("cuModuleGetFunction")
	cuLaunchKernel         = declare("cuLaunchKernel")
)

type stream struct {
	gpu    *Device
	handle uintptr
}

// NewStream implements device.Device.
func (d *Device) NewStream() (device.Stream, error) {
	const nonBlocking = 1 // does not order itself against the NULL stream
	s := &stream{gpu: d}
	if err := d.call(cuStreamCreate, uintptr(unsafe.Pointer(&s.handle)), nonBlocking); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *stream) Upload(dst device.Ptr, src []byte) error {
	return s.Copy(dst, device.Ptr(addressOf(src)), int64(len(src)))
}

func (s *stream) Download(dst []byte, src device.Ptr) error {
	return s.Copy(device.Ptr(addressOf(dst)), src, int64(len(dst)))
}

func (s *stream) Copy(dst, src device.Ptr, size int64) error {
	return s.gpu.call(cuMemcpyAsync, uintptr(dst), uintptr(src), uintptr(size), s.handle)
}

func (s *stream) Zero(dst device.Ptr, size int64) error {
	return s.gpu.call(cuMemsetD8Async, uintptr(dst), 0, uintptr(size), s.handle)
}

func (s *stream) Prefetch(at device.Ptr, size int64, to device.Place) error {
	if cuMemPrefetchAsync.address == 0 {
		return s.gpu.call(cuMemPrefetchAsyncV1, uintptr(at), uintptr(size), uintptr(to), s.handle)
	}
	return s.gpu.call(cuMemPrefetchAsync, uintptr(at), uintptr(size), locationOf(to).byValue(), 0, s.handle)
}

// Discard makes two calls, which are quicker than the driver's one call for both.
func (s *stream) Discard(at device.Ptr, size int64) error {
	if err := s.gpu.call(cuMemDiscardBatchAsync, uintptr(unsafe.Pointer(&at)), uintptr(unsafe.Pointer(&size)), 1, 0, s.handle); err != nil {
		return err
	}
	return s.Prefetch(at, size, s.gpu.info.Place)
}

func (s *stream) Launch(kernel *device.Kernel, blocks, threads int, args ...uint64) error {
	entry, err := s.gpu.entryOf(kernel)
	if err != nil {
		return err
	}
	args = slices.Clone(args)
	params := make([]*uint64, len(args))
	for i := range args {
		params[i] = &args[i]
	}
	return s.gpu.call(cuLaunchKernel, entry, uintptr(blocks), 1, 1, uintptr(threads), 1, 1,
		0, s.handle, uintptr(unsafe.Pointer(unsafe.SliceData(params))), 0)
}

func (s *stream) Sync() error  { return s.gpu.call(cuStreamSynchronize, s.handle) }
func (s *stream) Close() error { return s.gpu.call(cuStreamDestroy, s.handle) }

// entryOf has the driver compile a kernel's PTX the first time that it is needed.
func (d *Device) entryOf(kernel *device.Kernel) (uintptr, error) {
	d.compiling.Lock()
	defer d.compiling.Unlock()
	entry, ok := d.kernels[kernel]
	if ok {
		return entry, nil
	}
	module, ok := d.modules[kernel.PTX]
	if !ok {
		ptx, err := unix.BytePtrFromString(kernel.PTX)
		if err != nil {
			return 0, err
		}
		if err := d.call(cuModuleLoadData, uintptr(unsafe.Pointer(&module)), uintptr(unsafe.Pointer(ptx))); err != nil {
			return 0, err
		}
		d.modules[kernel.PTX] = module
	}
	name := append([]byte(kernel.Name), 0)
	if err := d.call(cuModuleGetFunction, uintptr(unsafe.Pointer(&entry)), module, uintptr(unsafe.Pointer(&name[0]))); err != nil {
		return 0, err
	}
	d.kernels[kernel] = entry
	return entry, nil
}
