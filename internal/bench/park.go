package bench

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"gpufs/device/host"
	"gpufs/internal/bytesize"
	"gpufs/internal/protocol"
	"gpufs/kernels"
)

// model is a large file that moves between the GPU and the host.
type model struct {
	managed
	park, wake, readMostly, forget task
	checksum                       uint32
}

// parkGroup has one mount, with room on the GPU for one and a half models. Pinning takes most of its time,
// so later rows reuse the host memory of earlier ones.
func parkGroup(s *suite) error {
	free, err := s.device.Free(s.device.Info().Place)
	if err != nil {
		return err
	}
	size := pick(s, 16*bytesize.GiB, 32*bytesize.MiB)
	if s.onHost() {
		size = min(size, bytesize.GiB) // there, every move is page faults
	}
	for 2*size > free || 4*size > host.RAM() {
		size /= 2
	}
	bare := s.barePark(size)
	m, err := s.mount("--spill", "--size", fmt.Sprint(size*3/2), "--host-size", fmt.Sprint(2*size))
	if err != nil {
		return err
	}
	watcher, errWatcher := newBystander(s, m)
	a, err := newModel(s, m, "a", size)
	if err = errors.Join(err, errWatcher); err != nil {
		return err
	}
	pinned := func() error { return s.awaitPinning(m) }

	a.row("first, cold park", measured(timed(a.park)), bare.pinAndCopy.as("pin, then copy"))
	a.row("pinning afterwards, in the background", measured(timed(pinned)))
	a.row("wake", a.time(a.park, a.wake), bare.upload.as("pinned bus"))
	a.row("park into reused host memory", a.time(a.wake, a.park), bare.download.as("pinned bus"))
	a.row("park an unchanged read-mostly file", a.time(sequence(a.readMostly, a.wake), a.park))
	duringMoves := watcher.readsDuring(sequence(a.wake, a.forget, a.park))

	b, err := newModel(s, m, "b", size)
	if err != nil {
		return err
	}
	duringColdPark := watcher.readsDuring(sequence(b.park, pinned))
	atRest := watcher.readsDuring(func() error { s.sleep(100 * time.Millisecond); return nil }).percentile(99).as("at rest")
	s.add("another file's 4KiB reads during moves, 99th percentile", microseconds, duringMoves.percentile(99), atRest)
	s.add("the same during a cold park and its pinning", microseconds, duringColdPark.percentile(99), atRest)

	swaps := func(prepare task) figure {
		const rounds = 2
		round := sequence(b.wake, a.wake)
		if err := prepare(); err != nil {
			return figure{err: err}
		}
		each, err := s.timeEach(rounds, func(int) error { return round() })
		return measured(each/2, errors.Join(err, b.verify(), a.verify()))
	}
	work := "swap two in " + bytesize.Format(size*3/2) + " by spilling"
	a.row(work, swaps(a.wake), bare.bothWays.as("bus, both ways"))
	a.row(work+", read-mostly", swaps(sequence(a.readMostly, b.readMostly, b.wake, a.wake)), bare.upload.as("pinned bus"))
	return nil
}

func newModel(s *suite, m *mount, name string, size int64) (model, error) {
	f := managed{s, filepath.Join(m.dir, name), size}
	made := model{
		managed: f, park: f.hint("prefetch", "cpu"), wake: f.hint("prefetch", "gpu"),
		readMostly: f.hint("advise", "read-mostly"), forget: f.hint("advise", "none"),
	}
	err := withFile(f.path, newFile, func(opened file) error {
		if err := sequence(func() error { return opened.truncate(size) }, f.kernel(overwritingKernel))(); err != nil {
			return err
		}
		// Marks that differ with place and file, so that the checksum notices a part that goes astray.
		const marks = 64
		return s.each(marks, func(i int) error {
			return opened.writeAt(int64(i)*size/marks, payload(int64(i*256+int(name[0])), pageSize))
		})
	})
	if err == nil {
		made.checksum, err = made.sum()
	}
	return made, err
}

// sum wakes the file.
func (m model) sum() (uint32, error) {
	outcome, err := m.launch(kernels.Job{Kernel: "checksum"}, m.path)
	return outcome.Checksum, err
}

func (m model) verify() error {
	sum, err := m.sum()
	if err == nil && sum != m.checksum {
		return fmt.Errorf("%s has changed on its way", m.path)
	}
	return err
}

func (s *suite) awaitPinning(m *mount) error {
	socket, err := protocol.SocketOf(m.root)
	for err == nil {
		var status protocol.Status
		if status, err = protocol.AskStatus(s.ctx, socket, true); status.Host.Unpinned == 0 {
			break
		}
		s.sleep(50 * time.Millisecond)
	}
	return err
}
