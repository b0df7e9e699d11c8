package mounts

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"gpufs/fs"
	"gpufs/internal/protocol"
	"gpufs/internal/rundir"
)

// How long the mount's processes get to notice its end, and then to exit. Unpinning and freeing many
// gigabytes of parked files is slow.
const (
	exitPatience = 10 * time.Second
	freePatience = 2 * time.Minute
)

// Unmount returns once the mount's memory is free. Unless forced, it refuses a mount that is in use.
func (m *Mount) Unmount(force bool) error {
	if !force {
		// The kernel knows nothing of attachments.
		if holders := m.attachers(); len(holders) > 0 {
			return m.busy("attached", holders)
		}
	}
	supervisor, alive := m.supervisor()
	if alive {
		defer unix.Close(supervisor)
	}
	// The files of a dead mount are gone already, so its users have nothing to lose.
	dead := !alive && errors.Is(unix.Statfs(m.Mountpoint, &unix.Statfs_t{}), unix.ENOTCONN)
	if err := fs.Unmount(m.Mountpoint, force || dead); err != nil {
		if holders := m.holders(); len(holders) > 0 {
			return m.busy("in use", holders)
		}
		return err
	}
	if dead {
		rundir.Remove(m.ControlSocket())
		rundir.Remove(m.SupervisorSocket())
	}
	if !alive || m.boundElsewhere() && !force {
		return nil
	}
	if force {
		if err := unix.PidfdSendSignal(supervisor, unix.SIGTERM, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
			return fmt.Errorf("cannot stop the supervisor: %w", err)
		}
	}
	exited, err := awaitExit(supervisor, exitPatience)
	if err == nil && !exited && m.status().PID == 0 {
		exited, err = awaitExit(supervisor, freePatience)
	}
	if err == nil && !exited {
		return errors.New("the directory is unmounted, but the files live on: a container probably has them mounted too")
	}
	return err
}

func (m *Mount) busy(how string, holders []string) error {
	return fmt.Errorf("%q is busy: %s by %s; end them, or use --force", m.Mountpoint, how, strings.Join(holders, ", "))
}

func processName(command string, pid int) string { return fmt.Sprintf("%q (pid %d)", command, pid) }

// status is empty if no daemon answers.
func (m *Mount) status() protocol.Status {
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	status, _ := protocol.AskStatus(ctx, m.ControlSocket(), true)
	return status
}

// attachers names the processes that have files attached.
func (m *Mount) attachers() (names []string) {
	for _, attachment := range m.status().Attachments {
		names = append(names, processName(attachment.Command, int(attachment.PID)))
	}
	return slices.Compact(names)
}

// supervisor returns a pidfd.
func (m *Mount) supervisor() (pidfd int, alive bool) {
	conn, err := net.DialUnix("unixpacket", nil, &net.UnixAddr{Name: m.SupervisorSocket()})
	if err != nil {
		return 0, false
	}
	defer conn.Close()
	peer, err := rundir.Peer(conn)
	if err != nil || int(peer.Uid) != m.Owner {
		return 0, false
	}
	pidfd, err = unix.PidfdOpen(int(peer.Pid), 0)
	return pidfd, err == nil
}

func awaitExit(pidfd int, patience time.Duration) (exited bool, err error) {
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, int(patience.Milliseconds()))
		if !errors.Is(err, unix.EINTR) {
			return ready > 0, err
		}
	}
}

// boundElsewhere reports whether a bind mount keeps the filesystem alive.
func (m *Mount) boundElsewhere() bool {
	others, _ := mountinfo.GetMounts(func(other *mountinfo.Info) (skip, stop bool) {
		return other.FSType != fs.Type || other.Major != m.Major || other.Minor != m.Minor, false
	})
	return len(others) > 0
}

// holders names the visible processes that have something in the mount open, mapped or current.
func (m *Mount) holders() (names []string) {
	inside := func(path string) bool { return Within(m.Mountpoint, path) }
	processes, _ := procfs.AllProcs()
	for _, process := range processes {
		// Errors are processes that have ended, or that belong to other users.
		paths, _ := process.FileDescriptorTargets()
		cwd, _ := process.Cwd()
		mappings, _ := process.ProcMaps()
		for _, mapping := range mappings {
			paths = append(paths, mapping.Pathname)
		}
		if slices.ContainsFunc(append(paths, cwd), inside) {
			command, _ := process.Comm()
			names = append(names, processName(command, process.PID))
		}
	}
	return names
}
