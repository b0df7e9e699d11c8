package suballoc

import "slices"

// subregionSize bounds every linear search: a subregion has room for only 128 holes.
const subregionSize = 64 << 10

// hole is a run of free bytes, with no free neighbour.
type hole struct{ start, end int64 }

func (h hole) size() int64 { return h.end - h.start }

// region records only its holes, so that blocks in use cost nothing.
type region struct {
	id     RegionID
	size   int64
	used   int64
	rank   int // its index in Allocator.ranked
	closed bool

	// A hole is listed, in address order, by the subregion of its last byte.
	// Blocks are cut from a hole's front, so allocating never moves it to another list.
	subregions [][]hole
	largest    maxTree // the size of each subregion's largest hole
	holeCount  int
}

// position is an index into a subregion's list of holes.
type position struct{ subregion, index int }

func subregionOf(offset int64) int { return int(offset / subregionSize) }

func newRegion(id RegionID, size int64) *region {
	count := subregionOf(size-1) + 1
	r := &region{id: id, size: size, subregions: make([][]hole, count), largest: newMaxTree(count)}
	r.insert(hole{0, size})
	return r
}

// alloc cuts a block from the lowest hole that fits. There must be one.
func (r *region) alloc(size int64) (offset int64) {
	at := position{subregion: r.largest.first(size)}
	for r.hole(at).size() < size {
		at.index++
	}
	offset = r.hole(at).start
	r.setStart(at, offset+size)
	r.used += size
	return offset
}

// take marks a range as used, unless some of it already is.
func (r *region) take(start, end int64) bool {
	at, ok := r.find(start)
	if !ok {
		return false
	}
	around := r.hole(at)
	if around.start > start || around.end < end {
		return false
	}
	r.setStart(at, end)
	if around.start < start {
		r.insert(hole{around.start, start})
	}
	r.used += end - start
	return true
}

// free marks a range as free, unless some of it already is.
func (r *region) free(start, end int64) bool {
	next, hasNext := r.find(start)
	if hasNext && r.hole(next).start < end {
		return false
	}
	freed := hole{start, end}
	previous, joinsPrevious := r.endingAt(start)
	if joinsPrevious {
		freed.start = r.hole(previous).start
	}
	if hasNext && r.hole(next).start == end {
		r.setStart(next, freed.start)
	} else {
		r.insert(freed)
	}
	if joinsPrevious {
		r.setStart(previous, start) // removed last, so that the maxima above it never dip
	}
	r.used -= end - start
	return true
}

func (r *region) hole(at position) hole { return r.subregions[at.subregion][at.index] }

// seek searches an offset's own subregion for the first hole that ends beyond it.
// If there is none, the position is the end of that list.
func (r *region) seek(offset int64) (at position, found bool) {
	at.subregion = subregionOf(offset)
	holes := r.subregions[at.subregion]
	for at.index < len(holes) && holes[at.index].end <= offset {
		at.index++
	}
	return at, at.index < len(holes)
}

// find returns the first hole that ends beyond an offset.
func (r *region) find(offset int64) (position, bool) {
	at, found := r.seek(offset)
	if found {
		return at, true
	}
	subregion, found := r.largest.next(at.subregion)
	return position{subregion: subregion}, found
}

func (r *region) endingAt(end int64) (position, bool) {
	at, found := r.seek(max(end-1, 0))
	return at, found && r.hole(at).end == end
}

func (r *region) insert(h hole) {
	at, _ := r.seek(h.end - 1)
	r.subregions[at.subregion] = slices.Insert(r.subregions[at.subregion], at.index, h)
	r.holeCount++
	r.resized(at.subregion, 0, h.size())
}

// setStart moves a hole's front, and removes the hole if that leaves nothing of it.
func (r *region) setStart(at position, start int64) {
	holes := r.subregions[at.subregion]
	old := holes[at.index]
	holes[at.index].start = start
	if start == old.end {
		r.subregions[at.subregion] = slices.Delete(holes, at.index, at.index+1)
		r.holeCount--
	}
	r.resized(at.subregion, old.size(), old.end-start)
}

// resized keeps r.largest true after one of a subregion's holes has changed size.
func (r *region) resized(subregion int, from, to int64) {
	switch largest := r.largest.get(subregion); {
	case to > largest:
		r.largest.set(subregion, to)
	case from == largest:
		for _, h := range r.subregions[subregion] {
			to = max(to, h.size())
		}
		r.largest.set(subregion, to)
	}
}
