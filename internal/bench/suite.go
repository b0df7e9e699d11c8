package bench

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"
)

// suite is what a group works with.
type suite struct {
	*run
	ctx      context.Context
	group    string
	cleanups []func() error
}

// add prints and records a row: gpufs's figure, then any baselines, each named with figure.as.
func (s *suite) add(work string, in unit, gpufs figure, baselines ...figure) {
	if s.ctx.Err() == nil { // otherwise the figures only echo the interruption
		s.record(newRow(s.group, work, in, gpufs, baselines))
	}
}

// compare adds a row that does the same work in the mount and in each peer.
// A peer that has done this work for an earlier group is not timed again.
func (s *suite) compare(m *mount, work string, in unit, measure func(dir string) figure) {
	gpufs := measure(m.dir)
	baselines := make([]figure, len(s.peers))
	for i, p := range s.peers {
		if s.ctx.Err() != nil {
			return
		}
		if _, done := p.figures[work]; !done {
			p.figures[work] = measure(p.dir).as(p.label)
		}
		baselines[i] = p.figures[work]
	}
	s.add(work, in, gpufs, baselines...)
}

// dirs returns the directories that compare works in.
func (s *suite) dirs(m *mount) []string {
	dirs := []string{m.dir}
	for _, p := range s.peers {
		dirs = append(dirs, p.dir)
	}
	return dirs
}

// perDir remembers what prepare gave for each directory, so that several rows can share it.
func perDir[T any](prepare func(dir string) T) func(dir string) T {
	prepared := map[string]T{}
	return func(dir string) T {
		if _, done := prepared[dir]; !done {
			prepared[dir] = prepare(dir)
		}
		return prepared[dir]
	}
}

// pick chooses between the size or count for a full run and that for a quick one.
func pick[T any](s *suite, full, quick T) T {
	if s.Quick {
		return quick
	}
	return full
}

// settle waits until an idle daemon has given back its cached memory.
func (s *suite) settle() { s.sleep(pick(s, 1500*time.Millisecond, 0)) }

func (s *suite) sleep(duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-s.ctx.Done():
	}
}

// atEnd has cleanup run when the group ends, the latest first.
func (s *suite) atEnd(cleanup func() error) { s.cleanups = append(s.cleanups, cleanup) }

func (s *suite) cleanUp() error {
	var err error
	for _, cleanup := range slices.Backward(s.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}

// guarded turns a panic into an error, and so the SIGBUS that a failed read of a mapped file raises.
func guarded(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return work()
}
