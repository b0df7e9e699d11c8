// Package load keeps a mount busy with every kind of call, and checks each result against a record of
// what the mount has acknowledged.
//
//	l := load.Start(t, m, load.Config{Clients: 8, MaxSize: 5 << 20})
//	l.Crash(killAndAwaitTheDaemon)
//	l.Finish()
package load

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/tests/mounttest"
)

// Config describes a load.
type Config struct {
	Seed    uint64
	Clients int
	MaxSize int // of a file
	// Managed converts files to um and back. Commands runs gpufs run and gpufs cp.
	// Neither promises anything across a crash.
	Managed, Commands bool
}

// Load is clients at work, each on a thread and in a directory of its own.
// Any of them may be refused with ENOSPC. Other errors fail the test, unless Crash or Abandon excuses them.
type Load struct {
	Config
	t          *testing.T
	mount      *mounttest.Mount
	operations []operation
	clients    []*worker
	running    sync.WaitGroup

	stopping, abandoned atomic.Bool
	crashes             atomic.Int64 // goes up before and after each, so it is odd during one

	mu    sync.Mutex
	tally Tally
}

// Tally counts operations by how they ended.
type Tally struct {
	Done               map[string]int
	Refused, Disrupted int
}

func (t Tally) total() (total int) {
	for _, count := range t.Done {
		total += count
	}
	return total
}

// hangAfter is far longer than any operation takes, even on a busy machine.
const hangAfter = time.Minute

// Start starts the clients, which work until Finish or Abandon.
func Start(t *testing.T, m *mounttest.Mount, config Config) *Load {
	l := &Load{Config: config, t: t, mount: m, operations: operationsFor(config), tally: Tally{Done: map[string]int{}}}
	t.Cleanup(l.stop)
	for number := range config.Clients {
		l.clients = append(l.clients, newWorker(l, number))
	}
	for _, w := range l.clients {
		l.running.Go(w.run)
	}
	return l
}

// Crash runs a function that ends daemons and waits for one to serve. Calls that overlap it may fail,
// and then may or may not have happened.
func (l *Load) Crash(crash func()) {
	l.crashes.Add(1)
	defer l.crashes.Add(1)
	crash()
}

// Interrupt sends every client a signal that it catches.
func (l *Load) Interrupt() {
	for _, w := range l.clients {
		if thread := int(w.thread.Load()); thread != 0 {
			// The Go runtime handles this one, and takes it for a request to preempt.
			_ = unix.Tgkill(unix.Getpid(), thread, unix.SIGURG) // unless the client has just ended
		}
	}
}

// Tally returns the counts so far.
func (l *Load) Tally() Tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	tally := l.tally
	tally.Done = maps.Clone(tally.Done)
	return tally
}

func (l *Load) count(op operation, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case err == nil:
		l.tally.Done[op.name]++
	case errors.Is(err, unix.ENOSPC):
		l.tally.Refused++
	default:
		l.tally.Disrupted++
	}
}

// Await returns once so many more operations have succeeded.
func (l *Load) Await(operations int) {
	l.t.Helper()
	target := l.Tally().total() + operations
	require.Eventually(l.t, func() bool { return l.t.Failed() || l.Tally().total() >= target }, 2*hangAfter, mounttest.PollInterval)
}

// Finish stops the clients once each operation has succeeded, checks their files and removes them.
func (l *Load) Finish() {
	l.t.Helper()
	assert.Eventually(l.t, func() bool {
		done := l.Tally().Done
		return l.t.Failed() || !slices.ContainsFunc(l.operations, func(op operation) bool { return done[op.name] == 0 })
	}, hangAfter, mounttest.PollInterval, "some operation never succeeded")
	l.stop()
	l.t.Logf("%+v", l.Tally())
	if l.t.Failed() {
		l.t.FailNow()
	}
	for _, w := range l.clients {
		require.NoError(l.t, w.checkAndRemove())
	}
}

// Abandon runs a function that ends the mount under the clients. Each must then get an error, and
// no wrong byte.
func (l *Load) Abandon(unmount func()) {
	l.abandoned.Store(true)
	unmount()
	l.running.Wait()
}

func (l *Load) stop() {
	l.stopping.Store(true)
	l.running.Wait()
}

// hung ends the mount, since nothing else frees a call that is stuck in it.
func (l *Load) hung(call string) {
	l.t.Errorf("%s has not returned after %v", call, hangAfter)
	if !l.abandoned.Swap(true) {
		l.mount.Abort()
	}
}
