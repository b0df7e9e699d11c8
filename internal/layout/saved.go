package layout

import (
	"errors"
	"fmt"

	"gpufs/internal/codec"
	"gpufs/internal/memory"
	"gpufs/internal/suballoc"
)

// saved is a layout as another process can read it. The order of the fields is the saved format.
// The size is kept beside it, because that changes far more often.
type saved struct {
	_        struct{} `cbor:",toarray"`
	Kind     Kind
	Promised int64
	Lost     string // why the contents are gone, if they are
	Extents  []savedExtent
}

// savedExtent names memory by the IDs of its chunks, where zero is none.
type savedExtent struct {
	_            struct{} `cbor:",toarray"`
	Offset, Size int64
	Chunk, Host  uint64
	Region       suballoc.RegionID
	InRegion     int64
}

// Save encodes the layout, with the reason why its contents are lost, if any.
func (l Layout) Save(lost error) string {
	s := saved{Kind: l.Kind, Promised: l.Promised, Extents: make([]savedExtent, len(l.Extents))}
	if lost != nil {
		s.Lost = lost.Error()
	}
	for i, extent := range l.Extents {
		e := &s.Extents[i]
		e.Offset, e.Size = extent.Offset, extent.Size
		switch piece := extent.Device.(type) {
		case *memory.Chunk:
			e.Chunk = piece.ID()
		case *memory.Block:
			e.Region, e.InRegion = piece.Span().Region, piece.Span().Offset
		}
		if extent.Host != nil {
			e.Host = extent.Host.ID()
		}
	}
	return string(codec.Marshal(s))
}

var errManagedDied = errors.New("unified memory ends with the daemon, which died")

// Restore rebuilds a saved layout, unmapped. deviceLoss, unless nil, is why nothing on the device can
// be trusted. If the contents are lost, it says why, and the caller must free the layout's extents.
func Restore(data string, size int64, estate *memory.Estate, deviceLoss error) (l Layout, lost error) {
	var s saved
	l.Size = size
	if err := codec.Unmarshal([]byte(data), &s); err != nil || s.Kind > UM {
		return l, errors.New("its saved layout is damaged")
	}
	if l.Kind = s.Kind; s.Lost != "" {
		return l, errors.New(s.Lost)
	}
	l.Promised = s.Promised
	for _, e := range s.Extents {
		extent, err := e.restore(estate, deviceLoss)
		if l.Extents = append(l.Extents, extent); err != nil {
			return l, err
		}
	}
	if l.Capacity() < l.Needed() {
		return l, fmt.Errorf("its saved layout holds %d bytes of %d", l.Capacity(), l.Needed())
	}
	return l, nil
}

func (e savedExtent) restore(estate *memory.Estate, deviceLoss error) (extent Extent, err error) {
	extent = Extent{Offset: e.Offset, Size: e.Size}
	if e.Host != 0 {
		if extent.Host, err = estate.HostChunk(e.Host); err != nil {
			return extent, err
		}
	}
	var piece memory.Piece
	switch {
	case e.Chunk == 0 && e.Region == 0:
		err = errManagedDied
	case deviceLoss != nil:
		err = deviceLoss
	case e.Chunk != 0:
		piece, err = estate.Chunk(e.Chunk)
	default:
		piece, err = estate.Block(suballoc.Block{Region: e.Region, Offset: e.InRegion, Size: e.Size})
	}
	if err == nil {
		extent.Device = piece
	}
	if extent.Host != nil {
		return extent, nil
	}
	return extent, err
}
