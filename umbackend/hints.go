package umbackend

import (
	"errors"

	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/hint"
	"gpufs/internal/layout"
	"gpufs/internal/refusal"
)

// Honoured implements layout.Backend.
func (Backend) Honoured(policy device.Policy) device.Policy { return policy }

// Admit checks that hints may name these places. Pages that go to a GPU without room can hang it.
func (b Backend) Admit(places device.Places) error {
	for _, place := range places.List() {
		if place == device.CPU || place == b.dev.Info().Place {
			continue
		}
		err := b.ledger.AdmitManagedTo(place)
		if _, refused := refusal.Errno(err); err != nil && !refused {
			err = refusal.New(unix.EINVAL, "there is no usable gpu%d: %v", place, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Advise implements layout.Backend. After an error, the old advice holds.
func (b Backend) Advise(l layout.Layout, from, to hint.Advice) error {
	err := b.advise(l, from, to)
	if err != nil {
		err = errors.Join(err, b.advise(l, to, from))
	}
	return err
}

func (b Backend) advise(l layout.Layout, from, to hint.Advice) error {
	for change := range hint.Changes(from, to, l.Capacity()) {
		if err := b.dev.Advise(l.Address().Add(change.Offset), change.End-change.Offset, change.From, change.To); err != nil {
			return err
		}
	}
	return nil
}

// Advice asks the driver about each range that was given advice, and about the gaps between them.
func (b Backend) Advice(l layout.Layout, given hint.Advice) (hint.Advice, error) {
	var actual hint.Advice
	for piece := range given.Pieces(hint.ToEnd) {
		if size := min(piece.End, l.Capacity()) - piece.Offset; size > 0 {
			var err error
			if piece.Policy, err = b.dev.Policy(l.Address().Add(piece.Offset), size); err != nil {
				return nil, err
			}
		}
		if piece.Policy != (device.Policy{}) {
			actual = append(actual, piece)
		}
	}
	return actual, nil
}

// Prefetch returns when a range is at its new place.
func (b Backend) Prefetch(l layout.Layout, r hint.Range, to device.Place) error {
	if err := b.Admit(device.PlacesOf(to)); err != nil || r.Offset >= l.Size {
		return err
	}
	if r.End >= l.Size {
		r.End = l.Capacity() // the rest of the last page goes along, so that it is not split
	}
	return b.run(func(s device.Stream) error { return s.Prefetch(l.Address().Add(r.Offset), r.End-r.Offset, to) })
}

// Location is where the file was last prefetched to, or empty if its parts went different ways.
func (b Backend) Location(l layout.Layout) (device.Places, error) {
	if l.Size == 0 {
		return device.PlacesOf(b.dev.Info().Place), nil
	}
	return b.dev.LastPrefetch(l.Address(), l.Size)
}

// Discard brings the whole pages of a range to the GPU, and leaves their contents behind. The caller
// must overwrite them. A driver before CUDA 13 answers device.ErrUnsupported.
func (b Backend) Discard(l layout.Layout, r hint.Range) error {
	const page = 64 << 10 // a multiple of every host's page size
	start, end := device.RoundUp(r.Offset, page), r.End/page*page
	if start >= end {
		return nil
	}
	return b.run(func(s device.Stream) error { return s.Discard(l.Address().Add(start), end-start) })
}
