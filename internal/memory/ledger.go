// Package memory creates, counts and frees all the memory that files live in.
//
// A chunk is in one of three states: in use, by a file or as a region of small blocks; cached,
// unmapped and waiting for reuse; or on its way back to the driver. Nothing here zeroes memory:
// whoever claims a piece fills all of it before anyone can read it. Nothing here waits for streams
// either: whoever frees a piece has waited for the work that touches it.
package memory

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/bytesize"
	"gpufs/internal/refusal"
	"gpufs/internal/suballoc"
)

// Piece is device memory that belongs to one file: a *Chunk, a *Block or a *Managed.
type Piece interface {
	// Address is zero for a chunk that is not mapped.
	Address() device.Ptr
	Free()
}

// Keeper holds descriptors outside this process, so that what they refer to outlives it.
type Keeper interface {
	Keep(key string, file *os.File) error
	// Drop returns once the keeper has let go.
	Drop(key string)
}

// NoKeeper keeps nothing.
type NoKeeper struct{}

// Keep implements Keeper.
func (NoKeeper) Keep(string, *os.File) error { return nil }

// Drop implements Keeper.
func (NoKeeper) Drop(string) {}

// Limits are in bytes, but for Descriptors.
type Limits struct {
	Size        int64 // device memory
	KeepFree    int64 // device memory left to other programs
	Reserve     int64 // device memory held even when unused
	HostSize    int64 // host memory for parked files
	Descriptors int64
	NoCache     bool
}

// Urgency says how far a claim may go.
type Urgency int

const (
	// Needed runs the reclaimers before it gives up.
	Needed Urgency = iota
	// Optional takes only what is free already.
	Optional
	// Exchange replaces memory that is freed straight after, so it may pass the limits for that
	// moment. Otherwise a full mount could not shrink a file.
	Exchange
	// Overdraft may pass the limits for good, but only if the mount is still within them.
	Overdraft
)

// Reclaimer tries to free a number of bytes, and reports whether another call might free more.
type Reclaimer func(shortfall int64) (again bool)

// Ledger is safe for concurrent use.
//
// Lock order: borrowing, growing, claiming, releasing, mu. Only mu is never held across a driver call.
// Reclaimers run with none of them held.
type Ledger struct {
	dev    device.Device
	limits Limits
	keeper Keeper
	log    logrus.FieldLogger

	borrowing sync.RWMutex // shared by each Borrow
	growing   sync.Mutex   // one new region at a time
	claiming  sync.Mutex   // makes checking for room and taking it one step
	releasing sync.Mutex   // held while cached memory goes back

	blocks     suballoc.Allocator
	driverTime atomic.Int64
	abandoned  atomic.Bool  // the Keeper is told to drop nothing
	pinning    sync.Mutex   // one chunk is pinned at a time
	moving     atomic.Int32 // moves under way, for which pinning pauses
	unpinned   atomic.Int64 // bytes that wait to be pinned

	mu          sync.Mutex
	onDevice    account // chunks, regions and managed memory
	onHost      account
	own         account // just overhead
	overhead    *Chunk
	managed     int64 // the part of onDevice.held that the driver may not show as taken
	regions     map[suballoc.RegionID]*Chunk
	regionBytes int64
	blockBytes  int64
	addresses   int64 // reserved address space
	descriptors int64
	lastID      uint64
	janitor     *time.Timer // nil unless there is something to tidy
	closed      bool
}

// account counts one kind of memory.
type account struct {
	kind       string // as the Keeper knows it
	held       int64  // in every state
	idle       int64  // cached or on its way back
	overdrawn  int64  // to be given back, not reused, because a claim passed the limits
	cache      []cached
	reclaimers []Reclaimer
}

// New returns an empty ledger.
func New(dev device.Device, limits Limits, keeper Keeper, log logrus.FieldLogger) *Ledger {
	return &Ledger{
		dev: dev, limits: limits, keeper: keeper, log: log,
		onDevice: account{kind: "chunk"}, onHost: account{kind: "parked"}, own: account{kind: "overhead"},
		regions: map[suballoc.RegionID]*Chunk{},
	}
}

// Device is the device whose memory this is.
func (l *Ledger) Device() device.Device { return l.dev }

// Limits returns the limits.
func (l *Ledger) Limits() Limits { return l.limits }

// ReclaimWith sets what runs, in order and after the cache, when a claim does not fit.
// It must be called before the first claim.
func (l *Ledger) ReclaimWith(onDevice, onHost []Reclaimer) {
	l.onDevice.reclaimers, l.onHost.reclaimers = onDevice, onHost
}

// shortage is the cause of a claim that does not fit.
type shortage struct {
	bytes int64
	limit string
}

func (s shortage) Error() string {
	return "no space: " + s.limit + " is " + bytesize.Format(s.bytes) + " short"
}

func short(bytes int64, limit string) error {
	return refusal.New(unix.ENOSPC, "%w", shortage{bytes, limit})
}

// claim tries until the claim fits or there is nothing left to reclaim.
func (l *Ledger) claim(from *account, urgency Urgency, try func() error) error {
	var lack shortage
	var err error
	lacking := func() bool {
		err = try()
		return errors.As(err, &lack)
	}
	stillLacking := func() bool {
		if !lacking() {
			return false
		}
		if errors.Is(err, descriptorShortage{}) {
			l.emptyCaches()
		} else {
			l.emptyCache(from)
		}
		return lacking()
	}
	if !stillLacking() || urgency != Needed {
		return err
	}
	for _, reclaim := range from.reclaimers {
		for again := true; again; {
			again = reclaim(lack.bytes)
			l.borrowing.Lock()
			done := !stillLacking()
			l.borrowing.Unlock()
			if done {
				return err
			}
		}
	}
	return err
}

// Borrow starts a change whose claims, none of them Needed, end up free or within the reclaimers' reach.
// No claim is refused because of them before end is called.
func (l *Ledger) Borrow() (end func()) {
	l.borrowing.RLock()
	return l.borrowing.RUnlock
}

// room is how much more may be taken.
type room struct {
	allowed  int64
	limit    string // the one that says so
	physical int64  // for a claim that passes the limits
}

func (l *Ledger) room() (room, error) {
	defer l.timeDriver(time.Now())
	free, err := l.dev.Free(l.dev.Info().Place)
	l.mu.Lock()
	defer l.mu.Unlock()
	// Managed memory may move in at any time, and the driver does not say how much of it has.
	free -= l.managed
	if underCap := l.limits.Size - l.onDevice.held; underCap <= free-l.limits.KeepFree {
		return room{underCap, "the mount's --size", free}, err
	}
	return room{free - l.limits.KeepFree, "the device, less --keep-free,", free}, err
}

// admit needs l.claiming.
func (l *Ledger) admit(size int64, urgency Urgency) error {
	room, err := l.room()
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.onDevice.admit(size, urgency, room)
}

// admit needs the ledger's mu.
func (a *account) admit(size int64, urgency Urgency, r room) error {
	mayPass := urgency == Exchange || urgency == Overdraft && r.allowed >= 0
	switch {
	case size > r.allowed && !mayPass:
		return short(size-r.allowed, r.limit)
	case size > r.physical:
		return short(size-r.physical, "the device")
	}
	a.overdrawn = max(0, size-r.allowed)
	return nil
}

// Available is how many bytes of chunks could be claimed without disturbing any file.
func (l *Ledger) Available() (int64, error) {
	l.mu.Lock()
	idle := l.onDevice.idle
	l.mu.Unlock()
	room, err := l.room()
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(0, room.allowed+min(idle, l.onDevice.idle)) / device.Granularity * device.Granularity, err
}

// ClaimDescriptors counts descriptors that the caller is about to open. A negative count returns them.
func (l *Ledger) ClaimDescriptors(count int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if count > 0 && l.descriptors+count > l.limits.Descriptors {
		return refusal.New(unix.ENFILE, "%w", descriptorShortage{})
	}
	l.descriptors += count
	return nil
}

// descriptorShortage is a shortage that emptying either cache can end.
type descriptorShortage struct{}

func (descriptorShortage) Unwrap() error { return shortage{} }
func (descriptorShortage) Error() string {
	return "the daemon is at its limit of open files; raise it with ulimit -n or LimitNOFILE before mounting"
}

func (l *Ledger) timeDriver(start time.Time) { l.driverTime.Add(int64(time.Since(start))) }

// complain logs a failure to give something back, about which no caller could do anything.
func (l *Ledger) complain(err error) {
	if err != nil {
		l.log.WithError(err).Error("cannot give memory back")
	}
}

// fromDriver turns the driver's lack of memory, which it can have though it said there was room,
// into a shortage.
func fromDriver(err error, size int64) error {
	if errors.Is(err, device.ErrNoMemory) {
		return short(size, "the device")
	}
	return err
}
