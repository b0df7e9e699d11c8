package cuda

import (
	"errors"
	"unsafe"

	"gpufs/device"
)

var (
	cuMemAllocManaged      = declare("cuMemAllocManaged")
	cuMemFree              = declare("cuMemFree_v2")
	cuMemAdvise            = declare("cuMemAdvise_v2")
	cuMemAdviseV1          = declare("cuMemAdvise") // before CUDA 12.2
	cuMemRangeGetAttribute = declare("cuMemRangeGetAttribute")
)

// Values of CUmem_advise.
const (
	setReadMostly = iota + 1
	unsetReadMostly
	setPreferredLocation
	unsetPreferredLocation
	setAccessedBy
	unsetAccessedBy
)

// Values of CUmem_range_attribute.
const (
	rangeReadMostly = iota + 1
	rangePreferredLocation
	rangeAccessedBy
	rangeLastPrefetch
)

// AllocManaged implements device.Managed.
func (d *Device) AllocManaged(size int64) (device.Ptr, error) {
	const attachGlobal = 1
	var base device.Ptr
	err := d.call(cuMemAllocManaged, uintptr(unsafe.Pointer(&base)), uintptr(size), attachGlobal)
	return base, err
}

// FreeManaged implements device.Managed.
func (d *Device) FreeManaged(base device.Ptr) error { return d.call(cuMemFree, uintptr(base)) }

// Advise implements device.Managed.
func (d *Device) Advise(at device.Ptr, size int64, from, to device.Policy) error {
	var err error
	advise := func(advice uintptr, places device.Places) {
		for _, place := range places.List() {
			if err == nil {
				err = d.advise(at, size, advice, place)
			}
		}
	}
	anywhere := device.PlacesOf(d.info.Place) // for advice that ignores its location
	switch {
	case to.ReadMostly && !from.ReadMostly:
		advise(setReadMostly, anywhere)
	case from.ReadMostly && !to.ReadMostly:
		advise(unsetReadMostly, anywhere)
	}
	advise(unsetPreferredLocation, from.Preferred&^to.Preferred)
	advise(setPreferredLocation, to.Preferred&^from.Preferred)
	advise(unsetAccessedBy, from.AccessedBy&^to.AccessedBy)
	advise(setAccessedBy, to.AccessedBy&^from.AccessedBy)
	return err
}

func (d *Device) advise(at device.Ptr, size int64, advice uintptr, place device.Place) error {
	if cuMemAdvise.address == 0 {
		return d.call(cuMemAdviseV1, uintptr(at), uintptr(size), advice, uintptr(place)) // CU_DEVICE_CPU is -1 too
	}
	return d.call(cuMemAdvise, uintptr(at), uintptr(size), advice, locationOf(place).byValue())
}

// Policy implements device.Managed.
func (d *Device) Policy(at device.Ptr, size int64) (device.Policy, error) {
	gpus, errCount := gpuCount()
	readMostly, errReadMostly := d.query(rangeReadMostly, at, size, 1)
	preferred, errPreferred := d.query(rangePreferredLocation, at, size, 1)
	accessedBy, errAccessedBy := d.query(rangeAccessedBy, at, size, int(gpus)+1)
	policy := device.Policy{ReadMostly: readMostly[0] != 0, Preferred: placesOf(preferred), AccessedBy: placesOf(accessedBy)}
	return policy, errors.Join(errCount, errReadMostly, errPreferred, errAccessedBy)
}

// LastPrefetch implements device.Managed.
func (d *Device) LastPrefetch(at device.Ptr, size int64) (device.Places, error) {
	last, err := d.query(rangeLastPrefetch, at, size, 1)
	return placesOf(last), err
}

func (d *Device) query(attribute uintptr, at device.Ptr, size int64, count int) ([]int32, error) {
	values := make([]int32, count)
	return values, d.call(cuMemRangeGetAttribute,
		uintptr(unsafe.Pointer(&values[0])), uintptr(4*count), attribute, uintptr(at), uintptr(size))
}

// placesOf reads the driver's list, in which -1 is the CPU and -2 is padding.
func placesOf(ids []int32) device.Places {
	var places device.Places
	for _, id := range ids {
		if device.Place(id) >= device.CPU {
			places |= device.PlacesOf(device.Place(id))
		}
	}
	return places
}
