package host

import (
	"golang.org/x/sys/unix"

	"gpufs/device"
)

// page is what is recorded of a page of managed memory, in few bytes. None of it has any effect.
type page struct {
	readMostly                        bool
	preferred, accessedBy, prefetched uint8 // device.Places
}

// known holds the places that exist beside a host device.
var known = device.PlacesOf(device.CPU) | device.PlacesOf(0)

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
	d.mappings.add(base, size, mapping{pages: make([]page, size/device.PageSize)})
	return base, nil
}

// FreeManaged implements device.Managed.
func (d *Device) FreeManaged(base device.Ptr) error {
	d.mu.Lock()
	block := d.mappings.last(base)
	size := int64(block.end - block.start)
	ok := block.value.pages != nil && d.mappings.remove(base, size)
	d.mu.Unlock()
	if !ok {
		return errInvalid
	}
	return munmap(base, size)
}

// withPages passes the records of a range, which must lie in one managed block.
func (d *Device) withPages(at device.Ptr, size int64, use func([]page)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	block := d.mappings.last(at)
	if size <= 0 || block.value.pages == nil || at.Add(size) > block.end {
		return errInvalid
	}
	offset := int64(at - block.start)
	use(block.value.pages[offset/device.PageSize : device.RoundUp(offset+size, device.PageSize)/device.PageSize])
	return nil
}

func (d *Device) record(at device.Ptr, size int64, places device.Places, change func(*page)) error {
	if places&^known != 0 {
		return errNoSuchPlace
	}
	return d.withPages(at, size, func(pages []page) {
		for i := range pages {
			change(&pages[i])
		}
	})
}

// common returns what holds for every page of a range.
func (d *Device) common(at device.Ptr, size int64) (all page, err error) {
	err = d.withPages(at, size, func(pages []page) {
		all = pages[0]
		for _, p := range pages {
			all = page{all.readMostly && p.readMostly, all.preferred & p.preferred, all.accessedBy & p.accessedBy, all.prefetched & p.prefetched}
		}
	})
	return all, err
}

// Advise implements device.Managed.
func (d *Device) Advise(at device.Ptr, size int64, _, to device.Policy) error {
	return d.record(at, size, to.Preferred|to.AccessedBy, func(p *page) {
		p.readMostly, p.preferred, p.accessedBy = to.ReadMostly, uint8(to.Preferred), uint8(to.AccessedBy)
	})
}

// Policy implements device.Managed.
func (d *Device) Policy(at device.Ptr, size int64) (device.Policy, error) {
	all, err := d.common(at, size)
	return device.Policy{ReadMostly: all.readMostly, Preferred: device.Places(all.preferred), AccessedBy: device.Places(all.accessedBy)}, err
}

// LastPrefetch implements device.Managed.
func (d *Device) LastPrefetch(at device.Ptr, size int64) (device.Places, error) {
	all, err := d.common(at, size)
	return device.Places(all.prefetched), err
}
