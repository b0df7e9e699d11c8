// Package staging moves bytes between ordinary memory and a device, through a fixed pool of pinned
// buffers. It deals in device addresses, and knows nothing of files.
package staging

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"gpufs/device"
)

// BufferSize is the most that one copy moves: enough to reach the speed of the bus.
const BufferSize = 2 << 20

const (
	bufferCount = 64
	// essential buffers are never held between requests, so a request that waits for one soon gets it.
	essential = 24
)

// Buffer is pinned memory with a stream of its own, so waiting for the stream is waiting for the buffer.
type Buffer struct {
	Bytes  []byte
	Stream device.Stream
}

// Pool is safe for concurrent use.
type Pool struct {
	dev     device.Device
	memory  []byte
	pinned  bool
	workers chan struct{} // a token for each running bulk worker
	waits   atomic.Int64

	mu       sync.Mutex
	returned sync.Cond
	free     []*Buffer // a stack, so that the buffer in use is the one in the CPU's cache
}

// NewPool pins the pool's memory.
func NewPool(dev device.Device) (*Pool, error) {
	memory, err := unix.Mmap(-1, 0, bufferCount*BufferSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("cannot allocate staging buffers: %w", err)
	}
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // only a hint
	p := &Pool{dev: dev, memory: memory, workers: make(chan struct{}, maxWorkers)}
	p.returned.L = &p.mu
	err = dev.Pin(memory)
	p.pinned = err == nil
	for offset := 0; offset < len(memory) && err == nil; offset += BufferSize {
		var stream device.Stream
		if stream, err = dev.NewStream(); err == nil {
			p.free = append(p.free, &Buffer{memory[offset : offset+BufferSize], stream})
		}
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot set up staging buffers: %w", err), p.Close())
	}
	return p, nil
}

// Close needs every buffer to be back.
func (p *Pool) Close() error {
	var err error
	for _, buffer := range p.free {
		err = errors.Join(err, buffer.Stream.Close())
	}
	if p.pinned {
		err = errors.Join(err, p.dev.Unpin(p.memory))
	}
	return errors.Join(err, unix.Munmap(p.memory))
}

// Waits counts the times that a request waited for a buffer, or memory for the copies queued on it.
func (p *Pool) Waits() int64 { return p.waits.Load() }

// Do lends a buffer, and waits for whatever work was queued on its stream, even after an error.
func (p *Pool) Do(work func(*Buffer) error) error {
	buffer := p.take()
	defer p.give(buffer)
	return buffer.finish(work(buffer))
}

// finish waits for the stream, and returns the first error.
func (b *Buffer) finish(queueing error) error {
	if err := b.Stream.Sync(); queueing == nil {
		return err
	}
	return queueing
}

// take waits for a buffer. The caller must not be holding another.
func (p *Pool) take() *Buffer {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.free) == 0 {
		p.waits.Add(1)
		p.returned.Wait()
	}
	return p.pop()
}

// spare returns a buffer for work that only saves time, or nil if buffers are scarce.
func (p *Pool) spare() *Buffer {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.free) <= essential {
		return nil
	}
	return p.pop()
}

func (p *Pool) pop() *Buffer {
	buffer := p.free[len(p.free)-1]
	p.free = p.free[:len(p.free)-1]
	return buffer
}

// give takes back a buffer whose stream is idle.
func (p *Pool) give(buffer *Buffer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free = append(p.free, buffer)
	p.returned.Signal()
}
