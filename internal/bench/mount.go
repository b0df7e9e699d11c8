package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	scratchName = "gpufs-bench-"
	// patience is how long a mount may take to come, or to go.
	patience = 20 * time.Second
)

// mount is a gpufs of the benchmark's own.
type mount struct {
	root string
	// dir is where to work. It lies below root, so that late calls fail once the mount has gone,
	// and do not land on the disk underneath.
	dir    string
	daemon int // its pid
	// unmount returns once the device's memory is back. It may be called more than once.
	unmount func() error
}

// mount mounts a fresh gpufs, with these extra flags, until the group ends.
func (s *suite) mount(flags ...string) (*mount, error) {
	if err := context.Cause(s.ctx); err != nil {
		return nil, err
	}
	root, err := os.MkdirTemp("", scratchName)
	if err != nil {
		return nil, err
	}
	s.atEnd(func() error { return os.Remove(root) })
	if err := s.gpufs(slices.Concat([]string{"mount", "--device", s.Device}, flags, []string{root})...); err != nil {
		return nil, err
	}
	detach := func() error { return s.gpufs("unmount", "--force", root) }
	m := &mount{root: root, dir: filepath.Join(root, "bench")}
	if m.daemon, err = daemonOf(root); err != nil {
		return nil, errors.Join(err, detach())
	}
	pidfd, err := unix.PidfdOpen(m.daemon, 0)
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("pidfd_open", err), detach())
	}
	m.unmount = sync.OnceValue(func() error { return errors.Join(stop(pidfd, detach), unix.Close(pidfd)) })
	s.atEnd(m.unmount)
	// Nothing else frees a call that is stuck in the mount. The group's end reports the error.
	context.AfterFunc(s.ctx, func() { _ = m.unmount() })
	return m, os.Mkdir(m.dir, 0o700)
}

func daemonOf(root string) (int, error) {
	var pid [20]byte
	n, err := unix.Getxattr(root, "user.gpufs.pid", pid[:])
	if err != nil {
		return 0, pathError("ask for the daemon's pid of", root, err)
	}
	return strconv.Atoi(string(bytes.TrimSpace(pid[:n])))
}

// stop detaches a mount and waits for its daemon to exit, killing one that does not.
func stop(pidfd int, detach func() error) error {
	err := detach()
	if err == nil {
		err = awaitExit(pidfd)
	}
	if err != nil {
		// Either may find its work already done.
		_ = unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0)
		_ = detach()
	}
	return err
}

func awaitExit(pidfd int) error {
	exited, err := uninterrupted(func() (int, error) {
		return unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, int(patience.Milliseconds()))
	})
	if err == nil && exited == 0 {
		return errors.New("the daemon outlived its mount")
	}
	return err
}

// gpufs runs a subcommand. An interrupt does not cut it short, which could leave a mount behind.
func (s *suite) gpufs(args ...string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), patience)
	defer cancel()
	return command(ctx, s.Executable, args...)
}

// command runs a program with its output going to /dev/null, and returns its complaint as the error.
func command(ctx context.Context, program string, args ...string) error {
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr = &complaint
	cmd.SysProcAttr = &unix.SysProcAttr{Setpgid: true} // out of reach of the terminal's Ctrl-C
	cmd.WaitDelay = time.Second
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%v: %w: %s", cmd, err, bytes.TrimSpace(complaint.Bytes()))
	}
	return nil
}
