// Package cuda drives an NVIDIA GPU through libcuda, which it loads at run time,
// so building needs neither the CUDA toolkit nor a C compiler.
package cuda

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"gpufs/device"
)

var (
	cuDeviceGetCount          = declare("cuDeviceGetCount")
	cuDeviceGetName           = declare("cuDeviceGetName")
	cuDeviceGetUUID           = declare("cuDeviceGetUuid_v2")
	cuDeviceGetAttribute      = declare("cuDeviceGetAttribute")
	cuDeviceTotalMem          = declare("cuDeviceTotalMem_v2")
	cuDevicePrimaryCtxRetain  = declare("cuDevicePrimaryCtxRetain")
	cuDevicePrimaryCtxRelease = declare("cuDevicePrimaryCtxRelease_v2")
	cuMemGetInfo              = declare("cuMemGetInfo_v2")
)

// Values of CUdevice_attribute.
const (
	attributeMultiprocessors = 16
	attributeVMM             = 102
	attributeFdExport        = 103
)

// Device is one GPU, used through its primary context, which it shares with the CUDA runtime.
type Device struct {
	context
	info device.Info

	mu    sync.Mutex
	peers map[device.Place]context // every context that this Device has retained, its own too

	compiling sync.Mutex
	modules   map[string]uintptr // by PTX
	kernels   map[*device.Kernel]uintptr
}

var _ device.Device = (*Device)(nil)

// Open opens the GPU with this ordinal, or whose UUID starts with this text.
func Open(name string) (*Device, error) {
	if err := load(); err != nil {
		return nil, err
	}
	place, err := find(name)
	if err != nil {
		return nil, err
	}
	d := &Device{
		peers:   map[device.Place]context{},
		modules: map[string]uintptr{},
		kernels: map[*device.Kernel]uintptr{},
	}
	if d.info, err = describe(place); err != nil {
		return nil, err
	}
	if d.context, err = d.contextOf(place); err != nil {
		return nil, err
	}
	if err := d.checkGranularity(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func gpuCount() (device.Place, error) {
	var count int32
	err := cuDeviceGetCount.call(uintptr(unsafe.Pointer(&count)))
	return device.Place(count), err
}

func find(name string) (device.Place, error) {
	count, err := gpuCount()
	if err != nil {
		return 0, err
	}
	prefix := "GPU-" + strings.TrimPrefix(strings.ToLower(name), "gpu-")
	_, notOrdinal := strconv.ParseUint(name, 10, 16)
	var matches []device.Place
	var visible []string
	for place := range count {
		uuid, err := uuidOf(place)
		if err != nil {
			return 0, err
		}
		if name == strconv.Itoa(int(place)) || notOrdinal != nil && strings.HasPrefix(uuid, prefix) {
			matches = append(matches, place)
		}
		visible = append(visible, fmt.Sprintf("%d is %s", place, uuid))
	}
	if len(matches) != 1 {
		return 0, fmt.Errorf("%q names %d of the GPUs that CUDA_VISIBLE_DEVICES shows (%s)",
			name, len(matches), strings.Join(visible, ", "))
	}
	return matches[0], nil
}

func uuidOf(place device.Place) (string, error) {
	var id [16]byte
	err := cuDeviceGetUUID.call(uintptr(unsafe.Pointer(&id)), uintptr(place))
	return fmt.Sprintf("GPU-%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]), err
}

func describe(place device.Place) (device.Info, error) {
	info := device.Info{Place: place}
	var name [256]byte
	var processors, vmm, export int32
	uuid, err := uuidOf(place)
	err = errors.Join(err,
		cuDeviceGetName.call(uintptr(unsafe.Pointer(&name)), uintptr(len(name)), uintptr(place)),
		cuDeviceTotalMem.call(uintptr(unsafe.Pointer(&info.Total)), uintptr(place)),
		cuDeviceGetAttribute.call(uintptr(unsafe.Pointer(&processors)), attributeMultiprocessors, uintptr(place)),
		cuDeviceGetAttribute.call(uintptr(unsafe.Pointer(&vmm)), attributeVMM, uintptr(place)),
		cuDeviceGetAttribute.call(uintptr(unsafe.Pointer(&export)), attributeFdExport, uintptr(place)))
	info.Name, info.UUID, info.Processors = unix.ByteSliceToString(name[:]), uuid, int(processors)
	if err == nil && (vmm == 0 || export == 0) {
		err = fmt.Errorf("%s cannot map and export memory chunks (CUDA VMM): %w", info.Name, device.ErrUnsupported)
	}
	return info, err
}

func (d *Device) contextOf(place device.Place) (context, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	retained, ok := d.peers[place]
	if !ok {
		if err := cuDevicePrimaryCtxRetain.call(uintptr(unsafe.Pointer(&retained)), uintptr(place)); err != nil {
			return 0, err
		}
		d.peers[place] = retained
	}
	return retained, nil
}

// Info implements device.Device.
func (d *Device) Info() device.Info { return d.info }

// Free implements device.Device. Asking about another GPU starts a context there.
func (d *Device) Free(place device.Place) (int64, error) {
	there, err := d.contextOf(place)
	if err != nil {
		return 0, err
	}
	var free, total int64
	err = there.call(cuMemGetInfo, uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
	return free, err
}

// Close implements device.Device.
func (d *Device) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	var err error
	for _, module := range d.modules {
		err = errors.Join(err, d.call(cuModuleUnload, module))
	}
	for place := range d.peers {
		err = errors.Join(err, cuDevicePrimaryCtxRelease.call(uintptr(place)))
	}
	clear(d.modules)
	clear(d.peers)
	return err
}
