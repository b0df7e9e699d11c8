package staging

import (
	"errors"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"gpufs/device"
)

// maxWorkers bounds all bulk transfers together, and leaves buffers and a core or two for requests.
var maxWorkers = min(max(runtime.GOMAXPROCS(0)*7/8, 2), 16)

// Piece fills or empties the bytes at an offset within a bulk transfer. Calls run concurrently.
type Piece func(bytes []byte, offset int64) error

// Upload fills a device range on many threads, because one thread copies far slower than the bus.
func (p *Pool) Upload(dst device.Ptr, size int64, fill Piece) error {
	return p.bulk(size, maxWorkers, func(buffer *Buffer, offset int64, bytes []byte) error {
		if err := fill(bytes, offset); err != nil {
			return err
		}
		return buffer.Stream.Upload(dst.Add(offset), bytes)
	}, nil)
}

// Download is the reverse of Upload.
func (p *Pool) Download(src device.Ptr, size int64, empty Piece) error {
	return p.download(src, size, maxWorkers, empty)
}

// DownloadInOrder is Download on one thread.
func (p *Pool) DownloadInOrder(src device.Ptr, size int64, empty Piece) error {
	return p.download(src, size, 1, empty)
}

func (p *Pool) download(src device.Ptr, size int64, workers int, empty Piece) error {
	return p.bulk(size, workers, func(buffer *Buffer, offset int64, bytes []byte) error {
		return buffer.Stream.Download(bytes, src.Add(offset))
	}, empty)
}

// bulk hands out the pieces of a transfer in order. start queues a piece's copy, and arrived, unless
// nil, runs when the copy is done.
func (p *Pool) bulk(size int64, workers int, start func(*Buffer, int64, []byte) error, arrived Piece) error {
	var next atomic.Int64
	worker := func() error {
		p.workers <- struct{}{}
		defer func() { <-p.workers }()
		// With two lanes, one is on the bus while the CPU works on the other.
		lanes := []lane{{Buffer: p.take()}}
		if second := p.spare(); second != nil {
			lanes = append(lanes, lane{Buffer: second})
		}
		var err error
		for turn := 0; err == nil; turn++ {
			l := &lanes[turn%len(lanes)]
			if err = l.complete(arrived); err != nil {
				break
			}
			if l.offset = next.Add(BufferSize) - BufferSize; l.offset >= size {
				break
			}
			l.bytes = l.Bytes[:min(BufferSize, size-l.offset)]
			err = start(l.Buffer, l.offset, l.bytes)
		}
		for i := range lanes {
			if err != nil {
				next.Store(size) // stops the other workers
				err = errors.Join(err, lanes[i].complete(nil))
			} else {
				err = lanes[i].complete(arrived)
			}
			p.give(lanes[i].Buffer)
		}
		return err
	}
	var group errgroup.Group
	for range min(int64(workers), (size+BufferSize-1)/BufferSize) {
		group.Go(worker)
	}
	return group.Wait()
}

// lane is a buffer and the piece that is under way in it, if bytes is not nil.
type lane struct {
	*Buffer
	offset int64
	bytes  []byte
}

func (l *lane) complete(arrived Piece) error {
	bytes := l.bytes
	if bytes == nil {
		return nil
	}
	l.bytes = nil
	if err := l.Stream.Sync(); err != nil || arrived == nil {
		return err
	}
	return arrived(bytes, l.offset)
}
