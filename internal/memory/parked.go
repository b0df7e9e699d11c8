package memory

import (
	"math"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"gpufs/device/host"
)

// PinUnit is the piece in which a HostChunk is pinned. It is small because the driver stalls other
// calls while it pins. One copy must not span two pieces.
const PinUnit = 8 << 20

const pinPause = 20 * time.Millisecond

// HostChunk is host memory for a parked extent. Pinning is slow, so it starts unpinned.
type HostChunk struct {
	kept
	bytes  []byte
	pinned atomic.Int64 // the length of the pinned prefix

	mu       sync.Mutex // held while pinning or releasing
	released bool
}

// HostChunks claims host memory of each size, or none at all.
func (l *Ledger) HostChunks(urgency Urgency, sizes ...int64) ([]*HostChunk, error) {
	return claimAll(l, &l.onHost, urgency, sizes, l.admitOnHost, l.createHostChunk)
}

func (l *Ledger) admitOnHost(size int64, urgency Urgency) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.onHost.admit(size, urgency, room{l.limits.HostSize - l.onHost.held, "the mount's --host-size", math.MaxInt64})
}

// AvailableOnHost is how much more can be parked without disturbing any file.
func (l *Ledger) AvailableOnHost() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.limits.HostSize - l.onHost.held + l.onHost.idle
}

func (l *Ledger) createHostChunk(size int64) (*HostChunk, error) {
	c := &HostChunk{}
	if err := c.keep(l, &l.onHost, size, func() (*os.File, error) { return host.NewMemfd(size) }); err != nil {
		return nil, err
	}
	if err := c.mmap(); err != nil {
		l.toCache(c.account, c, false)
		return nil, err
	}
	return c, nil
}

func (c *HostChunk) mmap() (err error) {
	c.bytes, err = unix.Mmap(int(c.file.Fd()), 0, int(c.size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return os.NewSyscallError("mmap", err)
}

// Bytes is the chunk's memory.
func (c *HostChunk) Bytes() []byte { return c.bytes }

// WriteAt is quicker than Bytes for pages that do not exist yet, since the kernel need not zero or map them.
func (c *HostChunk) WriteAt(data []byte, offset int64) error {
	_, err := c.file.WriteAt(data, offset)
	return err
}

// Pinned is how many of the first bytes are pinned.
func (c *HostChunk) Pinned() int64 { return c.pinned.Load() }

// PinLater pins the chunk in the background, so that its next move runs at the speed of the bus.
func (c *HostChunk) PinLater() {
	l, left := c.ledger, c.size-c.Pinned()
	if c.size < PinUnit || left == 0 {
		return
	}
	l.unpinned.Add(left)
	go func() {
		defer l.unpinned.Add(-left)
		l.pinning.Lock()
		defer l.pinning.Unlock()
		for more := true; more; more = c.pinNext() {
			for l.moving.Load() > 0 {
				time.Sleep(pinPause)
			}
		}
	}()
}

// PausePinning keeps the driver free of background pinning until resume is called.
func (l *Ledger) PausePinning() (resume func()) {
	l.moving.Add(1)
	return func() { l.moving.Add(-1) }
}

func (c *HostChunk) pinNext() (more bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.released || c.Pinned() == c.size {
		return false
	}
	piece := c.piece(c.Pinned())
	_ = unix.Madvise(piece, unix.MADV_POPULATE_WRITE) // or else the driver does it, while other calls wait
	defer c.ledger.timeDriver(time.Now())
	if err := c.ledger.dev.Pin(piece); err != nil {
		c.ledger.log.WithError(err).Warn("cannot pin a parked file, which will move more slowly")
		return false
	}
	c.pinned.Add(int64(len(piece)))
	return true
}

func (c *HostChunk) piece(offset int64) []byte { return c.bytes[offset:min(offset+PinUnit, c.size)] }

// Free gives the chunk back. Only one that was worth pinning is worth keeping.
func (c *HostChunk) Free() { c.ledger.toCache(c.account, c, c.size >= PinUnit) }

func (c *HostChunk) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.released = true
	c.drop(func() {
		for offset := int64(0); offset < c.Pinned(); offset += PinUnit {
			c.ledger.complain(c.ledger.dev.Unpin(c.piece(offset)))
		}
		if c.bytes != nil {
			c.ledger.complain(unix.Munmap(c.bytes))
		}
	})
}
