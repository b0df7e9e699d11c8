package devicetest

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"gpufs/device"
)

// extent is a range of device or host addresses; a host device has one address space for both.
type extent struct {
	at   device.Ptr
	size int64
}

func extentOf(memory []byte) extent {
	return extent{device.Ptr(reflect.ValueOf(memory).Pointer()), int64(len(memory))}
}

func (e extent) overlaps(other extent) bool {
	return max(e.at, other.at) < min(e.at.Add(e.size), other.at.Add(other.size))
}

// work is one queued call.
type work struct {
	method  string
	run     func() error
	touches []extent
}

// delayedStream runs nothing until Sync.
type delayedStream struct {
	hostile *Hostile
	inner   device.Stream

	syncing sync.Mutex // keeps work in order when goroutines Sync at once; taken before hostile.mu
	queue   []*work    // work leaves only once it has finished
}

// NewStream implements device.Device.
func (h *Hostile) NewStream() (stream device.Stream, err error) {
	err = h.attempt("NewStream", func() error {
		inner, err := h.inner.NewStream()
		if err != nil {
			return err
		}
		delayed := &delayedStream{hostile: h, inner: inner}
		h.streams[delayed] = struct{}{}
		h.held.Streams++
		stream = delayed
		return nil
	})
	return stream, err
}

// withdraw needs h.mu. Work that still touches memory that is going away is a fault,
// and is dropped so that the test lives to report it.
func (h *Hostile) withdraw(method string, memory extent) {
	for stream := range h.streams {
		stream.queue = slices.DeleteFunc(stream.queue, func(w *work) bool {
			touched := slices.ContainsFunc(w.touches, memory.overlaps)
			if touched {
				h.faults = append(h.faults, fmt.Sprintf(
					"%s of %d bytes at %#x under a queued %s", method, memory.size, memory.at, w.method))
			}
			return touched
		})
	}
}

func (s *delayedStream) enqueue(method string, run func() error, touches ...extent) error {
	return s.hostile.attempt(method, func() error {
		s.queue = append(s.queue, &work{method, run, touches})
		return nil
	})
}

// migrate queues the effect of a call whose arguments the driver checks at once.
// The inner call can serve as that check because the host device moves nothing.
func (s *delayedStream) migrate(method string, memory extent, check func() error, effect func()) error {
	return s.hostile.attempt(method, func() error {
		if err := check(); err != nil {
			return err
		}
		s.queue = append(s.queue, &work{method, func() error { effect(); return nil }, []extent{memory}})
		return nil
	})
}

func (s *delayedStream) Upload(dst device.Ptr, src []byte) error {
	run := func() error { return s.inner.Upload(dst, src) }
	return s.enqueue("Upload", run, extent{dst, int64(len(src))}, extentOf(src))
}

func (s *delayedStream) Download(dst []byte, src device.Ptr) error {
	run := func() error { return s.inner.Download(dst, src) }
	return s.enqueue("Download", run, extentOf(dst), extent{src, int64(len(dst))})
}

func (s *delayedStream) Copy(dst, src device.Ptr, size int64) error {
	run := func() error { return s.inner.Copy(dst, src, size) }
	return s.enqueue("Copy", run, extent{dst, size}, extent{src, size})
}

func (s *delayedStream) Zero(dst device.Ptr, size int64) error {
	return s.enqueue("Zero", func() error { return s.inner.Zero(dst, size) }, extent{dst, size})
}

func (s *delayedStream) Prefetch(at device.Ptr, size int64, to device.Place) error {
	check := func() error { return s.inner.Prefetch(at, size, to) }
	return s.migrate("Prefetch", extent{at, size}, check, func() {})
}

func (s *delayedStream) Discard(at device.Ptr, size int64) error {
	check := func() error {
		if s.hostile.noDiscard {
			return device.ErrUnsupported
		}
		return s.inner.Discard(at, size)
	}
	return s.migrate("Discard", extent{at, size}, check, func() { soil(at, size) })
}

// Launch takes any argument that looks like an address for one.
func (s *delayedStream) Launch(kernel *device.Kernel, blocks, threads int, args ...uint64) error {
	args = slices.Clone(args)
	touches := make([]extent, len(args))
	for i, arg := range args {
		touches[i] = extent{device.Ptr(arg), 1}
	}
	return s.enqueue("Launch", func() error { return s.inner.Launch(kernel, blocks, threads, args...) }, touches...)
}

// Sync runs only what was queued before it, and leaves later work for a later Sync.
func (s *delayedStream) Sync() error {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	due, err := s.due()
	for _, w := range due {
		err = errors.Join(err, s.finish(w, w.run()))
	}
	return err
}

func (s *delayedStream) due() ([]*work, error) {
	s.hostile.mu.Lock()
	defer s.hostile.mu.Unlock()
	if err := s.hostile.enter("Sync"); err != nil {
		s.queue = nil
		return nil, err
	}
	return slices.Clone(s.queue), nil
}

// finish takes work off the queue. If the host device refused it, a GPU would have faulted.
func (s *delayedStream) finish(w *work, err error) error {
	s.hostile.mu.Lock()
	defer s.hostile.mu.Unlock()
	if len(s.queue) > 0 && s.queue[0] == w { // else it was withdrawn meanwhile
		s.queue = s.queue[1:]
	}
	if err != nil {
		s.hostile.faults = append(s.hostile.faults, fmt.Sprintf("%s: %v", w.method, err))
	}
	return err
}

func (s *delayedStream) Close() error {
	h := s.hostile
	return h.giveBack("Close", func() error {
		if len(s.queue) > 0 {
			h.faults = append(h.faults, "Close of a stream under a queued "+s.queue[0].method)
		}
		delete(h.streams, s)
		h.held.Streams--
		return s.inner.Close()
	})
}
