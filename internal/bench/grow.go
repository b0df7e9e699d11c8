package bench

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/device/cuda"
	"gpufs/internal/bytesize"
)

// growth is a buffer's way up from one size, in equal steps.
type growth struct {
	from  int64
	steps int
}

const growthStep = 20 * bytesize.MiB

func growthFrom(s *suite, from int64) growth { return growth{from, pick(s, 50, 4)} }

// after returns the size once this many steps are done.
func (g growth) after(steps int) int64 { return g.from + int64(steps)*growthStep }

// growGroup has no peers: their truncate makes a sparse file, and claims no memory.
func growGroup(s *suite) error {
	if err := truncateFromEmpty(s); err != nil {
		return err
	}
	m, err := s.mount()
	if err != nil {
		return err
	}
	// The baseline that copies holds two more buffers of this size.
	large := fit(pick(s, 16*bytesize.GiB, 128*bytesize.MiB), m.dir) / 2
	for i, from := range []int64{growthStep, large} {
		g := growthFrom(s, from)
		// The files stay, so that the second cannot reuse the first one's chunks.
		g.addRows(s, "ftruncate", g.byTruncating(s, filepath.Join(m.dir, fmt.Sprint(i))),
			driverWay{"alloc, copy, free", g.byCopying}, driverWay{"cudaMallocAsync", g.byPool})
	}
	return nil
}

// addRows shows the mean too, because the median hides the steps that map room for the next ones.
func (g growth) addRows(s *suite, verb string, ours samples, ways ...driverWay) {
	driver := s.onDriver(ways...)
	work := fmt.Sprintf("%s by %s from %s", verb, bytesize.Format(growthStep), bytesize.Format(g.from))
	s.add(work+", median step", microseconds, ours.median(), driver(samples.median)...)
	s.add(work+", mean step", microseconds, ours.mean(), driver(samples.mean)...)
}

// truncateFromEmpty has a mount to itself, so that no memory is cached before or after.
func truncateFromEmpty(s *suite) error {
	m, err := s.mount()
	if err != nil {
		return err
	}
	path, size := filepath.Join(m.dir, "empty"), fit(pick(s, 32*bytesize.GiB, 256*bytesize.MiB), m.dir)
	seconds, err := timed(func() error {
		return withFile(path, newFile, func(f file) error { return errors.Join(f.truncate(size), f.sync()) })
	})
	if err == nil {
		err = checkEndsInZeros(path, size)
	}
	s.add("truncate to "+bytesize.Format(size)+" from empty, and fsync", milliseconds, measured(seconds, err))
	return m.unmount()
}

func checkEndsInZeros(path string, size int64) error {
	end := make([]byte, usualBlock)
	err := withFile(path, unix.O_RDONLY, func(f file) error { return f.readAt(size-usualBlock, end) })
	if err == nil && slices.Max(end) != 0 {
		return fmt.Errorf("%s does not end in zeros", path)
	}
	return err
}

func (g growth) byTruncating(s *suite, path string) samples {
	head := whole(bytesize.MiB)
	if _, err := head.write(s.ctx, path); err != nil {
		return samples{err: err}
	}
	var steps samples
	err := withFile(path, unix.O_WRONLY, func(f file) error {
		if err := errors.Join(f.truncate(g.from), f.sync()); err != nil {
			return err
		}
		steps = g.time(s, func(_, to int64) error { return f.truncate(to) })
		return nil
	})
	return steps.spoiledBy(errors.Join(err, head.verify(s.ctx, path), checkEndsInZeros(path, g.after(g.steps))))
}

// byCopying is how a CUDA program grows a buffer and keeps its contents.
func (g growth) byCopying(s *suite, driver *cuda.Baseline) samples {
	return g.byReplacing(s, driver.Alloc, driver.Free, func(old device.Ptr, from, to int64) (device.Ptr, error) {
		larger, err := driver.Alloc(to)
		if err != nil {
			return old, err
		}
		return larger, errors.Join(driver.Copy(larger, old, from), driver.Sync(), driver.Free(old))
	})
}

// byPool is the driver's fastest way to a larger buffer, which loses the contents.
func (g growth) byPool(s *suite, driver *cuda.Baseline) samples {
	alloc := func(size int64) (device.Ptr, error) {
		buffer, err := driver.AllocAsync(size)
		return buffer, errors.Join(err, driver.Sync())
	}
	return g.byReplacing(s, alloc, driver.FreeAsync, func(old device.Ptr, _, to int64) (device.Ptr, error) {
		if err := driver.FreeAsync(old); err != nil {
			return old, err
		}
		return alloc(to)
	})
}

func (g growth) byReplacing(s *suite, alloc func(int64) (device.Ptr, error), free func(device.Ptr) error,
	replace func(old device.Ptr, from, to int64) (device.Ptr, error),
) samples {
	buffer, err := alloc(g.from)
	if err != nil {
		return samples{err: err}
	}
	steps := g.time(s, func(from, to int64) error {
		buffer, err = replace(buffer, from, to)
		return err
	})
	return steps.spoiledBy(free(buffer))
}

// time returns the seconds that each step takes.
func (g growth) time(s *suite, step func(from, to int64) error) samples {
	return s.sample(g.steps, func(i int) (float64, error) {
		return timed(func() error { return step(g.after(i), g.after(i+1)) })
	})
}
