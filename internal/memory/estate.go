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

// ErrNotKept means that memory is gone for good. After any other error, another daemon might reach it.
var ErrNotKept = errors.New("its memory was not handed over")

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

// Chunk claims a chunk, which is not imported until it is mapped.
func (e *Estate) Chunk(id uint64, size int64) (*Chunk, error) {
	chunk, ok := e.chunks[id]
	if !ok || chunk.size != size {
		return nil, ErrNotKept
	}
	delete(e.chunks, id)
	return chunk, nil
}

// HostChunk claims parked memory.
func (e *Estate) HostChunk(id uint64, size int64) (*HostChunk, error) {
	chunk, ok := e.parked[id]
	if !ok || chunk.size != size {
		return nil, ErrNotKept
	}
	if err := chunk.mmap(); err != nil {
		return nil, err
	}
	delete(e.parked, id)
	return chunk, nil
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
		return nil, fmt.Errorf("%w: %w", ErrNotKept, err)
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
	e.chunks, e.parked = nil, nil
}

// Abandon is for a daemon that cannot start. From now on the Keeper keeps whatever is freed, for the next.
func (e *Estate) Abandon() {
	e.ledger.abandoned.Store(true)
	e.Settle()
}

// Overhead returns the one chunk that the daemon uses for itself, mapped: the earlier daemon's if that
// can be mapped, or else a new one. It counts against no limit, and lasts until the ledger is closed.
func (e *Estate) Overhead() (at device.Ptr, inherited bool, err error) {
	l := e.ledger
	if l.overhead != nil {
		// Giving it up condemns every file on the device, so neither one failure nor a passing one will do.
		if err = l.overhead.MapAnywhere(); err != nil {
			err = l.overhead.MapAnywhere()
		}
		if err == nil || errors.Is(err, device.ErrPoisoned) || errors.As(err, new(shortage)) {
			return l.overhead.at, true, err
		}
		l.overhead.release()
	}
	if l.overhead, err = l.createChunkIn(&l.own, device.Granularity); err != nil {
		return 0, false, err
	}
	err = l.overhead.MapAnywhere()
	return l.overhead.at, false, err
}
