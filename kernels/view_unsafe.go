package kernels

import (
	"unsafe"

	"gpufs/device"
	"gpufs/device/host"
)

func sizeOf[T any]() int64 { return int64(unsafe.Sizeof(*new(T))) }

// view reads memory as values without pointers, which amd64 and arm64 allow at any alignment.
func view[T any](memory []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(memory))), int64(len(memory))/sizeOf[T]())
}

// hostView views the range that a kernel on the host device was given.
func hostView[T any](at, size uint64) []T { return view[T](host.Bytes(device.Ptr(at), int64(size))) }
