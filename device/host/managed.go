package host

import (
	"golang.org/x/sys/unix"

	"gpufs/device"
)

// AllocManaged implements device.Managed. As on a GPU, it succeeds whatever is free.
func (d *Device) AllocManaged(size int64) (device.Ptr, error) {
	if size <= 0 {
		return 0, errInvalid
	}
	size = device.RoundUp(size, device.PageSize)
	base, err := mmapAligned(size, unix.PROT_READ|unix.PROT_WRITE)
	if err != nil {
		return 0, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.mappings.add(base, size, mapping{policies: map[device.Ptr]device.Policy{}})
	return base, nil
}

// FreeManaged implements device.Managed.
func (d *Device) FreeManaged(base device.Ptr) error {
	d.mu.Lock()
	block := d.mappings.last(base)
	size := int64(block.end - block.start)
	ok := block.value.policies != nil && d.mappings.remove(base, size)
	d.mu.Unlock()
	if !ok {
		return errInvalid
	}
	return munmap(base, size)
}

// policiesOf needs d.mu. It returns nil unless one managed block holds the range.
func (d *Device) policiesOf(at device.Ptr, size int64) map[device.Ptr]device.Policy {
	if size <= 0 || !d.mappings.within(at, size) {
		return nil
	}
	return d.mappings.last(at).value.policies
}

func pageOf(at device.Ptr) device.Ptr { return at &^ (device.PageSize - 1) }

// known holds the places that exist beside a host device.
var known = device.PlacesOf(device.CPU) | device.PlacesOf(0)

// Advise implements device.Managed. The advice is recorded, and has no effect.
func (d *Device) Advise(at device.Ptr, size int64, _, to device.Policy) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	policies := d.policiesOf(at, size)
	if policies == nil || (to.Preferred|to.AccessedBy)&^known != 0 {
		return errInvalid
	}
	for page := pageOf(at); page < at.Add(size); page += device.PageSize {
		policies[page] = to
	}
	return nil
}

// Policy implements device.Managed.
func (d *Device) Policy(at device.Ptr, size int64) (device.Policy, error) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	policies := d.policiesOf(at, size)
	if policies == nil {
		return device.Policy{}, errInvalid
	}
	common := policies[pageOf(at)]
	for page := pageOf(at); page < at.Add(size) && common != (device.Policy{}); page += device.PageSize {
		common.ReadMostly = common.ReadMostly && policies[page].ReadMostly
		common.Preferred &= policies[page].Preferred
		common.AccessedBy &= policies[page].AccessedBy
	}
	return common, nil
}
