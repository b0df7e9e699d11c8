package staging

import (
	"sync"
	"time"

	"gpufs/device"
)

// linger is how long an unused queue keeps its buffers.
const linger = 25 * time.Millisecond

// Queue orders the staged reads and writes of one file. Adjacent writes merge and are copied in the
// background, and sequential reads are fetched ahead. The zero Queue is ready, and safe for
// concurrent use. It must be drained before its memory is unmapped or touched by other means.
type Queue struct {
	mu sync.Mutex
	*traffic
}

// traffic exists only while a queue is in use or has lost a write, because most files are idle.
type traffic struct {
	pool    *Pool
	timer   *time.Timer
	used    bool     // since the timer last fired
	filling transfer // gathers adjacent writes
	flying  transfer // is being copied to the device
	lost    error
	readAhead
}

// transfer is a buffer and the device range that its first bytes belong to. It may be empty.
type transfer struct {
	*Buffer
	at   device.Ptr
	size int
}

func (t *transfer) end() device.Ptr { return t.at.Add(int64(t.size)) }

func (t *transfer) overlaps(at device.Ptr, size int) bool {
	return t.Buffer != nil && t.at < at.Add(int64(size)) && at < t.end()
}

// enter needs q.mu.
func (q *Queue) enter(pool *Pool) {
	if q.traffic == nil {
		q.traffic = &traffic{pool: pool}
	}
	if q.timer == nil {
		q.timer = time.AfterFunc(linger, q.expire)
	}
	q.used = true
}

func (q *Queue) expire() {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.traffic == nil || q.timer == nil:
	case q.used:
		q.used = false
		q.timer.Reset(linger)
	default:
		q.drain()
	}
}

// Drain lands every write and forgets what was read ahead. It reports whether any write had to be
// waited for. Err says if one failed.
func (q *Queue) Drain() (waited bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.traffic == nil {
		return false
	}
	waited = q.filling.Buffer != nil || q.flying.Buffer != nil
	q.drain()
	return waited
}

func (q *Queue) drain() {
	q.settle()
	q.dropWindows(func(*window) bool { return true })
	if q.timer != nil {
		q.timer.Stop()
		q.timer = nil
	}
	if q.lost == nil {
		q.traffic = nil
	}
}

// Err is the reason why a write never reached the device. It stays until Forgive.
func (q *Queue) Err() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.traffic == nil {
		return nil
	}
	return q.lost
}

// Forgive is for a drained queue whose damaged contents have been thrown away.
func (q *Queue) Forgive() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.traffic = nil
}

// CountWait notes that memory could not be freed until its copies had landed.
func (p *Pool) CountWait() { p.waits.Add(1) }
