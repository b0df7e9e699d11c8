package bench

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"gpufs/internal/bytesize"
)

// writers is enough to get through tens of gigabytes in seconds.
const writers = 8

// footprintGroup shows what the daemon takes from the host.
func footprintGroup(s *suite) error {
	m, err := s.mount()
	if err != nil {
		return err
	}
	size := fit(pick(s, 32*bytesize.GiB, 64*bytesize.MiB), m.dir)
	row := func(when string, resident figure) {
		s.add(fmt.Sprintf("daemon's memory %s writing %s", when, bytesize.Format(size)), mebibytes,
			resident, measured(s.bareRSS, nil).as("bare context"))
	}
	row("before", measured(s.residentBytes(m.daemon)))
	row("at its peak,", measured(s.peakResidentBytes(m, func() error { return writeInParallel(s, m.dir, size) })))
	row("after", measured(s.residentBytes(m.daemon)))

	s.settle()
	idle := pick(s, time.Second, 50*time.Millisecond)
	idling := func(pid int) figure {
		before, errBefore := cpuTime(pid)
		s.sleep(idle)
		after, errAfter := cpuTime(pid)
		return measured((after - before).Seconds(), errors.Join(errBefore, errAfter))
	}
	// The driver has threads of its own in any process, such as this one.
	s.add(fmt.Sprint("daemon's CPU time, idle for ", idle), milliseconds, idling(m.daemon), idling(os.Getpid()).as("bare context"))
	return nil
}

// writeInParallel gives each writer a file, since the kernel lets one at a time extend a file.
// It reads back only their ends: the rest would double the time.
func writeInParallel(s *suite, dir string, total int64) error {
	return s.inParallel(writers, writers, func(i int) error {
		path, part := filepath.Join(dir, fmt.Sprint(i)), whole(total/writers)
		if _, err := part.write(s.ctx, path); err != nil {
			return err
		}
		part.from = max(0, part.to-bytesize.MiB)
		return part.verify(s.ctx, path)
	})
}

// peakResidentBytes watches the daemon while work runs.
func (s *suite) peakResidentBytes(m *mount, work func() error) (peak float64, err error) {
	done := make(chan error)
	go func() { done <- work() }()
	for {
		resident, err := s.residentBytes(m.daemon)
		if err != nil {
			return 0, errors.Join(err, <-done)
		}
		peak = max(peak, resident)
		select {
		case err := <-done:
			return peak, err
		case <-time.After(10 * time.Millisecond):
		}
	}
}
