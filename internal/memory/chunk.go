package memory

import (
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"gpufs/device"
)

// MaxChunk is the largest chunk. The driver's cost is for each chunk, not each byte, but shrinking
// a file copies part of one.
const MaxChunk = 1 << 30

// descriptorsPerChunk covers the export and, on the host device, the memory behind it.
const descriptorsPerChunk = 2

// Chunk is physical device memory. It has one owner, whose lock guards it.
type Chunk struct {
	kept
	handle   device.Chunk
	imported bool // false for a chunk of an earlier daemon, until it is first mapped
	at       device.Ptr
	floating bool // mapped in a reservation of its own
	// exposed chunks may be mapped in other processes, so they never hold another file.
	exposed bool
}

// Plan divides a size, which is a multiple of device.Granularity, into the sizes of its chunks.
func (l *Ledger) Plan(total int64) []int64 {
	sizes := l.reservedSizes(total)
	for _, size := range sizes {
		total -= size
	}
	for ; total > 0; total -= MaxChunk {
		sizes = append(sizes, min(total, MaxChunk))
	}
	return sizes
}

// Chunks claims a chunk of each size, or none at all.
func (l *Ledger) Chunks(urgency Urgency, sizes ...int64) ([]*Chunk, error) {
	return claimAll(l, &l.onDevice, urgency, sizes, l.admit, l.createChunk)
}

// createdAtOnce hides the Keeper's round trips, each of which takes longer than the driver does.
const createdAtOnce = 8

// claimAll takes what it can from the cache, and creates the rest.
func claimAll[T interface {
	comparable
	reusable
}](l *Ledger, from *account, urgency Urgency, sizes []int64, admit func(int64, Urgency) error, create func(int64) (T, error)) ([]T, error) {
	var none T
	pieces := make([]T, len(sizes))
	attempt := func() error {
		var missing int64
		for i, size := range sizes {
			if pieces[i] == none {
				pieces[i], _ = l.fromCache(from, size).(T)
			}
			if pieces[i] == none {
				missing += size
			}
		}
		if missing == 0 {
			return nil
		}
		l.claiming.Lock()
		defer l.claiming.Unlock()
		if err := admit(missing, urgency); err != nil {
			return err
		}
		var creating errgroup.Group
		creating.SetLimit(createdAtOnce)
		for i, size := range sizes {
			if pieces[i] == none {
				creating.Go(func() (err error) {
					pieces[i], err = create(size)
					return err
				})
			}
		}
		return creating.Wait()
	}
	if err := l.claim(from, urgency, attempt); err != nil {
		for _, piece := range slices.DeleteFunc(pieces, func(piece T) bool { return piece == none }) {
			piece.Free()
		}
		return nil, err
	}
	return pieces, nil
}

func (l *Ledger) createChunk(size int64) (*Chunk, error) { return l.createChunkIn(&l.onDevice, size) }

func (l *Ledger) createChunkIn(in *account, size int64) (*Chunk, error) {
	c := &Chunk{}
	err := c.keep(l, in, size, func() (export *os.File, err error) {
		defer l.timeDriver(time.Now())
		if c.handle, err = l.dev.Create(size); err != nil {
			return nil, fromDriver(err, size)
		}
		c.imported = true
		// Exported at once, because only the process that created a chunk can do that.
		return l.dev.Export(c.handle)
	})
	if err != nil {
		c.releaseHandle()
		return nil, err
	}
	return c, nil
}

// Address implements Piece.
func (c *Chunk) Address() device.Ptr { return c.at }

// Expose returns the descriptor from which other processes import the chunk. The chunk owns it.
func (c *Chunk) Expose() *os.File {
	c.exposed = true
	return c.file
}

// MapAt moves the chunk's mapping to an address inside a reservation.
func (c *Chunk) MapAt(at device.Ptr) error {
	if c.at == at {
		return nil
	}
	c.Unmap()
	defer c.ledger.timeDriver(time.Now())
	if !c.imported {
		handle, err := c.ledger.dev.Import(c.file)
		if err != nil {
			return fromDriver(err, c.size)
		}
		c.handle, c.imported = handle, true
	}
	if err := c.ledger.dev.Map(at, c.size, c.handle, device.ReadWrite); err != nil {
		return fromDriver(err, c.size)
	}
	c.at = at
	return nil
}

// MapAnywhere maps the chunk at an address of its own.
func (c *Chunk) MapAnywhere() error {
	at, err := c.ledger.Reserve(c.size)
	if err != nil {
		return err
	}
	if err := c.MapAt(at); err != nil {
		c.ledger.Unreserve(at, c.size)
		return err
	}
	c.floating = true
	return nil
}

// Unmap removes the chunk's mapping, if it has one.
func (c *Chunk) Unmap() {
	if c.at == 0 {
		return
	}
	start := time.Now()
	c.ledger.complain(c.ledger.dev.Unmap(c.at, c.size))
	c.ledger.timeDriver(start)
	if c.floating {
		c.ledger.Unreserve(c.at, c.size)
	}
	c.at, c.floating = 0, false
}

// Free implements Piece.
func (c *Chunk) Free() {
	c.Unmap()
	c.ledger.toCache(c.account, c, !c.exposed)
}

func (c *Chunk) release() {
	defer c.ledger.timeDriver(time.Now())
	c.drop(c.releaseHandle)
}

func (c *Chunk) releaseHandle() {
	if c.imported {
		c.ledger.complain(c.ledger.dev.Release(c.handle))
	}
}

// roomyAddresses is the share of the 128 TiB of address space that generous reservations may take.
const roomyAddresses = 64 << 40

// CanSpareAddresses reports whether a reservation that is larger than needed should be made.
func (l *Ledger) CanSpareAddresses(size int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.addresses+size <= roomyAddresses
}

// Reserve claims address space.
func (l *Ledger) Reserve(size int64) (device.Ptr, error) {
	defer l.timeDriver(time.Now())
	base, err := l.dev.Reserve(size)
	if errors.Is(err, device.ErrNoMemory) {
		return 0, short(size, "the address space")
	}
	if err == nil {
		l.count(&l.addresses, size)
	}
	return base, err
}

// Unreserve frees address space in which nothing is mapped.
func (l *Ledger) Unreserve(base device.Ptr, size int64) {
	defer l.timeDriver(time.Now())
	l.complain(l.dev.Unreserve(base, size))
	l.count(&l.addresses, -size)
}

func (l *Ledger) count(counter *int64, change int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*counter += change
}
