package host

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"gpufs/device"
)

// mapping is a mapped chunk or a block of managed memory.
type mapping struct {
	access device.Access
	pages  []page // nil unless managed
}

// Bytes views memory of a host device, whose addresses are this process's own.
func Bytes(at device.Ptr, size int64) []byte { return unsafe.Slice((*byte)(pointer(at)), size) }

// pointer is sound because the address is outside the Go heap.
func pointer(at device.Ptr) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&at)) }

func addressOf(memory []byte) device.Ptr {
	return device.Ptr(uintptr(unsafe.Pointer(unsafe.SliceData(memory))))
}

const anonymous = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE

func mmap(at device.Ptr, size int64, protection, flags, fd int) (device.Ptr, error) {
	if at != 0 {
		flags |= unix.MAP_FIXED
	}
	mapped, err := unix.MmapPtr(fd, 0, pointer(at), uintptr(size), protection, flags)
	if errors.Is(err, unix.ENOMEM) {
		err = fmt.Errorf("mmap: %w", device.ErrNoMemory)
	}
	return device.Ptr(uintptr(mapped)), err
}

func munmap(at device.Ptr, size int64) error {
	if size == 0 {
		return nil
	}
	return unix.MunmapPtr(pointer(at), uintptr(size))
}

// mmapAligned maps anonymous memory at a multiple of device.Granularity.
func mmapAligned(size int64, protection int) (device.Ptr, error) {
	start, err := mmap(0, size+device.Granularity, protection, anonymous, -1)
	if err != nil {
		return 0, err
	}
	lead := device.RoundUp(int64(start), device.Granularity) - int64(start)
	return start.Add(lead), errors.Join(munmap(start, lead), munmap(start.Add(lead+size), device.Granularity-lead))
}

// Reserve implements device.Device.
func (d *Device) Reserve(size int64) (device.Ptr, error) {
	if !granular(0, size) {
		return 0, errInvalid
	}
	base, err := mmapAligned(size, unix.PROT_NONE)
	if err != nil {
		return 0, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.reservations.add(base, size, struct{}{})
	return base, nil
}

// Unreserve implements device.Device.
func (d *Device) Unreserve(base device.Ptr, size int64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.mappings.overlaps(base, size) || !d.reservations.remove(base, size) {
		return errInvalid
	}
	return munmap(base, size)
}

// Map implements device.Device.
func (d *Device) Map(at device.Ptr, size int64, handle device.Chunk, access device.Access) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	c, ok := d.chunks[handle]
	if !ok || size != c.size || !granular(at, size) || !d.reservations.within(at, size) || d.mappings.overlaps(at, size) {
		return errInvalid
	}
	protection := unix.PROT_READ
	if access == device.ReadWrite {
		protection |= unix.PROT_WRITE
	}
	if _, err := mmap(at, size, protection, unix.MAP_SHARED, int(c.memfd.Fd())); err != nil {
		return err
	}
	d.mappings.add(at, size, mapping{access: access})
	return nil
}

// Unmap implements device.Device.
func (d *Device) Unmap(at device.Ptr, size int64) error {
	d.mu.Lock()
	ok := d.reservations.within(at, size) && d.mappings.remove(at, size)
	d.mu.Unlock()
	if !ok {
		return errInvalid
	}
	_, err := mmap(at, size, unix.PROT_NONE, anonymous, -1)
	return err
}

// Pin implements device.Device.
func (d *Device) Pin(memory []byte) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(memory) == 0 || d.pinned.overlaps(addressOf(memory), int64(len(memory))) {
		return errInvalid
	}
	d.pinned.add(addressOf(memory), int64(len(memory)), struct{}{})
	return nil
}

// Unpin implements device.Device.
func (d *Device) Unpin(memory []byte) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.pinned.remove(addressOf(memory), int64(len(memory))) {
		return errInvalid
	}
	return nil
}
