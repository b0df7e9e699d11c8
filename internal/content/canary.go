package content

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"gpufs/device"
	"gpufs/internal/memory"
	"gpufs/internal/staging"
)

// canary is a known pattern in device memory. A suspend or a reset that wipes files wipes it too.
type canary struct {
	at   device.Ptr
	loss error // why the earlier daemon's device memory is gone, if it is

	checking sync.Mutex
	checked  atomic.Int64 // by the wall clock, which runs on through a suspend
}

const (
	canarySize     = 4096
	canaryInterval = int64(time.Second)
)

var (
	canaryPattern = bytes.Repeat([]byte("gpufs canary\x00\xff\xa5\x5a"), canarySize/16)
	errWiped      = errors.New("GPU memory was wiped, as by a suspend or a reset")
)

func now() int64 { return time.Now().UnixNano() }

func (s *Store) inheritCanary(estate *memory.Estate) error {
	at, inherited, err := estate.Overhead()
	if err != nil {
		return err
	}
	s.canary.at, s.canary.loss = at, errWiped
	if inherited {
		if s.canary.loss = s.readCanary(); !errors.Is(s.canary.loss, errWiped) {
			return s.canary.loss
		}
	}
	return nil
}

// Begin follows the last Restore. Only now may a wiped canary be put back: had the daemon died with
// that done and the losses unrecorded, the next one would trust wiped files.
func (s *Store) Begin() error {
	s.canary.checked.Store(now())
	return s.pool.Do(func(buffer *staging.Buffer) error {
		return buffer.Stream.Upload(s.canary.at, buffer.Bytes[:copy(buffer.Bytes, canaryPattern)])
	})
}

func (s *Store) readCanary() error {
	return s.pool.Do(func(buffer *staging.Buffer) error {
		found := buffer.Bytes[:canarySize]
		if err := errors.Join(buffer.Stream.Download(found, s.canary.at), buffer.Stream.Sync()); err != nil {
			return err
		}
		if !bytes.Equal(found, canaryPattern) {
			return errWiped
		}
		return nil
	})
}

// checkCanary looks again if a suspend could have come since the last look. A loss is left to the next
// daemon to sort out, like any other that poisons this one.
func (s *Store) checkCanary(now int64) error {
	c := &s.canary
	fresh := func() bool { return max(now-c.checked.Load(), c.checked.Load()-now) < canaryInterval }
	if fresh() {
		return nil
	}
	c.checking.Lock()
	defer c.checking.Unlock()
	if fresh() {
		return nil
	}
	err := s.readCanary()
	if errors.Is(err, errWiped) {
		return fmt.Errorf("%w: %w", device.ErrPoisoned, err)
	}
	if err == nil {
		c.checked.Store(now)
	}
	return err
}
