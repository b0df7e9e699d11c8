package bench

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"gpufs/internal/bytesize"
)

// restartGroup times the way back to serving. Its cost is for each chunk, so the same bytes are tried
// as files that all have one, and as a few large files among small ones.
func restartGroup(s *suite) error {
	count := pick(s, 10_000, 40)
	return errors.Join(
		restartRows(s, "equal", count, count),
		restartRows(s, "mixed", count, pick(s, 32, 2)),
	)
}

// restartRows divides the bytes among so many large files. Each of the others has one page.
func restartRows(s *suite, which string, count, large int) error {
	m, err := s.mount()
	if err != nil {
		return err
	}
	total := fit(pick(s, 32*bytesize.GiB, 128*bytesize.MiB), m.dir)
	files, err := newPopulation(m.dir, 1, pageSize)
	if err == nil {
		err = files.populate(s, 0, count)
	}
	if err == nil {
		err = s.each(large, func(i int) error {
			return withFile(files.file(i).path, unix.O_WRONLY, func(f file) error { return f.truncate(total / int64(large)) })
		})
	}
	watcher, errWatcher := newBystander(s, m)
	if err = errors.Join(err, errWatcher); err != nil {
		return err
	}

	page := make([]byte, pageSize)
	check := func(i int) error {
		if err := files.file(i).read(page); err != nil {
			return err
		}
		return files.file(i).check(page)
	}
	row := func(work string, ours figure) {
		s.add(fmt.Sprintf("%s, %s in %d %s files", work, bytesize.Format(total), count, which), milliseconds, ours)
	}
	// A daemon maps a file on first use, and one that has mapped them all is slowest to die.
	readAll := func() error { return s.each(count, check) }
	row("SIGKILL until a read", s.sample(passes, func(int) (float64, error) {
		daemon, err := daemonOf(m.root)
		if err != nil {
			return 0, err
		}
		seconds, err := timed(sequence(daemon.Kill, func() error { return pastACrash(func() error { return check(0) }) }))
		return seconds, errors.Join(err, readAll())
	}).median())

	var took figure
	stall := watcher.readsDuring(func() error {
		took = measured(timed(func() error { return s.gpufs("restart", m.root) }))
		return took.err
	})
	row("gpufs restart", took)
	row("longest read in it", stall.percentile(100))
	row("then reading each", measured(timed(readAll)))
	return m.unmount()
}

// pastACrash repeats a call that a dying daemon has taken with it.
func pastACrash(call task) error {
	if err := call(); !errors.Is(err, unix.ECONNABORTED) && !errors.Is(err, unix.EIO) {
		return err
	}
	return call()
}
