// Package layout says where a file's bytes lie. A Layout is a value: changing a file makes a new one,
// which may share memory with the old. An extent keeps its index in every layout that shares it.
package layout

import (
	"iter"
	"slices"
	"sort"

	"gpufs/device"
	"gpufs/internal/memory"
)

// Kind is a kind of memory, and names its Backend.
type Kind uint8

// The kinds. Their numbers are part of the saved format.
const (
	VMM Kind = iota
	UM
)

// KindNames are as users write them.
var KindNames = []string{VMM: "vmm", UM: "um"}

func (k Kind) String() string { return KindNames[k] }

// Layout is the memory of one file.
type Layout struct {
	Kind Kind
	Size int64
	// Promised is the capacity that fallocate asked for, which is not slack.
	Promised int64
	// Extents are in order and leave no gap. They overlap only while a change of skew is half done,
	// and then the later one holds the bytes.
	Extents []Extent
	// Base starts the reservation in which chunks are mapped end to end, if there is one yet.
	Base     device.Ptr
	Reserved int64
}

// Extent is one piece of a file. It is on the device, or parked on the host, or equal on both.
type Extent struct {
	Offset int64 // in the file; the first one is minus the skew
	Size   int64
	Device memory.Piece
	Host   *memory.HostChunk
}

// End is the offset after the extent.
func (e Extent) End() int64 { return e.Offset + e.Size }

// Chunk returns the extent's device memory if that is a chunk.
func (e Extent) Chunk() (*memory.Chunk, bool) {
	chunk, ok := e.Device.(*memory.Chunk)
	return chunk, ok
}

// Extent returns the zero Extent for an index past the last.
func (l Layout) Extent(i int) Extent {
	if i < len(l.Extents) {
		return l.Extents[i]
	}
	return Extent{}
}

// Edit returns a copy whose extents can be changed.
func (l Layout) Edit() Layout {
	l.Extents = slices.Clone(l.Extents)
	return l
}

// Skew is how far into its first extent the file starts.
func (l Layout) Skew() int64 { return -l.Extent(0).Offset }

// Capacity is the size to which the file can grow in the memory that it has.
func (l Layout) Capacity() int64 { return l.Extent(max(0, len(l.Extents)-1)).End() }

// Needed is the capacity that is not slack.
func (l Layout) Needed() int64 { return max(l.Size, l.Promised) }

// Allocated is the size of all the extents.
func (l Layout) Allocated() (total int64) {
	for _, extent := range l.Extents {
		total += extent.Size
	}
	return total
}

// Packed reports whether the file is a block of a shared region, or a parked one.
func (l Layout) Packed() bool { return len(l.Extents) == 1 && l.Extents[0].Size < device.Granularity }

// Select returns the indexes of the extents that match.
func (l Layout) Select(match func(Extent) bool) (indexes []int) {
	for i, extent := range l.Extents {
		if match(extent) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// Sizes returns the sizes of some extents.
func (l Layout) Sizes(indexes []int) []int64 {
	sizes := make([]int64, len(indexes))
	for n, i := range indexes {
		sizes[n] = l.Extents[i].Size
	}
	return sizes
}

// Address is where byte 0 is, if the whole file is one range on the device, and otherwise zero.
func (l Layout) Address() device.Ptr {
	if len(l.Extents) == 0 {
		return l.Base
	}
	for span := range l.Spans(0, l.Capacity()) {
		if span.Size == l.Capacity() {
			return span.Device
		}
	}
	return 0
}

// Span is a range of a file that is contiguous in memory: on the device, unless Host is set.
type Span struct {
	Offset, Size int64
	Device       device.Ptr
	Host         *memory.HostChunk
	HostOffset   int64
}

// Bytes is the memory of a span on the host.
func (s Span) Bytes() []byte { return s.Host.Bytes()[s.HostOffset:][:s.Size] }

// Cut returns the part of a span between two offsets in the file, which may be empty.
func (s Span) Cut(offset, end int64) Span {
	offset, end = max(offset, s.Offset), min(end, s.Offset+s.Size)
	if skip := offset - s.Offset; s.Host != nil {
		s.HostOffset += skip
	} else if s.Device != 0 {
		s.Device = s.Device.Add(skip)
	}
	s.Offset, s.Size = offset, max(0, end-offset)
	return s
}

// OnDevice spans the extent's device memory.
func (e Extent) OnDevice() Span {
	return Span{Offset: e.Offset, Size: e.Size, Device: e.Device.Address()}
}

// OnHost spans the extent's host memory.
func (e Extent) OnHost() Span { return Span{Offset: e.Offset, Size: e.Size, Host: e.Host} }

// Spans yields the fewest spans that make up a range, from the device where there is a choice.
func (l Layout) Spans(offset, end int64) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		var run Span
		after := sort.Search(len(l.Extents), func(i int) bool { return l.Extents[i].Offset > offset })
		for i := max(after-1, 0); i < len(l.Extents) && max(offset, l.Extents[i].Offset) < end; i++ {
			span, limit := l.Extents[i].OnHost(), end
			if l.Extents[i].Device != nil {
				span = l.Extents[i].OnDevice()
			}
			if i+1 < len(l.Extents) {
				limit = min(end, l.Extents[i+1].Offset)
			}
			span = span.Cut(offset, limit)
			if run.Device != 0 && run.Device.Add(run.Size) == span.Device {
				run.Size += span.Size
				continue
			}
			if run.Size > 0 && !yield(run) {
				return
			}
			run = span
		}
		if run.Size > 0 {
			yield(run)
		}
	}
}

// FreeExcept frees the memory that another layout does not share. It serves both to finish a change
// and to undo one.
func (l Layout) FreeExcept(kept Layout, ledger *memory.Ledger) {
	moving := l.Base != 0 && l.Base != kept.Base
	for i, extent := range l.Extents {
		if extent.Host != nil && extent.Host != kept.Extent(i).Host {
			extent.Host.Free()
		}
		if extent.Device != nil && extent.Device != kept.Extent(i).Device {
			extent.Device.Free()
		} else if chunk, ok := extent.Chunk(); ok && moving && uint64(chunk.Address()-l.Base) < uint64(l.Reserved) {
			chunk.Unmap()
		}
	}
	if moving {
		ledger.Unreserve(l.Base, l.Reserved)
	}
}
