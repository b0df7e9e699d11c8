package layout

import (
	"errors"

	"gpufs/device"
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

// Loss is why a file's contents are gone for good.
type Loss struct{ error }

var (
	errDamaged     = Loss{errors.New("its saved layout is damaged")}
	errManagedDied = Loss{errors.New("unified memory ends with the daemon, which died")}
)

// Restore rebuilds a saved layout, unmapped. deviceLoss, unless nil, is why nothing on the device can
// be trusted. An error that is no Loss may pass. After any, the caller must free the layout's extents.
func Restore(data string, size int64, estate *memory.Estate, deviceLoss error) (Layout, error) {
	var s saved
	l := Layout{Size: size}
	if err := codec.Unmarshal([]byte(data), &s); err != nil || s.Kind > UM {
		return l, errDamaged
	}
	switch l.Kind, l.Promised = s.Kind, s.Promised; {
	case s.Lost != "":
		return l, Loss{errors.New(s.Lost)}
	case !s.holds(size):
		return l, errDamaged
	}
	for _, e := range s.Extents {
		extent, err := e.restore(estate, deviceLoss)
		if l.Extents = append(l.Extents, extent); errors.Is(err, memory.ErrNotKept) {
			err = Loss{err}
		}
		if err != nil {
			return l, err
		}
	}
	return l, nil
}

// holds reports whether every byte of a file would lie in an extent that its backend could have made.
// The estate checks that each extent's memory has its size.
func (s saved) holds(size int64) bool {
	var start, end int64 // of the extent before
	for i, e := range s.Extents {
		follows := e.Offset <= end && (i == 0 || e.Offset > start && e.Offset+e.Size > end)
		alone, whole := len(s.Extents) == 1 && e.Offset == 0, e.Size%device.Granularity == 0
		valid := whole && e.Region == 0
		if s.Kind == UM {
			valid = valid && alone && e.Chunk == 0
		} else if e.Size <= memory.MaxBlock {
			valid = alone && e.Size%suballoc.Alignment == 0 && e.Chunk == 0
		}
		if !follows || !valid || e.Size <= 0 {
			return false
		}
		start, end = e.Offset, e.Offset+e.Size
	}
	return min(size, s.Promised) >= 0 && max(size, s.Promised) <= end
}

func (e savedExtent) restore(estate *memory.Estate, deviceLoss error) (extent Extent, err error) {
	extent = Extent{Offset: e.Offset, Size: e.Size}
	if e.Host != 0 {
		if extent.Host, err = estate.HostChunk(e.Host, e.Size); err != nil {
			return extent, err
		}
	}
	var piece memory.Piece
	switch {
	case e.Chunk == 0 && e.Region == 0:
		err = errManagedDied
	case deviceLoss != nil:
		err = Loss{deviceLoss}
	case e.Chunk != 0:
		piece, err = estate.Chunk(e.Chunk, e.Size)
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
