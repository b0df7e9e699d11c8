package bench

import (
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/bytesize"
	"gpufs/internal/hint"
	"gpufs/kernels"
)

// managed is the rows on one um file.
type managed struct {
	*suite
	path string
	size int64
}

// task is one part of what a row times, or of what comes before that.
type task func() error

var (
	readingKernel     = kernels.Job{Kernel: "stats"}
	updatingKernel    = kernels.Job{Kernel: "scale", Value: "1"}
	overwritingKernel = kernels.Job{Kernel: "fill", Value: "7"}
)

// managedGroup takes 2 GiB of managed memory at most. The baseline's block is gone before any file comes.
func managedGroup(s *suite) error {
	um, err := s.mount("--backend", "um", "--size", "2G")
	if err != nil {
		return err
	}
	vmm, err := s.mount()
	if err != nil {
		return err
	}
	size := fit(pick(s, bytesize.GiB, 8*bytesize.MiB), um.dir)
	m, plain := managed{s, filepath.Join(um.dir, "f"), size}, managed{s, filepath.Join(vmm.dir, "f"), size}
	bareToCPU, bareToGPU := m.barePrefetch()
	managedStreams(s, um, vmm)
	if err := errors.Join(m.create(), plain.create()); err != nil {
		return err
	}

	toCPU, toGPU := m.hint("prefetch", "cpu"), m.hint("prefetch", "gpu")
	m.row("prefetch to the CPU by setfattr", m.time(toGPU, toCPU), bareToCPU.as("driver"))
	m.row("prefetch to the GPU by setfattr", m.time(toCPU, toGPU), bareToGPU.as("driver"))

	update, overwrite, read := m.kernel(updatingKernel), m.kernel(overwritingKernel), m.kernel(readingKernel)
	m.row("from the host: prefetch, then scale", m.time(toCPU, toGPU, update), m.time(toCPU, update).as("faulting"))
	m.row("from the host: discard, then fill", m.time(toCPU, m.hint("discard", "all"), overwrite), m.time(toCPU, overwrite).as("faulting"))

	stayOnHost := sequence(m.hint("advise", "preferred-location=cpu,accessed-by=gpu"), toCPU)
	wrong := m.time(stayOnHost, read).as("preferring the CPU")
	m.row("stats again and again, without advice", m.time(sequence(m.hint("advise", "none"), toGPU), read), wrong)

	m.row("upload, scale, read back on vmm", plain.time(nil, plain.upload, plain.kernel(updatingKernel), plain.download),
		m.time(toGPU, m.upload, update, m.download).as("um, resident"),
		m.time(toCPU, m.upload, update, m.download).as("um, on host"),
		m.time(toCPU, m.hint("discard", "all"), m.upload, update, m.download).as("um, discarded"))
	return nil
}

// managedStreams is the plain sequential rows, with vmm as the baseline.
func managedStreams(s *suite, um, vmm *mount) {
	rows := newStream(s, um)
	work := rows.pass(bytesize.MiB)
	row := func(verb string, measure func(dir string) samples) {
		s.add(fmt.Sprintf("%s um in blocks of 1MiB, %s", verb, bytesize.Format(rows.size)), gigabytesPerSecond,
			measure(um.dir).median(), measure(vmm.dir).median().as("vmm"))
	}
	row("write", func(dir string) samples { return rows.newFiles(dir, work.write) })
	row("read", func(dir string) samples { return rows.coldReads(dir, work.read) })
}

func (m managed) row(work string, ours figure, baselines ...figure) {
	m.add(work+", "+bytesize.Format(m.size), milliseconds, ours, baselines...)
}

func sequence(tasks ...task) task {
	return func() error {
		for _, do := range tasks {
			if err := do(); err != nil {
				return err
			}
		}
		return nil
	}
}

// time returns the median of the tasks together. What comes before them, if anything, is not timed.
func (m managed) time(before task, tasks ...task) figure {
	return m.sample(passes, func(int) (float64, error) {
		if before != nil {
			if err := before(); err != nil {
				return 0, err
			}
		}
		return timed(sequence(tasks...))
	}).median()
}

func (m managed) hint(name, value string) task {
	return func() error {
		return pathError("set "+name+" on", m.path, unix.Setxattr(m.path, hint.Prefix+name, []byte(value), 0))
	}
}

func (m managed) kernel(job kernels.Job) task {
	return func() error {
		_, err := m.launch(job, m.path)
		return err
	}
}

// create also has the driver compile the kernels.
func (m managed) create() error {
	err := withFile(m.path, newFile, func(f file) error { return f.truncate(m.size) })
	return errors.Join(err, sequence(m.kernel(overwritingKernel), m.kernel(updatingKernel), m.kernel(readingKernel), m.upload)())
}

func (m managed) upload() error {
	return withFile(m.path, unix.O_WRONLY, func(f file) error {
		_, err := whole(m.size).walk(m.ctx, func(offset, length int64) error { return f.writeAt(offset, payload(offset, length)) })
		return err
	})
}

func (m managed) download() error {
	return withFile(m.path, unix.O_RDONLY|unix.O_DIRECT, func(f file) error {
		_, err := whole(m.size).readFrom(m.ctx, f.readAt, unchecked)
		return err
	})
}

// barePrefetch times the driver's own call, on a block of this process.
func (m managed) barePrefetch() (toCPU, toGPU figure) {
	gpu := m.device.Info().Place
	free, err := m.device.Free(gpu)
	if err == nil && free < 8*m.size {
		err = errors.New("the device is too full for more managed memory")
	}
	var stream device.Stream
	var block device.Ptr
	if err == nil {
		if stream, err = m.device.NewStream(); err == nil {
			m.atEnd(stream.Close)
			block, err = m.device.AllocManaged(m.size)
		}
	}
	if err != nil {
		return figure{err: err}, figure{err: err}
	}
	defer func() { toGPU.err = errors.Join(toGPU.err, m.device.FreeManaged(block)) }()
	prefetch := func(to device.Place) task {
		return func() error { return errors.Join(stream.Prefetch(block, m.size, to), stream.Sync()) }
	}
	touch := func() error { return stream.Zero(block, m.size) }
	return m.time(sequence(prefetch(gpu), touch, stream.Sync), prefetch(device.CPU)), m.time(prefetch(device.CPU), prefetch(gpu))
}
