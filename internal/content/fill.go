package content

import (
	"cmp"

	"gpufs/internal/hint"
	"gpufs/internal/layout"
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
	var onDevice, cold []move
	for _, m := range moves {
		var err error
		switch {
		case m.to.Host == nil && m.from.Host == nil:
			onDevice = append(onDevice, m)
		case m.from.Size == 0:
			clear(m.to.Bytes())
		case m.to.Host == nil:
			err = s.cross(m.from, m.to.Device, false)
		case m.from.Host == nil && m.to.Host.Pinned() == 0:
			cold = append(cold, m)
		case m.from.Host == nil:
			err = s.cross(m.to, m.from.Device, true)
		default:
			copy(m.to.Bytes(), m.from.Bytes())
		}
		if err != nil {
			return err
		}
	}
	if err := s.parkCold(cold); err != nil || len(onDevice) == 0 {
		return err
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
