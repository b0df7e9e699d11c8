package memory

import (
	"errors"
	"fmt"
	"os"

	"gpufs/device"
	"gpufs/internal/suballoc"
)

// Estate is the memory that an earlier daemon left with the Keeper. Files claim their parts of it,
// and Settle frees the rest. It is for one goroutine.
type Estate struct {
	ledger *Ledger
	chunks map[uint64]*Chunk
	parked map[uint64]*HostChunk
}

var errNotKept = errors.New("its memory was not handed over")

// Inherit takes over those of the descriptors that are chunks, and deletes them from the map.
func (l *Ledger) Inherit(files map[string]*os.File) *Estate {
	estate := &Estate{l, map[uint64]*Chunk{}, map[uint64]*HostChunk{}}
	for key, file := range files {
		var kind string
		k := kept{ledger: l, file: file}
		if _, err := fmt.Sscanf(key, keyFormat, &kind, &k.id, &k.size); err != nil {
			continue
		}
		switch kind {
		case l.own.kind:
			k.account = &l.own
			l.overhead = &Chunk{kept: k}
		case l.onDevice.kind:
			k.account = &l.onDevice
			// Which chunks clients have mapped is not known, so none is reused.
			estate.chunks[k.id] = &Chunk{kept: k, exposed: true}
		case l.onHost.kind:
			k.account = &l.onHost
			estate.parked[k.id] = &HostChunk{kept: k}
		default:
			continue
		}
		delete(files, key)
		k.account.held += k.size
		l.descriptors += descriptorsPerChunk
		l.lastID = max(l.lastID, k.id)
	}
	return estate
}

func take[T any](from map[uint64]*T, id uint64) (*T, error) {
	found, ok := from[id]
	if !ok {
		return nil, errNotKept
	}
	delete(from, id)
	return found, nil
}

// Chunk claims a chunk, which is not imported until it is mapped.
func (e *Estate) Chunk(id uint64) (*Chunk, error) { return take(e.chunks, id) }

// HostChunk claims parked memory.
func (e *Estate) HostChunk(id uint64) (*HostChunk, error) {
	chunk, err := take(e.parked, id)
	if err != nil {
		return nil, err
	}
	return chunk.mapped()
}

// Block claims part of a region.
func (e *Estate) Block(span suballoc.Block) (*Block, error) {
	l := e.ledger
	if chunk, ok := e.chunks[uint64(span.Region)]; ok {
		if err := l.openRegion(chunk); err != nil {
			return nil, err
		}
		delete(e.chunks, chunk.id)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.blocks.Take(span); err != nil {
		return nil, fmt.Errorf("%w: %w", errNotKept, err)
	}
	return l.blockAt(span), nil
}

// Settle frees what no file has claimed.
func (e *Estate) Settle() {
	for _, chunk := range e.chunks {
		chunk.Free()
	}
	for _, chunk := range e.parked {
		e.ledger.toCache(chunk.account, chunk, false)
	}
}

// Overhead returns the one chunk that the daemon uses for itself, mapped: the earlier daemon's if that
// can be mapped, or else a new one. It counts against no limit, and lasts until the ledger is closed.
func (e *Estate) Overhead() (at device.Ptr, inherited bool, err error) {
	l := e.ledger
	if l.overhead != nil {
		if l.overhead.MapAnywhere() == nil {
			return l.overhead.at, true, nil
		}
		l.overhead.release()
	}
	if l.overhead, err = l.createChunkIn(&l.own, device.Granularity); err != nil {
		return 0, false, err
	}
	err = l.overhead.MapAnywhere()
	return l.overhead.at, false, err
}
