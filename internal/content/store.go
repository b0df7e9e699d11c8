// Package content holds the bytes of files: their layouts, the leases on them, staging, and moves.
// It knows files by number, and nothing of their names.
//
// Lock order: File.mu (two files in the order of their numbers), a file's staging queue, the ledger,
// Store.mu, and whatever the Recorder locks. Reclaimers run under the claimant's File.mu, so they
// wait only a moment for another file's, and then pass it over.
package content

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"gpufs/device"
	"gpufs/internal/hint"
	"gpufs/internal/layout"
	"gpufs/internal/memory"
	"gpufs/internal/staging"
	"gpufs/umbackend"
	"gpufs/vmmbackend"
)

// State is what must be known of a file to find its bytes again.
type State struct {
	Size, Allocated int64
	Layout          string // empty if it is as before
	Modified        bool   // the bytes are changing, not just moving
	Unsynced        bool   // acknowledged writes may not be on the device yet
}

// Recorder is told of each change to a file before it takes effect, and may refuse it.
type Recorder func(id uint64, state State) error

// Options configure a Store.
type Options struct {
	Spill  bool
	Record Recorder
	// Reap frees removed files that nobody uses. It is the first thing tried when memory is short,
	// so it may run under the lock of a file that is in use, but of no other.
	Reap func()
	Log  logrus.FieldLogger
}

// Store is all the files of one device. It is safe for concurrent use.
type Store struct {
	Options
	// Bytes moved between files and the host, on request.
	BytesRead, BytesWritten atomic.Int64

	ledger   *memory.Ledger
	pool     *staging.Pool
	um       umbackend.Backend
	backends [2]layout.Backend
	gpu      device.Place
	canary   canary
	spills   spills

	waking     sync.Mutex // two files that wake at once could each get half of the room
	shifting   sync.Mutex // a full device has room to exchange one chunk, not several
	compacting sync.Mutex
	scratch    sync.Mutex // lends the overhead chunk, after the canary, to one kernel

	mu        sync.RWMutex
	files     map[uint64]*File
	slack     map[*File]struct{} // those with memory to give back
	compactor *time.Timer        // nil unless a compaction is due
	closed    bool
}

// NewStore takes over a ledger. It must be given the files of the estate, by Restore, before any other.
func NewStore(ledger *memory.Ledger, estate *memory.Estate, options Options) (*Store, error) {
	pool, err := staging.NewPool(ledger.Device())
	if err != nil {
		estate.Abandon()
		ledger.Close()
		return nil, err
	}
	s := &Store{
		Options: options, ledger: ledger, pool: pool, gpu: ledger.Device().Info().Place,
		files: map[uint64]*File{}, slack: map[*File]struct{}{},
	}
	s.spills.progress.L = &s.spills.mu
	s.um = umbackend.New(ledger, s.run)
	s.backends = [...]layout.Backend{layout.VMM: vmmbackend.New(ledger), layout.UM: s.um}
	onDevice := []memory.Reclaimer{once(options.Reap), once(s.trimAll), s.compactFor}
	if options.Spill {
		onDevice = append(onDevice, s.spillFor)
	}
	// A spill claims host memory under its victims' locks, which reaping one of them would wait for.
	ledger.ReclaimWith(onDevice, []memory.Reclaimer{s.dropCopiesFor})
	if err := s.inheritCanary(estate); err != nil {
		estate.Abandon()
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func once(reclaim func()) memory.Reclaimer {
	return func(int64) bool {
		reclaim()
		return false
	}
}

func (s *Store) run(work func(device.Stream) error) error {
	return s.pool.Do(func(buffer *staging.Buffer) error { return work(buffer.Stream) })
}

// Ledger is the store's memory.
func (s *Store) Ledger() *memory.Ledger { return s.ledger }

// Waits counts the times that a request waited for staging.
func (s *Store) Waits() int64 { return s.pool.Waits() }

// Empty is the saved layout of a new file.
func Empty(kind layout.Kind) string { return emptyLayouts[kind] }

var emptyLayouts = [...]string{layout.Layout{Kind: layout.VMM}.Save(nil), layout.Layout{Kind: layout.UM}.Save(nil)}

// Create adds an empty file.
func (s *Store) Create(id uint64, kind layout.Kind, advice hint.Advice) *File {
	f := &File{store: s, id: id, layout: layout.Layout{Kind: kind}, mapped: true}
	f.setAdvice(s.Honoured(kind, advice))
	s.add(f)
	return f
}

// Restore adds a file of an earlier daemon. One whose contents are gone comes back as lost.
func (s *Store) Restore(id uint64, size int64, saved string, advice hint.Advice, estate *memory.Estate) error {
	restored, err := layout.Restore(saved, size, estate, s.canary.loss)
	// A client may have written past the end.
	f := &File{store: s, id: id, layout: restored, staleTail: true}
	f.setAdvice(s.Honoured(restored.Kind, advice))
	s.add(f)
	if errors.As(err, new(layout.Loss)) {
		return f.lose(err)
	}
	if err != nil {
		return err
	}
	f.derive()
	// An extent that has only its host copy left must not pass for resident with the daemon after this.
	if current := restored.Save(nil); current != saved {
		return f.record(restored, State{Layout: current})
	}
	return nil
}

func (s *Store) add(f *File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files[f.id] = f
}

// File returns a file, or nil.
func (s *Store) File(id uint64) *File {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.files[id]
}

func (s *Store) all() []*File {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(s.files))
}

// Remove frees a file that nobody uses or will use.
func (s *Store) Remove(id uint64) {
	f := s.File(id)
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.settle()
	f.layout.FreeExcept(layout.Layout{}, s.ledger)
	packed := f.layout.Packed()
	f.layout = layout.Layout{}
	f.derive()

	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.files, id)
	if packed {
		s.compactLater()
	}
}

// Close frees all files and all memory.
func (s *Store) Close() error {
	s.stopBackground()
	for _, f := range s.all() {
		s.Remove(f.id)
	}
	s.ledger.Close()
	return s.pool.Close()
}

func (s *Store) stopBackground() {
	s.mu.Lock()
	s.closed = true
	if s.compactor != nil {
		s.compactor.Stop()
	}
	s.mu.Unlock()
	s.compacting.Lock()
	defer s.compacting.Unlock()
	s.spills.running.Wait()
}

// TakeBack undoes HandOver in the next daemon, before other files take the room that um files had.
// One that does not fit tries again at its next use. Parked memory is pinned anew.
func (s *Store) TakeBack() {
	for _, f := range s.all() {
		f.mu.RLock()
		managed := f.layout.Kind == layout.UM
		for _, extent := range f.layout.Extents {
			if extent.Host != nil && !managed {
				extent.Host.PinLater()
			}
		}
		f.mu.RUnlock()
		if managed && f.lease(0) == nil {
			f.release(0)
		}
	}
}

// HandOver leaves every file where a new daemon will find it whole. Nobody may be using the store.
// After an error it can go on serving.
func (s *Store) HandOver() error {
	for _, f := range s.all() {
		if err := f.handOver(); err != nil {
			return err
		}
	}
	return nil
}
