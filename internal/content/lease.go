package content

import (
	"cmp"
	"slices"
	"time"

	"gpufs/device"
	"gpufs/internal/layout"
)

// use is what a lease is for. The zero use reads from the host.
type use uint8

const (
	// write changes the file's bytes or its size.
	write use = 1 << iota
	// onDevice touches the bytes from the GPU, so it needs them there in one range.
	onDevice
	// exclusive changes no byte, but may change the layout.
	exclusive
)

func (u use) isExclusive() bool { return u&(write|exclusive) != 0 }

// lease is the way to a file's bytes. Until release, the layout is fit for the use and nobody else
// changes it.
func (f *File) lease(u use) error {
	start := now()
	f.lastUse.Store(start)
	if err := f.store.checkCanary(start); err != nil {
		return err
	}
	for !u.isExclusive() {
		f.mu.RLock()
		if f.ready(u) {
			return f.admit(u)
		}
		f.mu.RUnlock()
		if err := f.lease(u | exclusive); err != nil {
			return err
		}
		f.mu.Unlock()
	}
	f.mu.Lock()
	if err := f.prepare(u); err != nil {
		f.mu.Unlock()
		return err
	}
	return f.admit(u)
}

func (f *File) release(u use) {
	if u.isExclusive() {
		f.mu.Unlock()
	} else {
		f.mu.RUnlock()
	}
}

// Locked reports whether any lease would have to wait now.
func (f *File) Locked() bool {
	if !f.mu.TryRLock() {
		return true
	}
	f.mu.RUnlock()
	return false
}

func (f *File) ready(u use) bool {
	if len(f.layout.Extents) == 0 || f.address != 0 {
		return true
	}
	return f.mapped && u&onDevice == 0 && f.layout.Kind == layout.VMM
}

// prepare needs the exclusive lock.
func (f *File) prepare(u use) error {
	if !f.ready(u) {
		if err := f.remap(); err != nil {
			return err
		}
	}
	if !f.ready(u) {
		if err := f.wake(f.layout.Select(isParked)); err != nil {
			return err
		}
		if err := f.straighten(); err != nil {
			return err
		}
	}
	if u&write != 0 && f.copies {
		return f.dropCopies(isCopied)
	}
	return nil
}

// admit is the last step of a lease, which it releases if it fails.
func (f *File) admit(u use) error {
	if u&onDevice != 0 {
		f.queue.Drain()
	}
	err := f.failure()
	if err != nil {
		f.release(u)
	}
	return err
}

// Range is a file's bytes on the device.
type Range struct {
	At   device.Ptr
	Size int64
}

// leaseAll leases several files, which need not differ: the first for one use, and the rest for another.
func leaseAll(files []*File, first, rest use, work func() error) error {
	ordered := slices.SortedFunc(slices.Values(files), func(a, b *File) int { return cmp.Compare(a.id, b.id) })
	for _, f := range slices.Compact(ordered) {
		u := rest
		if f == files[0] {
			u = first
		}
		if err := f.lease(u); err != nil {
			return err
		}
		defer f.release(u)
	}
	return work()
}

// patience is how long a reclaimer waits for busy files, all of them together. It outlasts a read
// or a write on a busy machine, but not a claimant that is waiting for the reclaimer's own file.
const patience = 200 * time.Millisecond

// lockBefore takes the exclusive lock for a reclaimer, without counting as a use.
func (f *File) lockBefore(deadline time.Time) bool {
	if f.mu.TryLock() {
		return true
	}
	if f.relayouts.Load() || time.Now().After(deadline) {
		return false
	}
	locked, gaveUp := make(chan struct{}), make(chan struct{})
	go func() {
		f.mu.Lock()
		select {
		case locked <- struct{}{}:
		case <-gaveUp:
			f.mu.Unlock()
		}
	}()
	select {
	case <-locked:
		return true
	case <-time.After(time.Until(deadline)):
		close(gaveUp)
		return false
	}
}
