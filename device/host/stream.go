package host

import (
	"fmt"

	"golang.org/x/sys/unix"

	"gpufs/device"
)

// stream does each piece of work at once, so there is never anything to wait for.
type stream struct{ *Device }

// NewStream implements device.Device.
func (d *Device) NewStream() (device.Stream, error) { return stream{d}, nil }

// view turns what would be a fault into an error.
func (s stream) view(at device.Ptr, size int64, access device.Access) ([]byte, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	spans := s.mappings.cover(at, size)
	if spans == nil && size != 0 {
		return nil, fmt.Errorf("%w: %d bytes at %#x are not mapped", errInvalid, size, at)
	}
	for _, span := range spans {
		if access == device.ReadWrite && span.value.access == device.ReadOnly {
			return nil, fmt.Errorf("%w: %#x is mapped read-only", errInvalid, span.start)
		}
	}
	return Bytes(at, size), nil
}

// viewBeside views the device's side of a transfer, and checks the host's side.
func (s stream) viewBeside(host []byte, at device.Ptr, access device.Access) ([]byte, error) {
	s.mu.RLock()
	pinned := s.pinned.within(addressOf(host), int64(len(host)))
	s.mu.RUnlock()
	if !pinned && len(host) != 0 {
		return nil, fmt.Errorf("%w: host memory is not pinned", errInvalid)
	}
	return s.view(at, int64(len(host)), access)
}

func (s stream) Upload(dst device.Ptr, src []byte) error {
	to, err := s.viewBeside(src, dst, device.ReadWrite)
	overwrite(to, src)
	return err
}

func (s stream) Download(dst []byte, src device.Ptr) error {
	from, err := s.viewBeside(dst, src, device.ReadOnly)
	copy(dst, from)
	return err
}

func (s stream) Copy(dst, src device.Ptr, size int64) error {
	from, err := s.view(src, size, device.ReadOnly)
	if err != nil {
		return err
	}
	to, err := s.view(dst, size, device.ReadWrite)
	overwrite(to, from)
	return err
}

// wholePages is the part of some memory that madvise can take.
func wholePages(memory []byte) (head, tail int) {
	const unit = 64 << 10 // a multiple of every page size
	start := addressOf(memory)
	return int(-start % unit), len(memory) - int(start.Add(int64(len(memory)))%unit)
}

// overwrite has the kernel supply fresh pages in one call, which is quicker than a fault for each.
func overwrite(to, from []byte) {
	if head, tail := wholePages(to); head < tail {
		_ = unix.Madvise(to[head:tail], unix.MADV_POPULATE_WRITE)
	}
	copy(to, from)
}

// Zero gives whole pages back to the kernel, which is quicker than clearing them.
func (s stream) Zero(dst device.Ptr, size int64) error {
	memory, err := s.view(dst, size, device.ReadWrite)
	if err != nil {
		return err
	}
	head, tail := wholePages(memory)
	if head >= tail {
		clear(memory)
		return nil
	}
	clear(memory[:head])
	clear(memory[tail:])
	if managed := s.withPages(dst, size, func([]page) {}) == nil; managed {
		return unix.Madvise(memory[head:tail], unix.MADV_DONTNEED)
	}
	return unix.Madvise(memory[head:tail], unix.MADV_REMOVE)
}

func (s stream) Prefetch(at device.Ptr, size int64, to device.Place) error {
	places := device.PlacesOf(to)
	return s.record(at, size, places, func(p *page) { p.prefetched = uint8(places) })
}

func (s stream) Discard(at device.Ptr, size int64) error { return s.Prefetch(at, size, 0) }

func (stream) Launch(kernel *device.Kernel, _, _ int, args ...uint64) error {
	kernel.Host(args)
	return nil
}

func (stream) Sync() error  { return nil }
func (stream) Close() error { return nil }
