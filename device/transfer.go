package device

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Transfer lends a stream and so many bytes of pinned memory, for a copy that is made too seldom to keep
// them. use must wait for the stream. It is not called for no bytes.
func Transfer(dev Device, size int, use func(stream Stream, pinned []byte) error) (err error) {
	if size == 0 {
		return nil
	}
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unix.Munmap(memory)) }()
	if err := dev.Pin(memory); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Unpin(memory)) }()
	stream, err := dev.NewStream()
	if err != nil {
		return err
	}
	return errors.Join(use(stream, memory), stream.Close())
}
