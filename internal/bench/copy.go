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
	outside, inside := filepath.Join(shm, "f"), filepath.Join(m.dir, "f")
	if err := copyLargest(s, inside); err != nil {
		return err
	}

	writing := onThreads(s, outside, newFile, size, func(f file, offset int64, _ []byte) error {
		return f.writeAt(offset, payload(offset, staging.BufferSize))
	})
	reading := onThreads(s, outside, unix.O_RDONLY, size, file.readAt)
	s.add(copyWork("in from tmpfs", size), gigabytesPerSecond, s.timeCp(passes, outside, inside, size).median(), reading.as("threads' reads"))
	copyWithin(s, inside, size, s.onDriver(deviceCopy(size, 1))(samples.median))

	out := s.timeCp(1, inside, outside, size)
	checked := onThreads(s, outside, unix.O_RDONLY, size, func(f file, offset int64, data []byte) error {
		return errors.Join(f.readAt(offset, data), checkPayload(offset, data))
	})
	s.add(copyWork("out to tmpfs", size), gigabytesPerSecond, out.spoiledBy(checked.err).median(), writing.as("threads' writes"))
	return nil
}

func copyWork(way string, size int64) string { return "gpufs cp " + way + ", " + bytesize.Format(size) }

// timeCp makes a new file each time, in memory that is not cached from the last one.
func (s *suite) timeCp(times int, from, to string, size int64) samples {
	return s.sample(times, func(int) (float64, error) {
		if err := os.RemoveAll(to); err != nil {
			return 0, err
		}
		s.settle()
		return rate(func() (int64, error) { return size, s.gpufs("cp", from, to) })
	})
}

// copyLargest nearly fills a GPU with a file and its copy, so that starting the command counts for least.
func copyLargest(s *suite, path string) error {
	free, err := freeBytes(filepath.Dir(path))
	size := free * 9 / 20 / bytesize.GiB * bytesize.GiB
	if err != nil || s.Quick || s.onHost() || size == 0 {
		return err
	}
	limit := s.onDriver(deviceCopy(size, 1))(samples.median)
	if err := withFile(path, newFile, func(f file) error { return f.truncate(size) }); err != nil {
		return err
	}
	if _, err := s.launch(overwritingKernel, path); err != nil {
		return err
	}
	copyWithin(s, path, size, limit)
	return nil
}

func copyWithin(s *suite, source string, size int64, limit []figure) {
	target := source + ".copy"
	command := s.timeCp(passes, source, target, size).spoiledBy(s.checkEqual(source, target))
	s.add(copyWork("within a mount", size), gigabytesPerSecond, command.median(), limit...)

	request := protocol.Call{Request: protocol.Request{Op: protocol.OpCopy}, Claims: []protocol.Claim{{Path: target, Write: true}, {Path: source}}}
	alone := s.sample(passes, func(int) (float64, error) {
		if err := os.Truncate(target, 0); err != nil {
			return 0, err
		}
		s.settle()
		return rate(func() (int64, error) { return size, request.Do(s.ctx, nil) })
	}).spoiledBy(s.checkEqual(source, target)).spoiledBy(os.RemoveAll(target))
	s.add("its request alone, without starting a process, "+bytesize.Format(size), gigabytesPerSecond, alone.median(), limit...)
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
