// Package host is a device made of ordinary memory, for machines without a GPU.
// A chunk is a memfd, a reservation is a PROT_NONE mapping, and an export is the memfd itself.
// It refuses what the CUDA driver refuses, so that code which works here works there.
package host

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"gpufs/device"
)

var (
	// errInvalid stands for the driver's CUDA_ERROR_INVALID_VALUE.
	errInvalid = errors.New("invalid argument to the host device")
	// errNoSuchPlace is shown to a user whose hint names another GPU.
	errNoSuchPlace = errors.New("a mount of --device host has only the places cpu and gpu")
)

// Device implements device.Device. It counts as GPU 0.
type Device struct {
	total int64

	mu           sync.RWMutex
	used         int64
	lastChunk    device.Chunk
	chunks       map[device.Chunk]*chunk
	reservations ranges[struct{}]
	mappings     ranges[mapping]
	pinned       ranges[struct{}]
}

type chunk struct {
	memfd    *os.File
	size     int64
	imported bool
}

var _ device.Device = (*Device)(nil)

// RAM is the size of this machine's memory.
func RAM() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // fails only on a bad pointer
	return int64(info.Totalram) * int64(info.Unit)
}

// New returns a device with total bytes of memory.
func New(total int64) *Device {
	return &Device{total: total, chunks: map[device.Chunk]*chunk{}}
}

// Info implements device.Device.
func (d *Device) Info() device.Info {
	return device.Info{Name: "host memory", UUID: device.HostUUID, Total: d.total, Processors: runtime.NumCPU()}
}

// Free implements device.Device.
func (d *Device) Free(place device.Place) (int64, error) {
	if place != 0 {
		return 0, errNoSuchPlace
	}
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.total - d.used, nil
}

// Create implements device.Device.
func (d *Device) Create(size int64) (device.Chunk, error) {
	if !granular(0, size) {
		return 0, errInvalid
	}
	memfd, err := NewMemfd(size)
	if err != nil {
		return 0, err
	}
	return d.adopt(&chunk{memfd: memfd, size: size})
}

// NewMemfd returns zeroed memory whose size no holder of the descriptor can change.
func NewMemfd(size int64) (*os.File, error) {
	fd, err := unix.MemfdCreate("gpufs", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, fmt.Errorf("memfd_create: %w", err)
	}
	memfd := os.NewFile(uintptr(fd), "memfd")
	if err = memfd.Truncate(size); err == nil {
		_, err = unix.FcntlInt(memfd.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err != nil {
		return nil, errors.Join(err, memfd.Close())
	}
	return memfd, nil
}

func (d *Device) adopt(c *chunk) (device.Chunk, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !c.imported && c.size > d.total-d.used {
		return 0, errors.Join(device.ErrNoMemory, c.memfd.Close())
	}
	d.used += c.size
	d.lastChunk++
	d.chunks[d.lastChunk] = c
	return d.lastChunk, nil
}

// Release implements device.Device.
func (d *Device) Release(handle device.Chunk) error {
	d.mu.Lock()
	c, ok := d.chunks[handle]
	if ok {
		delete(d.chunks, handle)
		d.used -= c.size
	}
	d.mu.Unlock()
	if !ok {
		return errInvalid
	}
	return c.memfd.Close()
}

// Export implements device.Device.
func (d *Device) Export(handle device.Chunk) (*os.File, error) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	c, ok := d.chunks[handle]
	if !ok || c.imported {
		return nil, errInvalid
	}
	return duplicate(c.memfd)
}

// Import implements device.Device.
func (d *Device) Import(export *os.File) (device.Chunk, error) {
	stat, err := export.Stat()
	if err != nil || !granular(0, stat.Size()) {
		return 0, errors.Join(errInvalid, err)
	}
	memfd, err := duplicate(export)
	if err != nil {
		return 0, err
	}
	return d.adopt(&chunk{memfd: memfd, size: stat.Size(), imported: true})
}

func duplicate(file *os.File) (*os.File, error) {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("dup: %w", err)
	}
	return os.NewFile(uintptr(fd), file.Name()), nil
}

// Close implements device.Device.
func (d *Device) Close() error { return nil }

func granular(at device.Ptr, size int64) bool {
	return size > 0 && size%device.Granularity == 0 && at%device.Granularity == 0
}
