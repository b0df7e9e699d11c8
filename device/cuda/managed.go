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
				err = d.call(cuMemAdvise, uintptr(at), uintptr(size), advice, locationOf(place).byValue())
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

// Policy implements device.Managed.
func (d *Device) Policy(at device.Ptr, size int64) (device.Policy, error) {
	gpus, err := gpuCount()
	query := func(attribute uintptr, count device.Place) []int32 {
		values := make([]int32, count)
		err = errors.Join(err, d.call(cuMemRangeGetAttribute,
			uintptr(unsafe.Pointer(&values[0])), uintptr(4*count), attribute, uintptr(at), uintptr(size)))
		return values
	}
	policy := device.Policy{
		ReadMostly: query(rangeReadMostly, 1)[0] != 0,
		Preferred:  placesOf(query(rangePreferredLocation, 1)),
		AccessedBy: placesOf(query(rangeAccessedBy, gpus+1)),
	}
	return policy, err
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
