package bench

import (
	"errors"
	"path/filepath"

	"gpufs/device/cuda"
	"gpufs/internal/bytesize"
	"gpufs/internal/protocol"
	"gpufs/kernels"
)

// launch runs a kernel as gpufs run does.
func (s *suite) launch(job kernels.Job, paths ...string) (outcome protocol.Outcome, err error) {
	signature, err := job.Check()
	if err != nil {
		return outcome, err
	}
	call := protocol.Call{Request: protocol.Request{Op: protocol.OpRun, Job: job}}
	for _, path := range paths {
		call.Claims = append(call.Claims, protocol.Claim{Path: path, Write: signature.Writes})
	}
	err = call.Do(s.ctx, func(reply *protocol.Reply) error { return reply.Decode(&outcome) })
	return outcome, err
}

func (s *suite) checkEqual(a, b string) error {
	outcome, err := s.launch(kernels.Job{Kernel: "compare"}, a, b)
	if err == nil && (outcome.Difference >= 0 || outcome.Sizes[0] != outcome.Sizes[1]) {
		err = errors.New(b + " differs from " + a)
	}
	return err
}

// deviceCopy measures a copy within the GPU, counting each byte so many times.
func deviceCopy(size, times int64) driverWay {
	return driverWay{"device copy", func(s *suite, driver *cuda.Baseline) samples {
		buffer, err := driver.Alloc(2 * size)
		if err != nil {
			return samples{err: err}
		}
		return s.sample(passes, func(int) (float64, error) {
			return rate(func() (int64, error) {
				return times * size, errors.Join(driver.Copy(buffer.Add(size), buffer, size), driver.Sync())
			})
		}).spoiledBy(driver.Free(buffer))
	}}
}

// kernelsGroup counts bytes read plus bytes written, over the time that the daemon reports.
func kernelsGroup(s *suite) error {
	m, err := s.mount()
	if err != nil {
		return err
	}
	size := fit(pick(s, 8*bytesize.GiB, 16*bytesize.MiB), m.dir) / 2
	a, b := filepath.Join(m.dir, "a"), filepath.Join(m.dir, "b")
	if _, err := whole(size).write(s.ctx, a); err != nil {
		return err
	}
	if err := errors.Join(s.gpufs("cp", a, b), s.checkEqual(a, b)); err != nil {
		return err
	}
	bandwidth := s.onDriver(deviceCopy(size, 2))(samples.median)
	for _, row := range []struct {
		job     kernels.Job
		paths   []string
		touches int64
	}{
		{kernels.Job{Kernel: "compare"}, []string{a, b}, 2},
		{kernels.Job{Kernel: "checksum"}, []string{a}, 1},
		{kernels.Job{Kernel: "stats"}, []string{a}, 1},
		{kernels.Job{Kernel: "scale", Value: "-1"}, []string{a}, 2},
		{kernels.Job{Kernel: "fill", Value: "1.5", DType: "f32"}, []string{a}, 1},
	} {
		s.add(row.job.Kernel+" of "+bytesize.Format(size), gigabytesPerSecond, s.sample(passes, func(int) (float64, error) {
			outcome, err := s.launch(row.job, row.paths...)
			return float64(row.touches*size) / outcome.Took.Seconds(), err
		}).median(), bandwidth...)
	}
	return nil
}
