package bench

import (
	"errors"

	"golang.org/x/sys/unix"

	"gpufs/device"
)

// bareMoves is the seconds that the driver takes for a model's bytes, without gpufs.
type bareMoves struct{ pinAndCopy, download, upload, bothWays figure }

func (s *suite) barePark(size int64) (bare bareMoves) {
	err := s.withDeviceMemory(size, func(stream device.Stream, at device.Ptr) error {
		memory, err := unix.Mmap(-1, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		if err != nil {
			return err
		}
		pinning, err := timed(func() error { return s.device.Pin(memory) })
		if err != nil {
			return errors.Join(err, unix.Munmap(memory))
		}
		moves := managed{suite: s}
		bare.download = moves.time(nil, func() error { return stream.Download(memory, at) }, stream.Sync)
		bare.upload = moves.time(nil, func() error { return stream.Upload(at, memory) }, stream.Sync)
		bare.bothWays = moves.bothWays(stream, memory, at)
		bare.pinAndCopy = measured(pinning+bare.download.value, bare.download.err)
		return errors.Join(s.device.Unpin(memory), unix.Munmap(memory))
	})
	if failed := (figure{err: err}); err != nil {
		return bareMoves{failed, failed, failed, failed}
	}
	return bare
}

// bothWays sends each half of the memory twice, in opposite directions at once.
func (m managed) bothWays(up device.Stream, memory []byte, at device.Ptr) figure {
	down, err := m.device.NewStream()
	if err != nil {
		return figure{err: err}
	}
	half := len(memory) / 2
	exchange := func() error {
		return errors.Join(up.Upload(at, memory[:half]), down.Download(memory[half:], at.Add(int64(half))))
	}
	took := m.time(nil, exchange, exchange, up.Sync, down.Sync)
	return measured(took.value, errors.Join(took.err, down.Close()))
}

// withDeviceMemory lends a stream, and a mapped chunk of this process's own.
func (s *suite) withDeviceMemory(size int64, use func(device.Stream, device.Ptr) error) (err error) {
	dev := s.device
	undo := func(step func() error) { err = errors.Join(err, step()) }
	stream, err := dev.NewStream()
	if err != nil {
		return err
	}
	defer undo(stream.Close)
	chunk, err := dev.Create(size)
	if err != nil {
		return err
	}
	defer undo(func() error { return dev.Release(chunk) })
	at, err := dev.Reserve(size)
	if err != nil {
		return err
	}
	defer undo(func() error { return dev.Unreserve(at, size) })
	if err := dev.Map(at, size, chunk, device.ReadWrite); err != nil {
		return err
	}
	defer undo(func() error { return dev.Unmap(at, size) })
	return use(stream, at)
}
