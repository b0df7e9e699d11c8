package content

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"gpufs/device"
	"gpufs/internal/layout"
)

// spills tracks the files that are being parked to make room.
type spills struct {
	choosing sync.Mutex // one choice of victims at a time
	running  sync.WaitGroup

	mu       sync.Mutex
	progress sync.Cond // signals a change of pending
	pending  int64     // device bytes that running spills have yet to free
	freed    int64     // by all spills so far
}

// spillFor is the last reclaimer. It returns at the first chunk that comes free, so that the claimant
// can get on while the rest of the victim leaves.
func (s *Store) spillFor(shortfall int64) bool {
	sp := &s.spills
	sp.mu.Lock()
	before := sp.freed
	sp.mu.Unlock()
	s.startSpill(shortfall)

	sp.mu.Lock()
	defer sp.mu.Unlock()
	for sp.pending > 0 && sp.freed == before {
		sp.progress.Wait()
	}
	return sp.freed != before
}

// startSpill reports whether running spills will free so many bytes. If they cannot, it starts none.
func (s *Store) startSpill(shortfall int64) bool {
	sp := &s.spills
	deadline := time.Now().Add(patience) // from before the queue, so that the waits in it do not add up
	sp.choosing.Lock()
	defer sp.choosing.Unlock()
	sp.mu.Lock()
	shortfall -= sp.pending
	hostRoom := s.ledger.AvailableOnHost() - sp.pending
	sp.mu.Unlock()
	if shortfall <= 0 {
		return true
	}

	var victims []*File
	var total int64
	for _, f := range s.spillOrder(&hostRoom) {
		if total >= shortfall || total+hostRoom < shortfall || !f.lockBefore(deadline) {
			continue
		}
		size := sum(f.layout.Sizes(f.spillable()))
		if size == 0 || size > hostRoom {
			f.mu.Unlock()
			continue
		}
		victims, total, hostRoom = append(victims, f), total+size, hostRoom-size
	}
	if total < shortfall {
		for _, f := range victims {
			f.mu.Unlock()
		}
		return false
	}
	sp.advance(total, 0)
	sp.running.Go(func() {
		for _, f := range victims {
			f.spill()
			f.mu.Unlock()
		}
	})
	return true
}

func (sp *spills) advance(pending, freed int64) {
	sp.mu.Lock()
	defer sp.mu.Unlock()
	sp.pending += pending
	sp.freed += freed
	sp.progress.Broadcast()
}

// spillOrder puts files that prefer the CPU first, and then the least recently used. It adds the host
// copies of resident files to hostRoom, since each is either used or dropped when needed.
func (s *Store) spillOrder(hostRoom *int64) []*File {
	prefersCPU := map[*File]bool{}
	files := s.byRecency(func(f *File) bool {
		*hostRoom += sum(f.layout.Sizes(f.layout.Select(isCopied)))
		indexes := f.spillable()
		if slices.ContainsFunc(indexes, func(i int) bool { return f.prefers(f.layout.Extents[i], device.CPU) }) {
			prefersCPU[f] = true
		}
		return len(indexes) > 0
	})
	rank := func(f *File) int {
		if prefersCPU[f] {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(files, func(a, b *File) int { return rank(a) - rank(b) })
	return files
}

// byRecency returns the files that match, least recently used first. A file that is too busy to look
// at is included, for the caller to wait for or pass over.
func (s *Store) byRecency(match func(*File) bool) []*File {
	lastUse := map[*File]int64{}
	files := slices.DeleteFunc(s.all(), func(f *File) bool {
		if f.mu.TryRLock() {
			defer f.mu.RUnlock()
			if !match(f) {
				return true
			}
		}
		lastUse[f] = f.lastUse.Load()
		return false
	})
	slices.SortFunc(files, func(a, b *File) int { return cmp.Compare(lastUse[a], lastUse[b]) })
	return files
}

// spillable leaves out packed files, which would free no chunk.
func (f *File) spillable() []int {
	if f.attachments > 0 || f.layout.Kind != layout.VMM || f.layout.Packed() {
		return nil
	}
	return f.layout.Select(func(e layout.Extent) bool { return isResident(e) && !f.prefers(e, f.store.gpu) })
}

// spill parks the file an extent at a time, each of which is free for the claimant at once.
func (f *File) spill() {
	var err error
	for _, i := range f.spillable() {
		size, freed := f.layout.Extents[i].Size, int64(0)
		if err == nil {
			if err = f.park([]int{i}); err == nil {
				freed = size
			}
		}
		f.store.spills.advance(-size, freed)
	}
	if err != nil {
		f.store.Log.WithError(err).Warn("cannot spill a file")
	}
}
