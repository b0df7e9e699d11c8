package memory

import (
	"cmp"
	"slices"
	"time"

	"gpufs/device"
)

// How long unused memory is kept. Host memory waits longer because pinning it again is slow.
const (
	deviceIdle = time.Second
	hostIdle   = time.Minute
	sweepEvery = deviceIdle / 4
)

// reusable is a *Chunk or a *HostChunk.
type reusable interface {
	Size() int64
	Free()
	release()
}

// cached is a freed chunk. One that may not be reused only waits to be released, off the request path.
type cached struct {
	chunk    reusable
	reusable bool
	since    time.Time
}

func (l *Ledger) toCache(in *account, chunk reusable, mayReuse bool) {
	l.mu.Lock()
	in.idle += chunk.Size()
	if in.overdrawn > 0 { // a claim that finds its chunk in the cache is checked against no limit
		in.overdrawn, mayReuse = in.overdrawn-chunk.Size(), false
	}
	cache := !l.limits.NoCache && !l.closed
	if cache {
		in.cache = append(in.cache, cached{chunk, mayReuse, time.Now()})
		l.scheduleSweep()
	}
	l.mu.Unlock()
	if !cache {
		chunk.release()
	}
}

// fromCache returns the newest chunk of exactly this size, or nil.
func (l *Ledger) fromCache(from *account, size int64) reusable {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, entry := range slices.Backward(from.cache) {
		if entry.reusable && entry.chunk.Size() == size {
			from.cache = slices.Delete(from.cache, i, i+1)
			from.idle -= size
			return entry.chunk
		}
	}
	return nil
}

// evict releases the cached chunks that pick chooses, oldest first. It calls pick under l.mu.
func (l *Ledger) evict(from *account, pick func(cached) bool) {
	l.releasing.Lock()
	defer l.releasing.Unlock()
	var picked []reusable
	l.mu.Lock()
	from.cache = slices.DeleteFunc(from.cache, func(entry cached) bool {
		if !pick(entry) {
			return false
		}
		picked = append(picked, entry.chunk)
		return true
	})
	l.mu.Unlock()
	for _, chunk := range picked {
		chunk.release()
	}
}

func (l *Ledger) emptyCache(from *account) {
	if from == &l.onDevice {
		l.FreeEmptyRegions()
	}
	l.evict(from, func(cached) bool { return true })
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.limits.Reserve > 0 {
		l.scheduleSweep()
	}
}

func (l *Ledger) emptyCaches() {
	l.emptyCache(&l.onDevice)
	l.emptyCache(&l.onHost)
}

// Shed gives cached device memory back now, down to the reserve.
func (l *Ledger) Shed() { l.shed(0) }

// shed releases even a chunk that is only in part beyond the reserve, and claims the other part anew.
func (l *Ledger) shed(idleFor time.Duration) {
	l.FreeEmptyRegions()
	var shed int64
	l.evict(&l.onDevice, func(entry cached) bool {
		beyondReserve := l.onDevice.held - shed - l.limits.Reserve
		if entry.reusable && (time.Since(entry.since) < idleFor || beyondReserve < device.Granularity) {
			return false
		}
		shed += entry.chunk.Size()
		return true
	})
	if err := l.FillReserve(); err != nil {
		l.log.WithError(err).Warn("cannot claim all of --reserve")
	}
}

// scheduleSweep needs l.mu.
func (l *Ledger) scheduleSweep() {
	if l.janitor == nil && !l.closed {
		l.janitor = time.AfterFunc(sweepEvery, l.sweep)
	}
}

// sweep runs only while cached memory is growing old, so an idle mount has no timer.
func (l *Ledger) sweep() {
	l.mu.Lock()
	l.janitor = nil
	l.mu.Unlock()

	start := time.Now()
	l.shed(deviceIdle)
	l.evict(&l.onHost, func(entry cached) bool { return !entry.reusable || time.Since(entry.since) >= hostIdle })

	l.mu.Lock()
	defer l.mu.Unlock()
	young := func(entry cached) bool { return start.Sub(entry.since) < deviceIdle }
	if len(l.onHost.cache) > 0 || slices.ContainsFunc(l.onDevice.cache, young) {
		l.scheduleSweep()
	}
}

// FillReserve claims memory until the reserve is held. Each chunk is half of what is still missing,
// so that any size can be put together from them.
func (l *Ledger) FillReserve() error {
	if l.limits.Reserve == 0 {
		return nil
	}
	l.claiming.Lock()
	defer l.claiming.Unlock()
	for {
		l.mu.Lock()
		missing, closed := l.limits.Reserve-l.onDevice.held, l.closed
		l.mu.Unlock()
		if missing <= 0 || closed {
			return nil
		}
		size := min(device.RoundUp((missing+1)/2, device.Granularity), MaxChunk)
		if err := l.admit(size, Optional); err != nil {
			return err
		}
		chunk, err := l.createChunk(size)
		if err != nil {
			return err
		}
		chunk.Free()
	}
}

// reservedSizes picks cached chunks to make up part of a size, if there is a reserve to draw on.
// It passes over those so small that the file would have many.
func (l *Ledger) reservedSizes(total int64) (picked []int64) {
	if l.limits.Reserve == 0 {
		return nil
	}
	l.mu.Lock()
	entries := slices.Clone(l.onDevice.cache)
	l.mu.Unlock()
	slices.SortFunc(entries, func(a, b cached) int { return cmp.Compare(b.chunk.Size(), a.chunk.Size()) })
	for _, entry := range entries {
		if size := entry.chunk.Size(); entry.reusable && size <= total && size >= min(total, MaxChunk)/8 {
			picked, total = append(picked, size), total-size
		}
	}
	return picked
}

// Close releases the cache. Every piece must have been freed.
func (l *Ledger) Close() {
	l.claiming.Lock()
	defer l.claiming.Unlock()
	l.mu.Lock()
	l.closed = true
	if l.janitor != nil {
		l.janitor.Stop()
	}
	l.mu.Unlock()
	l.emptyCaches()
	if l.overhead != nil {
		l.overhead.Free()
	}
}
