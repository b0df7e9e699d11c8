package memory

import (
	"errors"

	"gpufs/device"
	"gpufs/internal/suballoc"
)

// MaxBlock is the largest block: half of the smallest chunk.
const MaxBlock = device.Granularity / 2

// A new region is an eighth of all the others, which bounds the waste, up to maxRegion.
const (
	regionGrowth = 8
	maxRegion    = 64 << 20
)

// Block is part of a region, a chunk that small files share.
type Block struct {
	region       *Chunk
	offset, size int32
}

// Block claims at most MaxBlock bytes, rounded up to suballoc.Alignment.
func (l *Ledger) Block(urgency Urgency, size int64) (*Block, error) {
	block := l.carve(size)
	if block != nil {
		return block, nil
	}
	err := l.claim(&l.onDevice, urgency, func() (err error) {
		l.growing.Lock()
		defer l.growing.Unlock()
		for block = l.carve(size); block == nil && err == nil; block = l.carve(size) {
			err = l.addRegion(urgency)
		}
		if block != nil {
			return nil
		}
		return err
	})
	return block, err
}

func (l *Ledger) carve(size int64) *Block {
	l.mu.Lock()
	defer l.mu.Unlock()
	span, ok := l.blocks.Alloc(size)
	if !ok {
		return nil
	}
	return l.blockAt(span)
}

// blockAt needs l.mu.
func (l *Ledger) blockAt(span suballoc.Block) *Block {
	l.blockBytes += span.Size
	return &Block{l.regions[span.Region], int32(span.Offset), int32(span.Size)}
}

func (l *Ledger) addRegion(urgency Urgency) error {
	l.mu.Lock()
	size := min(device.RoundUp(l.regionBytes/regionGrowth+1, device.Granularity), maxRegion)
	l.mu.Unlock()
	chunks, err := l.Chunks(Optional, size)
	if errors.As(err, new(shortage)) {
		if urgency == Needed {
			urgency = Optional // the caller runs the reclaimers, which may make room in a region instead
		}
		chunks, err = l.Chunks(urgency, device.Granularity)
	}
	if err != nil {
		return err
	}
	if err := l.openRegion(chunks[0]); err != nil {
		chunks[0].Free()
		return err
	}
	return nil
}

func (l *Ledger) openRegion(chunk *Chunk) error {
	if err := chunk.MapAnywhere(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.regions[suballoc.RegionID(chunk.id)] = chunk
	l.regionBytes += chunk.size
	l.blocks.AddRegion(suballoc.RegionID(chunk.id), chunk.size)
	return nil
}

// FreeEmptyRegions moves them to the cache. It is left to the janitor and to claims that lack room, so that a file which comes
// and goes does not map and unmap a region each time.
func (l *Ledger) FreeEmptyRegions() {
	l.releasing.Lock()
	defer l.releasing.Unlock()
	var empty []*Chunk
	l.mu.Lock()
	for id, chunk := range l.regions {
		if l.blocks.RemoveEmpty(id) {
			delete(l.regions, id)
			l.regionBytes -= chunk.size
			empty = append(empty, chunk)
		}
	}
	l.mu.Unlock()
	for _, chunk := range empty {
		chunk.Free()
	}
}

// Span says where the block lies.
func (b *Block) Span() suballoc.Block {
	return suballoc.Block{Region: suballoc.RegionID(b.region.id), Offset: int64(b.offset), Size: int64(b.size)}
}

// Address implements Piece.
func (b *Block) Address() device.Ptr { return b.region.at.Add(int64(b.offset)) }

// Free implements Piece.
func (b *Block) Free() {
	l := b.region.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	l.blockBytes -= int64(b.size)
	if empty := l.blocks.Free(b.Span()); empty {
		l.scheduleSweep()
	}
}

// Regions describes the regions.
func (l *Ledger) Regions() []suballoc.RegionStats { return l.blocks.Regions() }

// Occupancy is the used share of each equal cell of a region.
func (l *Ledger) Occupancy(id suballoc.RegionID, cells int) []float64 {
	return l.blocks.Occupancy(id, cells)
}

// SetRegionClosed keeps new blocks out of a region, so that it can be emptied.
func (l *Ledger) SetRegionClosed(id suballoc.RegionID, closed bool) { l.blocks.SetClosed(id, closed) }

// Scattered is the free space inside regions, and their whole size.
func (l *Ledger) Scattered() (free, total int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.regionBytes - l.blockBytes, l.regionBytes
}
