package load

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/tests/mounttest"
)

// names are few, so that operations meet on the same files.
var names = []string{"a", "b", "c", "d", "sub/a", "sub/b"}

// worker is one client.
type worker struct {
	*Load
	dir    string
	random *rand.Rand
	thread atomic.Int32
	record record
}

func newWorker(l *Load, number int) *worker {
	w := &worker{
		Load: l, dir: l.mount.Path(fmt.Sprint("client", number)),
		random: rand.New(rand.NewPCG(l.Seed, uint64(number))), record: record{},
	}
	require.NoError(l.t, os.MkdirAll(w.path("sub"), 0o755))
	return w
}

func (w *worker) path(name string) string { return filepath.Join(w.dir, name) }

func (w *worker) run() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	w.thread.Store(int32(unix.Gettid()))
	defer w.thread.Store(0)
	debug.SetPanicOnFault(true)

	for !w.stopping.Load() {
		err := w.step()
		if err == nil {
			continue
		}
		if !w.abandoned.Load() || errors.Is(err, errWrong) {
			w.t.Errorf("%s (seed %d): %v", w.dir, w.Seed, err)
			w.stopping.Store(true)
		}
		return
	}
}

// step does one operation. If that may fail and does, the record follows whatever became of it.
func (w *worker) step() error {
	name, op := pick(w, names), creation
	before := w.record.clone()
	if w.record[name] != nil {
		op = pick(w, w.operations)
	}
	watchdog := time.AfterFunc(hangAfter, func() { w.hung(op.name + " of " + w.path(name)) })
	defer watchdog.Stop()

	crashes := w.crashes.Load()
	err := op.do(w, name, w.record[name])
	if w.count(op, err); err == nil {
		return nil
	}
	if w.excuses(err, crashes) {
		outcome := w.reconcile(before, op)
		if outcome == nil {
			return nil
		}
		err = fmt.Errorf("%w; after that: %w", err, outcome)
	}
	return fmt.Errorf("%s of %s: %w", op.name, name, err)
}

// excuses reports whether a call may fail like this, given the count of crashes when it began.
func (w *worker) excuses(err error, crashes int64) bool {
	switch now := w.crashes.Load(); {
	case errors.Is(err, errWrong) || w.abandoned.Load():
		return false
	case errors.Is(err, unix.ENOSPC):
		return true
	case errors.Is(err, unix.EBUSY): // an attachment whose reply died with a daemon ends in the background
		return now > 0
	default:
		return (now != crashes || now%2 == 1) && (errors.Is(err, unix.ECONNABORTED) || errors.Is(err, unix.EIO))
	}
}

// reconcile checks that a failed operation has happened or has not, and adopts the outcome.
func (w *worker) reconcile(before record, op operation) error {
	found, err := w.survey()
	if err != nil {
		return err
	}
	if op.tears {
		w.record.allowTearing(before, found)
	}
	if err := w.record.check(found); err != nil && before.check(found) != nil {
		return err
	}
	w.record = found
	return nil
}

// survey reads the whole directory, at a time when no crash disturbs that.
func (w *worker) survey() (record, error) {
	for deadline := time.Now().Add(mounttest.Patience); ; time.Sleep(mounttest.PollInterval) {
		crashes := w.crashes.Load()
		found, err := observe(w.dir)
		// A new daemon takes a moment to tell the kernel what the last one left unanswered.
		stale := errors.Is(err, errStaleName) && crashes > 0 && time.Now().Before(deadline)
		if err == nil || !stale && !w.excuses(err, crashes) {
			return found, err
		}
	}
}

func (w *worker) checkAndRemove() error {
	found, err := w.survey()
	if err == nil {
		err = w.record.check(found)
	}
	if err != nil {
		return fmt.Errorf("%s (seed %d): %w", w.dir, w.Seed, err)
	}
	return os.RemoveAll(w.dir)
}
