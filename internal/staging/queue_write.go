package staging

import "gpufs/device"

// Write copies data, and queues it for the device. A failure shows in Err.
func (q *Queue) Write(pool *Pool, at device.Ptr, data []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.enter(pool)
	q.dropWindows(func(w *window) bool { return w.overlaps(at, len(data)) })
	for len(data) > 0 {
		if q.filling.end() != at {
			q.submit()
		}
		crowded := q.filling.Buffer == nil && !q.startFilling(at)
		copied := copy(q.filling.Bytes[q.filling.size:], data)
		q.filling.size += copied
		at, data = at.Add(int64(copied)), data[copied:]
		if crowded {
			q.settle()
		} else if q.filling.size == BufferSize {
			q.submit()
		}
	}
}

// startFilling reports whether the buffer may be kept beyond this request.
func (t *traffic) startFilling(at device.Ptr) (spare bool) {
	buffer := t.pool.spare()
	if spare = buffer != nil; !spare {
		t.land()
		buffer = t.pool.take()
	}
	t.filling = transfer{Buffer: buffer, at: at}
	return spare
}

// submit starts the copy of the gathered writes. With one copy in flight at most, they land in order.
func (t *traffic) submit() {
	if t.filling.Buffer == nil {
		return
	}
	t.land()
	t.flying, t.filling = t.filling, transfer{}
	if t.flying.upload() != nil {
		t.retry()
	}
}

func (t *traffic) land() {
	if t.flying.Buffer != nil && t.flying.Stream.Sync() != nil {
		t.retry()
	}
	if t.flying.Buffer != nil {
		t.pool.give(t.flying.Buffer)
		t.flying = transfer{}
	}
}

// retry gives a failed copy one more chance, because its writes have been acknowledged.
func (t *traffic) retry() {
	if err := t.flying.finish(t.flying.upload()); t.lost == nil {
		t.lost = err
	}
}

func (t *traffic) settle() {
	t.submit()
	t.land()
}

func (t *transfer) upload() error { return t.Stream.Upload(t.at, t.Bytes[:t.size]) }
