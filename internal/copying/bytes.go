package copying

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"gpufs/internal/protocol"
)

// bufferSize is that of a plain read or write. A file that fits is not worth a request to the daemon.
const bufferSize = 1 << 20

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// Parts are sized to take about partTime, which is then how long a file is locked and an interrupt waits.
const (
	partTime     = 100 * time.Millisecond
	smallestPart = 4 << 20
	firstPart    = 32 << 20
	partGrowth   = 8
)

// mover copies a range to the same offsets.
type mover func(offset, end int64) error

// fill copies a source into an empty regular file.
func (p *Plan) fill(ctx context.Context, target, source *os.File) error {
	info, err := source.Stat()
	if err != nil {
		return err
	}
	size := info.Size()
	if !info.Mode().IsRegular() || size <= bufferSize {
		return p.stream(ctx, target, source)
	}
	call, direct := directCall(target, source)
	if call.Op == protocol.OpCopy {
		if err = call.Do(ctx, nil); err == nil {
			p.done.Add(size)
		}
	} else if err = target.Truncate(size); err == nil && direct {
		err = p.inParts(ctx, size, func(offset, end int64) error {
			call.Offset, call.End = offset, end
			return call.Do(ctx, nil)
		})
	}
	// The daemon declines some outside files.
	if err == nil && !direct || errors.Is(err, unix.EXDEV) || errors.Is(err, protocol.ErrUnreachable) {
		return p.inParts(ctx, size, plainMover(target, source))
	}
	return err
}

// directCall returns the request that has a daemon do the copying, if just one mount is involved.
func directCall(target, source *os.File) (call protocol.Call, ok bool) {
	// By descriptor, so that every part is of the same two files.
	to, from := protocol.Claim{Path: pathOf(target), Write: true}, protocol.Claim{Path: pathOf(source)}
	targetMount, _ := protocol.SocketOf(to.Path)
	sourceMount, _ := protocol.SocketOf(from.Path)
	switch {
	case targetMount != "" && sourceMount == "":
		call.Op, call.Claims, call.Outside = protocol.OpImport, []protocol.Claim{to}, source
	case targetMount == "" && sourceMount != "":
		call.Op, call.Claims, call.Outside = protocol.OpExport, []protocol.Claim{from}, target
	case targetMount != "" && sameFilesystem(target, source):
		call.Op, call.Claims = protocol.OpCopy, []protocol.Claim{to, from}
	}
	return call, call.Op != ""
}

func pathOf(file *os.File) string { return fmt.Sprint("/proc/self/fd/", file.Fd()) }

func sameFilesystem(a, b *os.File) bool {
	var first, second unix.Stat_t
	return unix.Fstat(int(a.Fd()), &first) == nil && unix.Fstat(int(b.Fd()), &second) == nil && first.Dev == second.Dev
}

func (p *Plan) inParts(ctx context.Context, size int64, move mover) error {
	for offset, part := int64(0), int64(firstPart); offset < size; {
		if err := ctx.Err(); err != nil {
			return err
		}
		start, end := time.Now(), min(offset+part, size)
		if err := move(offset, end); err != nil {
			return err
		}
		p.done.Add(end - offset)
		offset, part = end, nextPart(part, time.Since(start))
	}
	return nil
}

func nextPart(last int64, took time.Duration) int64 {
	next := int64(float64(last) * min(partTime.Seconds()/took.Seconds(), partGrowth))
	return min(max(next-next%smallestPart, smallestPart), protocol.MaxPart)
}

// plainMover reads and writes, on a few threads so that the two overlap.
func plainMover(target, source *os.File) mover {
	const threads = 4
	return func(offset, end int64) error {
		var group errgroup.Group
		group.SetLimit(threads)
		for at := offset; at < end; at += bufferSize {
			group.Go(func() error {
				buffer := buffers.Get().(*[bufferSize]byte)
				defer buffers.Put(buffer)
				n, err := source.ReadAt(buffer[:min(bufferSize, end-at)], at)
				if errors.Is(err, io.EOF) {
					return errors.New("the source shrank during the copy")
				} else if err == nil {
					_, err = target.WriteAt(buffer[:n], at)
				}
				return err
			})
		}
		return group.Wait()
	}
}

// stream copies to the end of the source, wherever that proves to be.
func (p *Plan) stream(ctx context.Context, target, source *os.File) error {
	defer context.AfterFunc(ctx, func() { // for pipes and terminals, which alone have deadlines
		_, _ = source.SetDeadline(time.Now()), target.SetDeadline(time.Now())
	})()
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for ctx.Err() == nil {
		n, err := source.Read(buffer[:])
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			_, err = target.Write(buffer[:n])
		}
		if err != nil {
			return err
		}
		p.done.Add(int64(n))
	}
	return ctx.Err()
}
