package fs

import (
	"cmp"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"bazil.org/fuse"
	"golang.org/x/sys/unix"
)

const (
	// Waking a sleeping thread costs more than serving a request, so a reader keeps asking this long.
	spinFor = 200 * time.Microsecond
	// A reader that is not the only one to listen gives up sooner.
	helpFor = 20 * time.Microsecond
	// stallAfter is how long all readers may be busy before the next request gets one of its own.
	stallAfter = time.Millisecond
)

// maxReaders leaves half of the cores to the callers. Only stalls take the count higher.
var maxReaders = int32(max(2, runtime.GOMAXPROCS(0)/2))

// Loop answers each request on the goroutine that read it. One reader serves one client best, so more
// come only while requests queue up or a handler blocks. An idle loop sleeps, with no timer.
type Loop struct {
	kernel *Kernel
	handle func(fuse.Request)

	readers   atomic.Int32
	listening atomic.Int32  // readers that found nothing to do
	started   atomic.Uint64 // requests read
	asleep    atomic.Bool
	stopping  atomic.Bool
	running   sync.WaitGroup

	alarm  int           // an eventfd that ends the sleep
	active chan struct{} // tells the watchdog that the sleep has ended
	ended  chan struct{} // closed when the mount is gone, after err is set
	end    sync.Once
	err    error
}

func startLoop(kernel *Kernel, handle func(fuse.Request)) (*Loop, error) {
	alarm, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("eventfd", err)
	}
	l := &Loop{kernel: kernel, handle: handle, alarm: alarm, active: make(chan struct{}, 1), ended: make(chan struct{})}
	l.recruit()
	l.running.Go(l.watch)
	return l, nil
}

func (l *Loop) recruit() {
	l.readers.Add(1)
	l.running.Go(func() {
		defer l.readers.Add(-1)
		l.read()
	})
}

func (l *Loop) read() {
	var last uint32 // the last caller
	for {
		request := l.poll()
		if request == nil {
			if request = l.listen(); request == nil {
				return
			}
		} else if overlaps(request, last) && l.listening.Load() == 0 && l.readers.Load() < maxReaders && !l.stopping.Load() {
			l.recruit()
		}
		l.started.Add(1)
		last = cmp.Or(request.Hdr().Pid, last)
		if l.handle(request); l.stopping.Load() {
			return
		}
	}
}

// overlaps reports whether a request that was found waiting had to wait for someone else's. If it is
// just the last caller's next, another reader would only get in the way.
func overlaps(request fuse.Request, last uint32) bool {
	if read, ok := request.(*fuse.ReadRequest); ok && !read.Dir && !isDirect(read) {
		return true // the kernel sends these in bursts
	}
	caller := request.Hdr().Pid // zero for what the kernel sends by itself
	return caller != 0 && caller != last
}

// poll returns a request that is waiting, or nil.
func (l *Loop) poll() fuse.Request {
	request, err := l.kernel.conn.ReadRequest()
	// ENOENT is a request that was withdrawn.
	if errno, _ := err.(unix.Errno); err != nil && errno != unix.EAGAIN && errno != unix.EINTR && errno != unix.ENOENT { //nolint:errorlint // bazil wraps nothing, and this is the hot path
		l.end.Do(func() {
			if !errors.Is(err, io.EOF) {
				l.err = err
			}
			close(l.ended)
		})
		l.interrupt()
	}
	return request
}

// listen waits for a request. It returns nil if this reader is no longer needed.
func (l *Loop) listen() fuse.Request {
	patience := spinFor
	if l.listening.Add(1) > 1 {
		patience = helpFor
	}
	for start := time.Now(); !l.stopping.Load(); {
		if time.Since(start) < patience {
			// The client may have been woken on this very CPU.
			_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		} else if others := l.listening.Load() - 1; others == 0 {
			l.sleep()
			start = time.Now()
		} else if l.listening.CompareAndSwap(others+1, others) {
			return nil
		}
		if request := l.poll(); request != nil {
			l.listening.Add(-1)
			return request
		}
	}
	l.listening.Add(-1)
	return nil
}

func (l *Loop) sleep() {
	l.asleep.Store(true)
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(l.kernel.fd), Events: unix.POLLIN}, {Fd: int32(l.alarm), Events: unix.POLLIN}}, -1)
	l.asleep.Store(false)
	l.nudge()
}

func (l *Loop) nudge() {
	select {
	case l.active <- struct{}{}:
	default:
	}
}

// watch adds a reader whenever all of them are stuck in handlers. While the loop stops, it does so only
// if one may be waiting for the kernel to write pages back: slow requests must not keep the loop going.
func (l *Loop) watch() {
	for !l.stopping.Load() || l.readers.Load() > 0 {
		if l.asleep.Load() && !l.stopping.Load() {
			<-l.active
		}
		before := l.started.Load()
		time.Sleep(stallAfter)
		stuck := l.started.Load() == before && l.listening.Load() == 0 && l.readers.Load() > 0
		if stuck && (!l.stopping.Load() || l.kernel.notifying.Load() > 0) {
			l.recruit()
		}
	}
}

func (l *Loop) interrupt() {
	l.stopping.Store(true)
	_, _ = unix.Write(l.alarm, append64(nil, 1))
	l.nudge()
}

// Stop returns when every request that was read is answered. Later ones wait in the kernel.
func (l *Loop) Stop() {
	l.interrupt()
	l.running.Wait()
	_ = unix.Close(l.alarm)
}

// Ended is closed when the mount is gone.
func (l *Loop) Ended() <-chan struct{} { return l.ended }

// Err is why the loop ended, or nil for an unmount.
func (l *Loop) Err() error {
	<-l.ended
	return l.err
}
