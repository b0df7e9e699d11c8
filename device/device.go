// Package device is the narrow interface between gpufs and an accelerator.
// Package cuda implements it for NVIDIA GPUs, and package host for machines without one.
package device

import (
	"errors"
	"os"
)

// Granularity is the unit of chunk sizes, reservations and mapping addresses.
const Granularity = 2 << 20

var (
	// ErrNoMemory means that the device, or its address space, has no room.
	ErrNoMemory = errors.New("out of device memory")
	// ErrUnsupported means that this device or driver lacks the call.
	ErrUnsupported = errors.New("not supported by this device")
	// ErrPoisoned means that no further call can succeed in this process.
	ErrPoisoned = errors.New("the device context is lost")
)

// Ptr is a device address.
type Ptr uint64

// Add returns the address n bytes further on.
func (p Ptr) Add(n int64) Ptr { return p + Ptr(n) }

// Chunk is a handle on physical memory. The memory lives until its handle is released,
// its mappings are gone and its exports are closed.
type Chunk uint64

// Access is what a mapping permits.
type Access int

// The kinds of mapping.
const (
	ReadWrite Access = iota
	ReadOnly
)

// Info describes a device.
type Info struct {
	Name       string
	UUID       string // the same in every process, unlike Place; HostUUID for the host device
	Place      Place  // the device's ordinal in this process
	Total      int64  // bytes of memory
	Processors int    // multiprocessors, to size a kernel's grid by
}

// HostUUID identifies the host device.
const HostUUID = "host"

// Device is safe for concurrent use. No memory that it hands out is promised to be zero,
// and no call waits for the work queued on a Stream.
type Device interface {
	Info() Info
	// Free is the memory that no process has taken at place, which is a GPU.
	Free(place Place) (int64, error)

	Create(size int64) (Chunk, error)
	Release(chunk Chunk) error
	// Export returns a descriptor that any process can Import. An imported chunk cannot be exported.
	Export(chunk Chunk) (*os.File, error)
	Import(export *os.File) (Chunk, error)

	Reserve(size int64) (Ptr, error)
	Unreserve(base Ptr, size int64) error
	// Map places a whole chunk inside a reservation. A chunk may be mapped at several addresses.
	Map(at Ptr, size int64, chunk Chunk, access Access) error
	// Unmap removes one whole mapping, or several adjacent ones.
	Unmap(at Ptr, size int64) error

	// Pin makes host memory, which must be outside the Go heap, usable by a Stream.
	Pin(memory []byte) error
	Unpin(memory []byte) error

	Managed

	NewStream() (Stream, error)
	Close() error
}

// Stream runs work in order, in the background. Memory that the work touches must stay mapped,
// and pinned memory unchanged, until Sync returns. Several goroutines may call Sync at once.
type Stream interface {
	// Upload and Download take host memory that lies within one pinned range.
	Upload(dst Ptr, src []byte) error
	Download(dst []byte, src Ptr) error
	Copy(dst, src Ptr, size int64) error
	Zero(dst Ptr, size int64) error

	// Prefetch migrates managed memory.
	Prefetch(at Ptr, size int64, to Place) error
	// Discard moves whole pages of managed memory to this device without their contents,
	// which become undefined. Older drivers answer ErrUnsupported.
	Discard(at Ptr, size int64) error

	// Launch runs a kernel on a one-dimensional grid.
	Launch(kernel *Kernel, blocks, threads int, args ...uint64) error

	Sync() error
	Close() error
}

// Kernel is one function in the two forms that devices run. Every parameter is 64 bits wide.
type Kernel struct {
	Name string
	PTX  string
	Host func(args []uint64)
}

// RoundUp rounds size up to a multiple of unit.
func RoundUp(size, unit int64) int64 { return (size + unit - 1) / unit * unit }
