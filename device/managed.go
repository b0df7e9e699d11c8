package device

// Managed is unified memory, whose pages migrate between the host and the GPUs.
type Managed interface {
	// AllocManaged does not check for room. Asking for more than is free can hang a GPU.
	AllocManaged(size int64) (Ptr, error)
	FreeManaged(base Ptr) error
	// Advise replaces the policy `from`, which the whole range has now, with `to`.
	// Ranges round outward to pages.
	Advise(at Ptr, size int64, from, to Policy) error
	// Policy reports the advice that holds throughout a range.
	Policy(at Ptr, size int64) (Policy, error)
	// LastPrefetch is empty unless all of a range was last prefetched to one place.
	LastPrefetch(at Ptr, size int64) (Places, error)
}

// PageSize is the unit in which managed memory takes advice.
const PageSize = 4096

// Place is where memory can reside: the CPU, or a GPU by its ordinal.
type Place int

// CPU is host memory.
const CPU Place = -1

// MaxGPUs bounds the ordinals.
const MaxGPUs = 63

// Places is a set of places.
type Places uint64

// PlacesOf returns the set that holds only place.
func PlacesOf(place Place) Places { return 1 << (place - CPU) }

// List returns the members, the CPU first.
func (s Places) List() []Place {
	var list []Place
	for place := CPU; place < MaxGPUs; place++ {
		if s&PlacesOf(place) != 0 {
			list = append(list, place)
		}
	}
	return list
}

// Policy is the advice on a range of managed memory. The zero Policy is no advice.
type Policy struct {
	ReadMostly bool
	Preferred  Places // at most one
	AccessedBy Places
}
