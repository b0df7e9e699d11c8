package content

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/hint"
	"gpufs/internal/layout"
	"gpufs/internal/refusal"
	"gpufs/internal/staging"
)

// File is the bytes of one file. It is safe for concurrent use.
type File struct {
	store *Store
	id    uint64
	queue staging.Queue

	lastUse   atomic.Int64 // nanoseconds since 1970
	opens     atomic.Int32
	growing   atomic.Bool // has claimed memory since it was opened, so it probably will again
	unsynced  atomic.Bool
	slack     atomic.Bool // mirrors Store.slack
	relayouts atomic.Bool // set during a relayout, so that its own reclaimers do not wait for it

	// mu is the lease: shared to read, exclusive to write or to change what follows.
	mu     sync.RWMutex
	layout layout.Layout
	*extras
	address device.Ptr // of byte 0, if the file is one range on the device
	mapped  bool       // every extent on the device is at its proper address
	copies  bool       // some extent is on both the device and the host
	// Bytes between the size and the capacity are zero, unless staleTail is set or a client may write.
	staleTail bool
}

// extras is what few files have. It is replaced, never changed in place, so that the rest can share
// one empty value.
type extras struct {
	advice      hint.Advice
	lost        error // why the contents are gone
	attachments int
	writers     int // attachments that may write
	anchors     int // attachments that use this process's address
}

var noExtras extras

func (f *File) changeExtras(change func(*extras)) {
	changed := *f.extras
	change(&changed)
	f.extras = &changed
}

func (f *File) setAdvice(advice hint.Advice) {
	if f.extras == nil {
		f.extras = &noExtras
	}
	if !slices.Equal(advice, f.advice) {
		f.changeExtras(func(e *extras) { e.advice = advice })
	}
}

func (f *File) backend() layout.Backend { return f.store.backends[f.layout.Kind] }

// want asks for a capacity on the file's usual terms.
func (f *File) want(capacity int64) layout.Want {
	return layout.Want{Capacity: capacity, Pinned: f.attachments > 0, Anchored: f.anchors > 0, Advice: f.advice}
}

// derive updates what follows from the layout.
func (f *File) derive() {
	f.address, f.copies = 0, slices.ContainsFunc(f.layout.Extents, isCopied)
	if f.mapped {
		f.address = f.layout.Address()
	}
	f.noteSlack()
}

func isParked(e layout.Extent) bool   { return e.Device == nil }
func isResident(e layout.Extent) bool { return e.Device != nil }
func isCopied(e layout.Extent) bool   { return e.Device != nil && e.Host != nil }

func (f *File) noteSlack() {
	slack := f.layout.Capacity() > f.backend().Fit(f.layout, f.want(f.layout.Needed()))
	if f.slack.Swap(slack) == slack {
		return
	}
	s := f.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if slack {
		s.slack[f] = struct{}{}
	} else {
		delete(s.slack, f)
	}
}

// failure is why the file's bytes cannot be trusted, if they cannot.
func (f *File) failure() error {
	cause := f.lost
	if cause == nil {
		if cause = f.queue.Err(); cause == nil {
			return nil
		}
		cause = fmt.Errorf("a write did not reach the device: %w", cause)
	}
	return refusal.New(unix.EIO, "the contents are lost: %w; truncate the file to nothing or remove it", cause)
}

// lose keeps the file's size, so that it does not pass for empty, and frees its memory. An empty file loses
// only that.
func (f *File) lose(cause error) error {
	if f.layout.Size != 0 {
		f.changeExtras(func(e *extras) { e.lost = cause })
	}
	return f.relayout(edit{}, func(l layout.Layout) (layout.Layout, error) {
		return layout.Layout{Kind: l.Kind, Size: l.Size}, nil
	})
}

func (f *File) refuseIfAttached(action string) error {
	if f.attachments > 0 {
		return refusal.New(unix.EBUSY, "cannot %s a file that is attached; gpufs status shows by whom", action)
	}
	return nil
}

// Open notes a user of the file. While it has any, a file that keeps growing gets room ahead.
func (f *File) Open() { f.opens.Add(1) }

// Flush is for a writer that is closing. If it is the only user, the file's size is final enough.
func (f *File) Flush() error {
	if f.opens.Load() <= 1 {
		f.tidy()
	}
	return f.Sync()
}

// Close undoes Open.
func (f *File) Close() {
	if f.opens.Add(-1) == 0 {
		f.growing.Store(false)
		f.queue.Drain()
		f.tidy()
	}
}

// Sync returns when every earlier write is on the device.
func (f *File) Sync() error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.sync()
}

func (f *File) sync() error {
	if !f.unsynced.Load() {
		return f.failure()
	}
	f.queue.Drain()
	if err := f.failure(); err != nil {
		return err
	}
	f.unsynced.Store(false)
	return f.record(f.layout, State{})
}

// settle ends all staged work on the file's memory, which is about to change hands.
func (f *File) settle() {
	if f.queue.Drain() {
		f.store.pool.CountWait()
	}
}

// handOver parks what would die with this process.
func (f *File) handOver() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch err := f.sync(); {
	case f.lost != nil:
		return nil
	case f.queue.Err() != nil:
		return f.lose(f.queue.Err())
	case err != nil || f.layout.Kind != layout.UM:
		return err
	}
	return f.copyToHost(f.layout.Select(isResident), false, exchange)
}
