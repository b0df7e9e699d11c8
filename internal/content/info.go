package content

import (
	"gpufs/device"
	"gpufs/internal/layout"
)

// Info describes a file, without counting as a use of it.
type Info struct {
	Kind   layout.Kind
	Size   int64
	Chunks []int64 // the sizes of the extents, unless the file is packed
	Parked int64   // bytes that are on the host only
	// Location is empty if the file's parts are in different places.
	Location device.Places
	Lost     error
}

// Info waits for any move that is under way.
func (f *File) Info() (Info, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	l := f.layout
	info := Info{Kind: l.Kind, Size: l.Size, Parked: sum(l.Sizes(l.Select(isParked))), Lost: f.failure()}
	if !l.Packed() {
		info.Chunks = l.Sizes(l.Select(func(layout.Extent) bool { return true }))
	}
	var err error
	switch {
	case l.Kind == layout.UM && f.address != 0:
		info.Location, err = f.store.um.Location(l)
	case info.Parked == 0:
		info.Location = device.PlacesOf(f.store.gpu)
	case info.Parked == l.Allocated():
		info.Location = device.PlacesOf(device.CPU)
	}
	return info, err
}

// Address is where the file starts in this process, or zero unless all of it is on the device.
func (f *File) Address() (device.Ptr, error) {
	if err := f.lease(0); err != nil {
		return 0, err
	}
	defer f.release(0)
	return f.address, nil
}

// Displaced returns the files that are parked in some part, or lost. It passes over those being changed.
func (s *Store) Displaced() (ids []uint64) {
	for _, f := range s.all() {
		if f.mu.TryRLock() {
			if f.failure() != nil || len(f.layout.Select(isParked)) > 0 {
				ids = append(ids, f.id)
			}
			f.mu.RUnlock()
		}
	}
	return ids
}
