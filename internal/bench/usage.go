package bench

import (
	"os"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"gpufs/internal/bytesize"
)

// freeBytes is what df calls available.
func freeBytes(dir string) (int64, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	return int64(stat.Bavail) * stat.Frsize, pathError("statfs", dir, err)
}

// fit halves size until each directory could hold it twice. It ignores a directory that reports
// no room: that one has no limit, or its own rows will say what is wrong.
func fit(size int64, dirs ...string) int64 {
	for _, dir := range dirs {
		free, _ := freeBytes(dir)
		for free > 0 && 2*size > free && size > bytesize.MiB {
			size /= 2
		}
	}
	return size
}

// deviceFree asks the driver, whose count owes nothing to gpufs's own. The host device has no driver.
func (r *run) deviceFree(m *mount) (int64, error) {
	if r.onHost() {
		return freeBytes(m.dir)
	}
	return r.device.Free(r.device.Info().Place)
}

// residentBytes is the host memory of a process. On the host device it leaves out shared memory,
// which there stands for the GPU's.
func (r *run) residentBytes(pid int) (float64, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	status, err := process.NewStatus()
	if r.onHost() {
		status.VmRSS -= status.RssShmem
	}
	return float64(status.VmRSS), err
}

// cpuTime is what all threads of a process have used. Unlike /proc/PID/stat, it is finer than a tick.
func cpuTime(pid int) (time.Duration, error) {
	const scheduledTime = 2
	clock := int32(^pid<<3 | scheduledTime) // as clock_getcpuclockid(3) makes it
	var used unix.Timespec
	err := unix.ClockGettime(clock, &used)
	return time.Duration(used.Nano()), os.NewSyscallError("clock_gettime", err)
}
