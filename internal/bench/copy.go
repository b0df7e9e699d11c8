package bench

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"

	"gpufs/internal/bytesize"
	"gpufs/internal/protocol"
	"gpufs/internal/staging"
)

// copyGroup times the whole gpufs cp command, to and from tmpfs.
func copyGroup(s *suite) error {
	m, err := s.mount()
	if err != nil {
		return err
	}
	shm, err := os.MkdirTemp("/dev/shm", scratchName)
	if err != nil {
		return err
	}
	s.atEnd(func() error { return os.RemoveAll(shm) })
	size := min(fit(pick(s, 32*bytesize.GiB, 64*bytesize.MiB), m.dir)/2, fit(16*bytesize.GiB, shm))
	outside, first, second := filepath.Join(shm, "f"), filepath.Join(m.dir, "first"), filepath.Join(m.dir, "second")

	// Each copy makes a new file, in memory that is not cached from the last one.
	cp := func(times int, from, to string) samples {
		return s.sample(times, func(int) (float64, error) {
			if err := os.RemoveAll(to); err != nil {
				return 0, err
			}
			if to != outside {
				s.settle()
			}
			return rate(func() (int64, error) { return size, s.gpufs("cp", from, to) })
		})
	}
	work := func(way string) string { return "gpufs cp " + way + ", " + bytesize.Format(size) }

	writing := onThreads(s, outside, newFile, size, func(f file, offset int64, _ []byte) error {
		return f.writeAt(offset, payload(offset, staging.BufferSize))
	})
	reading := onThreads(s, outside, unix.O_RDONLY, size, file.readAt)
	s.add(work("in from tmpfs"), gigabytesPerSecond, cp(passes, outside, first).median(), reading.as("threads' reads"))

	limit := s.onDriver(deviceCopy(size, 1))(samples.median)
	within := cp(passes, first, second).spoiledBy(s.checkEqual(first, second))
	s.add(work("within a mount"), gigabytesPerSecond, within.median(), limit...)
	request := protocol.Call{Request: protocol.Request{Op: protocol.OpCopy}, Claims: []protocol.Claim{{Path: second, Write: true}, {Path: first}}}
	alone := s.sample(passes, func(int) (float64, error) {
		if err := os.Truncate(second, 0); err != nil {
			return 0, err
		}
		s.settle()
		return rate(func() (int64, error) { return size, request.Do(s.ctx, nil) })
	}).spoiledBy(s.checkEqual(first, second)).spoiledBy(os.RemoveAll(second))
	s.add("its request alone, without starting a process", gigabytesPerSecond, alone.median(), limit...)

	out := cp(1, first, outside)
	checked := onThreads(s, outside, unix.O_RDONLY, size, func(f file, offset int64, data []byte) error {
		return errors.Join(f.readAt(offset, data), checkPayload(offset, data))
	})
	s.add(work("out to tmpfs"), gigabytesPerSecond, out.spoiledBy(checked.err).median(), writing.as("threads' writes"))
	return nil
}

// onThreads goes over a file on every core, with no GPU involved, and returns the bytes a second.
func onThreads(s *suite, path string, flags int, size int64, visit func(f file, offset int64, buffer []byte) error) figure {
	threads := runtime.GOMAXPROCS(0)
	buffers := readBuffers(threads, staging.BufferSize)
	return measured(rate(func() (int64, error) {
		return size, withFile(path, flags, func(f file) error {
			return s.inParallel(threads, threads, func(thread int) (err error) {
				for piece := int64(thread); piece < size/staging.BufferSize && err == nil; piece += int64(threads) {
					err = errors.Join(s.ctx.Err(), visit(f, piece*staging.BufferSize, buffers[thread]))
				}
				return err
			})
		})
	}))
}
