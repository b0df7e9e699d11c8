package content

import (
	"cmp"

	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/hint"
	"gpufs/internal/layout"
	"gpufs/internal/memory"
	"gpufs/internal/staging"
)

// move fills a span from another of the same size, or from data, or with neither, with zeros.
type move struct {
	to, from layout.Span
	data     []byte // in one move at most, and no more than a staging buffer
}

// fill gives all the memory that next has and current lacks its contents: the file's bytes, and zeros
// around them and in the hole.
func (s *Store) fill(next, current layout.Layout, e edit) error {
	source := cmp.Or(e.source, &current)
	hole, kept := e.hole, min(next.Size, source.Size)
	var moves []move
	add := func(fresh layout.Span) {
		done := fresh.Offset
		zeroUpTo := func(end int64) {
			if gap := fresh.Cut(done, end); gap.Size > 0 {
				moves = append(moves, move{to: gap})
			}
		}
		if head := fresh.Cut(0, int64(len(e.head))); head.Size > 0 {
			moves, done = append(moves, move{to: head, data: e.head}), head.Size
		}
		for _, part := range []layout.Span{fresh.Cut(0, min(hole.Offset, kept)), fresh.Cut(hole.End, kept)} {
			for from := range source.Spans(part.Offset, part.Offset+part.Size) {
				zeroUpTo(from.Offset)
				done = from.Offset + from.Size
				moves = append(moves, move{to: fresh.Cut(from.Offset, done), from: from})
			}
		}
		zeroUpTo(hint.ToEnd)
	}
	for i, extent := range next.Extents {
		if extent.Device != nil && extent.Device != current.Extent(i).Device {
			add(extent.OnDevice())
		}
		if extent.Host != nil && extent.Host != current.Extent(i).Host {
			add(extent.OnHost())
		}
	}
	return s.execute(moves)
}

// execute returns when the moves are done. Those within the device share one wait.
func (s *Store) execute(moves []move) error {
	var onDevice []move
	for _, m := range moves {
		var err error
		switch {
		case m.to.Host == nil && m.from.Host == nil:
			onDevice = append(onDevice, m)
		case m.from.Size == 0:
			clear(m.to.Bytes())
		case m.to.Host == nil:
			err = s.cross(m.from, m.to.Device, false)
		case m.from.Host == nil:
			err = s.cross(m.to, m.from.Device, true)
		default:
			copy(m.to.Bytes(), m.from.Bytes())
		}
		if err != nil {
			return err
		}
	}
	if len(onDevice) == 0 {
		return nil
	}
	return s.pool.Do(func(buffer *staging.Buffer) (err error) {
		for i := 0; i < len(onDevice) && err == nil; i++ {
			switch m := onDevice[i]; {
			case m.data != nil:
				err = buffer.Stream.Upload(m.to.Device, buffer.Bytes[:copy(buffer.Bytes, m.data)])
			case m.from.Size == 0:
				err = buffer.Stream.Zero(m.to.Device, m.to.Size)
			default:
				err = buffer.Stream.Copy(m.to.Device, m.from.Device, m.to.Size)
			}
		}
		return err
	})
}

// busTurn is the most that a move queues at once, because other files' copies wait behind it.
const busTurn = 64 << 20

// cross copies between parked memory and the device: directly as far as it is pinned, and through
// staging beyond.
func (s *Store) cross(host layout.Span, at device.Ptr, toHost bool) error {
	defer s.ledger.PausePinning()()
	bytes := host.Bytes()
	direct := min(max(host.Host.Pinned()-host.HostOffset, 0), host.Size)
	for done := int64(0); done < direct; {
		err := s.run(func(stream device.Stream) (err error) {
			for turnEnd := min(done+busTurn, direct); done < turnEnd && err == nil; {
				end := min(device.RoundUp(host.HostOffset+done+1, memory.PinUnit)-host.HostOffset, direct)
				if toHost {
					err = stream.Download(bytes[done:end], at.Add(done))
				} else {
					err = stream.Upload(at.Add(done), bytes[done:end])
				}
				done = end
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	rest := bytes[direct:]
	if !toHost {
		return s.pool.Upload(at.Add(direct), int64(len(rest)), func(piece []byte, offset int64) error {
			copy(piece, rest[offset:])
			return nil
		})
	}
	return s.pool.Download(at.Add(direct), int64(len(rest)), func(piece []byte, offset int64) error {
		// Only a hint: one call for the whole piece is far cheaper than a fault for each page.
		_ = unix.Madvise(rest[offset:][:len(piece)], unix.MADV_POPULATE_WRITE)
		copy(rest[offset:], piece)
		return nil
	})
}
