// Package suballoc divides regions of memory into blocks. It only keeps the books, and touches no device.
//
// Every request gets the lowest address that fits: the earliest region, and there the lowest offset.
// That keeps large spaces whole, and lets late regions drain so that they can be given back.
// Regions, and the subregions within each, track their largest free block, so the search is logarithmic.
package suballoc

import (
	"fmt"
	"slices"
	"sync"
)

// Alignment is the unit of every offset and size.
const Alignment = 256

// RegionID is the caller's name for a region.
type RegionID uint64

// Block is a range of a region.
type Block struct {
	Region       RegionID
	Offset, Size int64
}

func (b Block) end() int64 { return b.Offset + b.Size }

// Allocator is safe for concurrent use. The zero Allocator is ready, and has no regions.
type Allocator struct {
	mu      sync.Mutex
	regions map[RegionID]*region
	ranked  []*region // in order of preference; nil where a region was removed
	offers  maxTree   // by rank, the largest block that Alloc could take from each region
}

// AddRegion adds a free region, the least preferred so far.
// It panics if the ID is in use, or the size is not a positive multiple of Alignment.
func (a *Allocator) AddRegion(id RegionID, size int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.regions[id] != nil || size <= 0 || size%Alignment != 0 {
		panic(fmt.Sprintf("suballoc: cannot add region %d of %d bytes", id, size))
	}
	if a.regions == nil {
		a.regions = map[RegionID]*region{}
	}
	if len(a.ranked) == a.offers.len() {
		a.rerank()
	}
	r := newRegion(id, size)
	r.rank = len(a.ranked)
	a.regions[id], a.ranked = r, append(a.ranked, r)
	a.offer(r)
}

// rerank closes the gaps that removed regions left, and makes room for as many regions again.
func (a *Allocator) rerank() {
	a.ranked = slices.DeleteFunc(a.ranked, func(r *region) bool { return r == nil })
	a.offers = newMaxTree(2 * len(a.ranked))
	for rank, r := range a.ranked {
		r.rank = rank
		a.offer(r)
	}
}

// offer must follow every change to a region.
func (a *Allocator) offer(r *region) {
	if r.closed {
		a.offers.set(r.rank, 0)
	} else {
		a.offers.set(r.rank, r.largest.max())
	}
}

// RemoveEmpty removes a region if it holds no block, and reports whether it did.
func (a *Allocator) RemoveEmpty(id RegionID) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	r := a.regions[id]
	if r == nil || r.used > 0 {
		return false
	}
	delete(a.regions, id)
	a.ranked[r.rank] = nil
	a.offers.set(r.rank, 0)
	return true
}

// SetClosed says whether Alloc must skip a region, as while it is being emptied. It ignores an unknown ID.
func (a *Allocator) SetClosed(id RegionID, closed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if r := a.regions[id]; r != nil {
		r.closed = closed
		a.offer(r)
	}
}

// Alloc returns a block of this size, rounded up to a positive multiple of Alignment,
// or false if no open region has room.
func (a *Allocator) Alloc(size int64) (Block, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	size = max(size, Alignment)
	if size > a.offers.max() { // before rounding, which could overflow
		return Block{}, false
	}
	size = (size + Alignment - 1) &^ (Alignment - 1)
	r := a.ranked[a.offers.first(size)]
	offset := r.alloc(size)
	a.offer(r)
	return Block{r.id, offset, size}, true
}

// Take marks exactly this block as used, to rebuild saved state.
func (a *Allocator) Take(b Block) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	r := a.regionOf(b)
	if r == nil {
		return fmt.Errorf("block %+v is not an aligned part of any region", b)
	}
	if !r.take(b.Offset, b.end()) {
		return fmt.Errorf("block %+v is not free", b)
	}
	a.offer(r)
	return nil
}

// Free gives a block back, and reports whether that emptied its region.
// It panics if the block is not in use, since carrying on could give two owners the same bytes.
func (a *Allocator) Free(b Block) (regionEmpty bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	r := a.regionOf(b)
	if r == nil || !r.free(b.Offset, b.end()) {
		panic(fmt.Sprintf("suballoc: block %+v is not in use", b))
	}
	a.offer(r)
	return r.used == 0
}

// regionOf returns nil unless the block is aligned and lies within a region.
func (a *Allocator) regionOf(b Block) *region {
	r := a.regions[b.Region]
	if r == nil || b.Offset < 0 || b.Size <= 0 || b.Size > r.size-b.Offset || (b.Offset|b.Size)%Alignment != 0 {
		return nil
	}
	return r
}
