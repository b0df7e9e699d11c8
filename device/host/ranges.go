package host

import (
	"github.com/tidwall/btree"

	"gpufs/device"
)

// ranges is a set of disjoint address ranges, each with a value.
type ranges[V any] struct {
	byStart btree.Map[device.Ptr, span[V]]
}

type span[V any] struct {
	start, end device.Ptr
	value      V
}

func (r *ranges[V]) add(at device.Ptr, size int64, value V) {
	r.byStart.Set(at, span[V]{at, at.Add(size), value})
}

// last returns the last range that starts at or below an address.
func (r *ranges[V]) last(at device.Ptr) (found span[V]) {
	r.byStart.Descend(at, func(_ device.Ptr, s span[V]) bool {
		found = s
		return false
	})
	return found
}

func (r *ranges[V]) overlaps(at device.Ptr, size int64) bool {
	return r.last(at.Add(size-1)).end > at
}

// within reports whether a single range holds all of these addresses.
func (r *ranges[V]) within(at device.Ptr, size int64) bool {
	return r.last(at).end >= at.Add(size)
}

// cover returns the adjacent ranges that hold these addresses, or nil if there is a gap.
func (r *ranges[V]) cover(at device.Ptr, size int64) []span[V] {
	var spans []span[V]
	for end := at.Add(size); at < end; {
		s := r.last(at)
		if s.end <= at {
			return nil
		}
		spans, at = append(spans, s), s.end
	}
	return spans
}

// remove deletes the whole ranges that make up exactly these addresses.
func (r *ranges[V]) remove(at device.Ptr, size int64) bool {
	spans := r.cover(at, size)
	if spans == nil || spans[0].start != at || spans[len(spans)-1].end != at.Add(size) {
		return false
	}
	for _, s := range spans {
		r.byStart.Delete(s.start)
	}
	return true
}
