package cuda

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"gpufs/device"
)

var (
	cuMemGetAllocationGranularity  = declare("cuMemGetAllocationGranularity")
	cuMemCreate                    = declare("cuMemCreate")
	cuMemRelease                   = declare("cuMemRelease")
	cuMemExportToShareableHandle   = declare("cuMemExportToShareableHandle")
	cuMemImportFromShareableHandle = declare("cuMemImportFromShareableHandle")
	cuMemAddressReserve            = declare("cuMemAddressReserve")
	cuMemAddressFree               = declare("cuMemAddressFree")
	cuMemMap                       = declare("cuMemMap")
	cuMemSetAccess                 = declare("cuMemSetAccess")
	cuMemUnmap                     = declare("cuMemUnmap")
	cuMemHostRegister              = declare("cuMemHostRegister_v2")
	cuMemHostUnregister            = declare("cuMemHostUnregister")
)

const (
	allocationPinned = 1
	handleTypeFd     = 1
)

// allocationProp is a CUmemAllocationProp.
type allocationProp struct {
	kind, handleTypes int32
	location          location
	_                 [2]uint64
}

// accessDesc is a CUmemAccessDesc.
type accessDesc struct {
	location location
	flags    int32
}

var accessFlags = [...]int32{device.ReadOnly: 1, device.ReadWrite: 3}

func (d *Device) chunkProp() *allocationProp {
	return &allocationProp{kind: allocationPinned, handleTypes: handleTypeFd, location: locationOf(d.info.Place)}
}

func (d *Device) checkGranularity() error {
	var unit int64
	err := d.call(cuMemGetAllocationGranularity, uintptr(unsafe.Pointer(&unit)), uintptr(unsafe.Pointer(d.chunkProp())), 0)
	if err == nil && device.Granularity%unit != 0 {
		err = fmt.Errorf("%s maps memory in units of %d bytes: %w", d.info.Name, unit, device.ErrUnsupported)
	}
	return err
}

// Create implements device.Device.
func (d *Device) Create(size int64) (device.Chunk, error) {
	var chunk device.Chunk
	err := d.call(cuMemCreate, uintptr(unsafe.Pointer(&chunk)), uintptr(size), uintptr(unsafe.Pointer(d.chunkProp())), 0)
	return chunk, err
}

// Release implements device.Device.
func (d *Device) Release(chunk device.Chunk) error { return d.call(cuMemRelease, uintptr(chunk)) }

// Export implements device.Device.
func (d *Device) Export(chunk device.Chunk) (*os.File, error) {
	var fd int32
	if err := d.call(cuMemExportToShareableHandle, uintptr(unsafe.Pointer(&fd)), uintptr(chunk), handleTypeFd, 0); err != nil {
		return nil, err
	}
	unix.CloseOnExec(int(fd))
	return os.NewFile(uintptr(fd), "chunk"), nil
}

// Import implements device.Device.
func (d *Device) Import(export *os.File) (device.Chunk, error) {
	defer runtime.KeepAlive(export)
	var chunk device.Chunk
	err := d.call(cuMemImportFromShareableHandle, uintptr(unsafe.Pointer(&chunk)), export.Fd(), handleTypeFd)
	return chunk, err
}

// Reserve implements device.Device.
func (d *Device) Reserve(size int64) (device.Ptr, error) {
	var base device.Ptr
	err := d.call(cuMemAddressReserve, uintptr(unsafe.Pointer(&base)), uintptr(size), device.Granularity, 0, 0)
	return base, err
}

// Unreserve implements device.Device.
func (d *Device) Unreserve(base device.Ptr, size int64) error {
	return d.call(cuMemAddressFree, uintptr(base), uintptr(size))
}

// Map implements device.Device.
func (d *Device) Map(at device.Ptr, size int64, chunk device.Chunk, access device.Access) error {
	if err := d.call(cuMemMap, uintptr(at), uintptr(size), 0, uintptr(chunk), 0); err != nil {
		return err
	}
	desc := accessDesc{locationOf(d.info.Place), accessFlags[access]}
	if err := d.call(cuMemSetAccess, uintptr(at), uintptr(size), uintptr(unsafe.Pointer(&desc)), 1); err != nil {
		return errors.Join(err, d.Unmap(at, size))
	}
	return nil
}

// Unmap implements device.Device.
func (d *Device) Unmap(at device.Ptr, size int64) error {
	return d.call(cuMemUnmap, uintptr(at), uintptr(size))
}

// Pin implements device.Device.
func (d *Device) Pin(memory []byte) error {
	const portable = 1
	return d.call(cuMemHostRegister, addressOf(memory), uintptr(len(memory)), portable)
}

// Unpin implements device.Device.
func (d *Device) Unpin(memory []byte) error { return d.call(cuMemHostUnregister, addressOf(memory)) }
