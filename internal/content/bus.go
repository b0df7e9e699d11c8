package content

import (
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/layout"
	"gpufs/internal/memory"
)

// busTurn is the most that a move queues at once, because other files' copies wait behind it.
const busTurn = 128 << 20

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

// parkCold copies to host memory that has no pages yet. Threads that share a memfd contend for its
// locks, and all of them do only as much as two or three would with a memfd each.
func (s *Store) parkCold(moves []move) error {
	const worthThreads = 3
	var total, largest int64
	for _, m := range moves {
		total, largest = total+m.to.Size, max(largest, m.to.Size)
	}
	if total <= worthThreads*largest {
		for _, m := range moves {
			if err := s.cross(m.to, m.from.Device, true); err != nil {
				return err
			}
		}
		return nil
	}
	defer s.ledger.PausePinning()()
	var threads errgroup.Group
	for _, m := range moves {
		threads.Go(func() error {
			return s.pool.DownloadInOrder(m.from.Device, m.to.Size, func(piece []byte, offset int64) error {
				return m.to.Host.WriteAt(piece, m.to.HostOffset+offset)
			})
		})
	}
	return threads.Wait()
}
