package devicetest

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"gpufs/device"
	"gpufs/device/host"
)

// Hostile wraps a host device and does the worst that device.Device allows: stream work waits for
// Sync, fresh memory is dirty, and any call fails on request. What would corrupt or hang a GPU is
// recorded as a fault, for RequireClean. It is safe for concurrent use.
type Hostile struct {
	inner device.Device

	mu        sync.Mutex // guards all below, and every stream's queue
	failures  failures
	calls     map[string]int
	faults    []string
	occupied  int64
	noDiscard bool

	held     Held
	chunks   map[device.Chunk]int64 // sizes
	mappings map[device.Ptr]int64
	managed  map[device.Ptr]int64
	streams  map[*delayedStream]struct{}
}

var _ device.Device = (*Hostile)(nil)

// NewHostile wraps dev, which must be a host device.
func NewHostile(dev device.Device) *Hostile {
	return &Hostile{
		inner:    dev,
		calls:    map[string]int{},
		chunks:   map[device.Chunk]int64{},
		mappings: map[device.Ptr]int64{},
		managed:  map[device.Ptr]int64{},
		streams:  map[*delayedStream]struct{}{},
	}
}

// Info implements device.Device.
func (h *Hostile) Info() device.Info { return h.inner.Info() }

// Free implements device.Device. Managed memory does not show, like pages that are not resident.
func (h *Hostile) Free(place device.Place) (free int64, err error) {
	err = h.attempt("Free", func() error {
		free, err = h.free(place)
		return err
	})
	return free, err
}

// free needs h.mu.
func (h *Hostile) free(place device.Place) (int64, error) {
	free, err := h.inner.Free(place)
	return max(free-h.occupied, 0), err
}

// Create implements device.Device.
func (h *Hostile) Create(size int64) (chunk device.Chunk, err error) {
	err = h.attempt("Create", func() error {
		if free, _ := h.free(h.Info().Place); size > free {
			return device.ErrNoMemory
		}
		if chunk, err = h.inner.Create(size); err == nil {
			h.holdChunk(chunk, size)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return chunk, h.soilChunk(chunk, size)
}

func (h *Hostile) holdChunk(chunk device.Chunk, size int64) {
	h.chunks[chunk] = size
	h.held.ChunkBytes += size
}

// soilChunk uses a mapping of its own, since the caller's first may be read-only or in another process.
func (h *Hostile) soilChunk(chunk device.Chunk, size int64) error {
	base, err := h.inner.Reserve(size)
	if err != nil {
		return err
	}
	if err = h.inner.Map(base, size, chunk, device.ReadWrite); err == nil {
		soil(base, size)
		err = h.inner.Unmap(base, size)
	}
	return errors.Join(err, h.inner.Unreserve(base, size))
}

// soil fills with garbage every page that a range touches.
func soil(at device.Ptr, size int64) {
	lead := int64(at % device.PageSize)
	memory := host.Bytes(at.Add(-lead), device.RoundUp(lead+size, device.PageSize))
	memory[0] = 0xA5
	for done := 1; done < len(memory); done *= 2 {
		copy(memory[done:], memory[:done])
	}
}

// Release implements device.Device.
func (h *Hostile) Release(chunk device.Chunk) error {
	return h.giveBack("Release", func() error {
		h.held.ChunkBytes -= h.chunks[chunk]
		delete(h.chunks, chunk)
		return h.inner.Release(chunk)
	})
}

// Export implements device.Device.
func (h *Hostile) Export(chunk device.Chunk) (export *os.File, err error) {
	err = h.attempt("Export", func() error {
		export, err = h.inner.Export(chunk)
		return err
	})
	return export, err
}

// Import implements device.Device.
func (h *Hostile) Import(export *os.File) (chunk device.Chunk, err error) {
	err = h.attempt("Import", func() error {
		stat, err := export.Stat()
		if err != nil {
			return err
		}
		if chunk, err = h.inner.Import(export); err == nil {
			h.holdChunk(chunk, stat.Size())
		}
		return err
	})
	return chunk, err
}

// Reserve implements device.Device.
func (h *Hostile) Reserve(size int64) (base device.Ptr, err error) {
	err = h.attempt("Reserve", func() error {
		base, err = h.inner.Reserve(size)
		return tally(&h.held.Reservations, +1, err)
	})
	return base, err
}

// Unreserve implements device.Device.
func (h *Hostile) Unreserve(base device.Ptr, size int64) error {
	return h.giveBack("Unreserve", func() error {
		return tally(&h.held.Reservations, -1, h.inner.Unreserve(base, size))
	})
}

// Map implements device.Device.
func (h *Hostile) Map(at device.Ptr, size int64, chunk device.Chunk, access device.Access) error {
	return h.attempt("Map", func() error {
		if err := h.inner.Map(at, size, chunk, access); err != nil {
			return err
		}
		h.mappings[at] = size
		h.held.Mappings++
		return nil
	})
}

// Unmap implements device.Device.
func (h *Hostile) Unmap(at device.Ptr, size int64) error {
	return h.giveBack("Unmap", func() error {
		h.withdraw("Unmap", extent{at, size})
		if err := h.inner.Unmap(at, size); err != nil {
			return err
		}
		for end := at.Add(size); at < end; {
			next := at.Add(h.mappings[at])
			delete(h.mappings, at)
			h.held.Mappings--
			at = next
		}
		return nil
	})
}

// Pin implements device.Device.
func (h *Hostile) Pin(memory []byte) error {
	return h.attempt("Pin", func() error { return tally(&h.held.Pinned, +1, h.inner.Pin(memory)) })
}

// Unpin implements device.Device.
func (h *Hostile) Unpin(memory []byte) error {
	return h.giveBack("Unpin", func() error {
		h.withdraw("Unpin", extentOf(memory))
		return tally(&h.held.Pinned, -1, h.inner.Unpin(memory))
	})
}

// AllocManaged implements device.Managed.
func (h *Hostile) AllocManaged(size int64) (base device.Ptr, err error) {
	err = h.attempt("AllocManaged", func() error {
		if free, _ := h.free(h.Info().Place); size > free-h.held.ManagedBytes {
			h.faults = append(h.faults, fmt.Sprintf(
				"AllocManaged of %d bytes beside %d others, with only %d free", size, h.held.ManagedBytes, free))
		}
		if base, err = h.inner.AllocManaged(size); err == nil {
			h.managed[base] = size
			h.held.ManagedBytes += size
		}
		return err
	})
	if err == nil {
		soil(base, size)
	}
	return base, err
}

// FreeManaged implements device.Managed.
func (h *Hostile) FreeManaged(base device.Ptr) error {
	return h.giveBack("FreeManaged", func() error {
		h.withdraw("FreeManaged", extent{base, h.managed[base]})
		h.held.ManagedBytes -= h.managed[base]
		delete(h.managed, base)
		return h.inner.FreeManaged(base)
	})
}

// Advise implements device.Managed.
func (h *Hostile) Advise(at device.Ptr, size int64, from, to device.Policy) error {
	return h.attempt("Advise", func() error { return h.inner.Advise(at, size, from, to) })
}

// Policy implements device.Managed.
func (h *Hostile) Policy(at device.Ptr, size int64) (policy device.Policy, err error) {
	err = h.attempt("Policy", func() error {
		policy, err = h.inner.Policy(at, size)
		return err
	})
	return policy, err
}

// LastPrefetch implements device.Managed.
func (h *Hostile) LastPrefetch(at device.Ptr, size int64) (places device.Places, err error) {
	err = h.attempt("LastPrefetch", func() error {
		places, err = h.inner.LastPrefetch(at, size)
		return err
	})
	return places, err
}

// Close implements device.Device.
func (h *Hostile) Close() error { return h.giveBack("Close", h.inner.Close) }
