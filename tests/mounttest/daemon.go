package mounttest

import (
	"errors"
	"strconv"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Process is a process ID.
type Process int

// Daemon returns the process that serves the mount, and waits for one if there is none.
func (m *Mount) Daemon() Process {
	m.t.Helper()
	var text [20]byte
	var size int
	require.Eventually(m.t, func() bool {
		var err error
		size, err = unix.Getxattr(m.Dir, "user.gpufs.pid", text[:])
		return err == nil
	}, Patience, PollInterval, "no daemon answers")
	pid, err := strconv.Atoi(string(text[:size]))
	require.NoError(m.t, err)
	return Process(pid)
}

// Supervisor returns the daemon's parent.
func (m *Mount) Supervisor() Process {
	m.t.Helper()
	stat, err := m.Daemon().proc(m.t).Stat()
	require.NoError(m.t, err)
	return Process(stat.PPID)
}

func (p Process) proc(t require.TestingT) procfs.Proc {
	proc, err := procfs.NewProc(int(p))
	require.NoError(t, err)
	return proc
}

// End sends a signal, and returns once the process has ended and its descriptors are closed.
func (p Process) End(t testing.TB, signal unix.Signal) {
	t.Helper()
	pidfd, err := unix.PidfdOpen(int(p), 0)
	require.NoError(t, err)
	defer unix.Close(pidfd)
	require.NoError(t, unix.PidfdSendSignal(pidfd, signal, nil, 0))
	for {
		ended, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, int(Patience.Milliseconds()))
		if !errors.Is(err, unix.EINTR) {
			require.NoError(t, err)
			require.Positive(t, ended, "process %d outlived %v", p, signal)
			return
		}
	}
}

// Footprint is what a process takes from the host.
type Footprint struct {
	Memory      int // private bytes, which leaves out parked files and the host device's
	Descriptors int
	Threads     int
}

// Footprint returns what the process takes now.
func (p Process) Footprint(t require.TestingT) Footprint {
	proc := p.proc(t)
	status, errStatus := proc.NewStatus()
	stat, errStat := proc.Stat()
	descriptors, err := proc.FileDescriptors()
	require.NoError(t, errors.Join(errStatus, errStat, err))
	return Footprint{Memory: int(status.RssAnon), Descriptors: len(descriptors), Threads: stat.NumThreads}
}
