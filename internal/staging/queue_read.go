package staging

import (
	"slices"
	"sync"
	"sync/atomic"

	"gpufs/device"
)

const (
	// maxReaders is how many sequential readers of one file are followed.
	maxReaders = 8
	// A reader's first window is small, in case it stops soon. Each next one is larger.
	windowGrowth = 4
)

type readAhead struct {
	windows []*window              // oldest first
	ends    [maxReaders]device.Ptr // where the last reads that missed ended
	misses  int
}

// window is a range that was fetched ahead.
type window struct {
	transfer
	arrived  func() error // waits for the copy
	holders  atomic.Int32 // the queue, and each read that is being served
	failed   atomic.Bool
	served   int // guarded by the queue's lock, as is the next
	followed bool
}

// Read passes at most BufferSize bytes to deliver, which must not keep them.
// Memory up to limit may be fetched ahead.
func (q *Queue) Read(pool *Pool, at device.Ptr, size int, limit device.Ptr, deliver func([]byte)) error {
	hit, err := q.beginRead(pool, at, size, limit)
	if err != nil {
		return err
	}
	if hit != nil && hit.serve(pool, at, size, deliver) {
		return nil
	}
	buffer := pool.take()
	defer pool.give(buffer)
	if err := buffer.finish(buffer.Stream.Download(buffer.Bytes[:size], at)); err != nil {
		return err
	}
	deliver(buffer.Bytes[:size])
	return nil
}

// serve ends a read's hold on the window. A failed fetch only leaves the read to get its own bytes.
func (w *window) serve(pool *Pool, at device.Ptr, size int, deliver func([]byte)) (served bool) {
	defer w.release(pool)
	if w.arrived() != nil {
		w.failed.Store(true)
		return false
	}
	deliver(w.Bytes[at-w.at:][:size])
	return true
}

// beginRead orders a read behind the writes that it overlaps, and returns the window that holds it, if any.
func (q *Queue) beginRead(pool *Pool, at device.Ptr, size int, limit device.Ptr) (*window, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.enter(pool)
	if q.settleUnder(at, size); q.lost != nil {
		return nil, q.lost
	}
	end := at.Add(int64(size))
	q.dropWindows(func(w *window) bool { return w.failed.Load() })
	found := slices.IndexFunc(q.windows, func(w *window) bool { return w.at <= at && end <= w.end() })
	if found < 0 {
		q.noteMiss(at, size, limit)
		return nil, nil
	}
	hit := q.windows[found]
	hit.holders.Add(1)
	if hit.served += size; hit.served >= hit.size {
		q.dropWindows(func(w *window) bool { return w == hit })
	}
	if !hit.followed {
		hit.followed = true
		q.fetch(hit.end(), hit.size*windowGrowth, size, limit)
	}
	return hit, nil
}

func (t *traffic) settleUnder(at device.Ptr, size int) {
	if t.filling.overlaps(at, size) || t.flying.overlaps(at, size) {
		t.settle()
	}
}

func (t *traffic) noteMiss(at device.Ptr, size int, limit device.Ptr) {
	end := at.Add(int64(size))
	// A read that runs off the end of a window has changed its size, and is still sequential.
	sequential := t.dropWindows(func(w *window) bool { return w.overlaps(at, size) })
	if reader := slices.Index(t.ends[:], at); reader >= 0 {
		t.ends[reader], sequential = end, true
	} else {
		t.ends[t.misses%maxReaders] = end
		t.misses++
	}
	if sequential {
		t.fetch(end, size*windowGrowth, size, limit)
	}
}

// fetch starts a window, if a buffer can be spared. It holds a whole number of the reader's strides,
// so that no read straddles two.
func (t *traffic) fetch(at device.Ptr, size, stride int, limit device.Ptr) {
	size = int(min(int64(min(size, BufferSize)/stride*stride), int64(limit-at)))
	if size <= 0 || slices.ContainsFunc(t.windows, func(w *window) bool { return w.at == at }) {
		return
	}
	if len(t.windows) == 2*maxReaders {
		oldest := t.windows[0]
		t.dropWindows(func(w *window) bool { return w == oldest })
	}
	t.settleUnder(at, size)
	buffer := t.pool.spare()
	if buffer == nil {
		return
	}
	queueing := buffer.Stream.Download(buffer.Bytes[:size], at)
	w := &window{transfer: transfer{buffer, at, size}}
	w.arrived = sync.OnceValue(func() error { return buffer.finish(queueing) })
	w.holders.Store(1)
	t.windows = append(t.windows, w)
}

func (t *traffic) dropWindows(drop func(*window) bool) (dropped bool) {
	t.windows = slices.DeleteFunc(t.windows, func(w *window) bool {
		if !drop(w) {
			return false
		}
		w.release(t.pool)
		dropped = true
		return true
	})
	return dropped
}

func (w *window) release(pool *Pool) {
	if w.holders.Add(-1) == 0 {
		_ = w.arrived() // nobody is left who wants the bytes
		pool.give(w.Buffer)
	}
}
