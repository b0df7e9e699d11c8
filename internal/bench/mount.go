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

	"gpufs/internal/hint"
)

const (
	scratchName = "gpufs-bench-"
	// patience is how long a mount may take to come, or to go.
	patience = time.Minute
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
	log := root + ".log"
	s.atEnd(func() error { return errors.Join(checkLog(log), os.RemoveAll(log), os.Remove(root)) })
	args := slices.Concat([]string{"mount", "--device", s.Device, "--log-level", "error", "--log-file", log}, flags, []string{root})
	if err := s.gpufs(args...); err != nil {
		return nil, err
	}
	detach := func() error { return s.gpufs("unmount", "--force", root) }
	daemon, err := daemonOf(root)
	if err != nil {
		return nil, errors.Join(err, detach())
	}
	m := &mount{root: root, dir: filepath.Join(root, "bench"), daemon: daemon.Pid}
	m.unmount = sync.OnceValue(func() error {
		err := detach()
		if err != nil {
			_ = daemon.Kill() // it has hung, or else has gone already
		}
		return err
	})
	s.atEnd(m.unmount)
	// Nothing else frees a call that is stuck in the mount. The group's end reports the error.
	context.AfterFunc(s.ctx, func() { _ = m.unmount() })
	return m, os.Mkdir(m.dir, 0o700)
}

func daemonOf(root string) (*os.Process, error) {
	var text [20]byte
	n, err := unix.Getxattr(root, hint.PIDName, text[:])
	if err != nil {
		return nil, pathError("ask for the daemon's pid of", root, err)
	}
	pid, err := strconv.Atoi(string(text[:n]))
	if err != nil {
		return nil, err
	}
	return os.FindProcess(pid)
}

// checkLog fails if the daemon logged an error or crashed, which says more than the EIO that a row saw.
func checkLog(path string) error {
	const enough = 2000
	if log, _ := os.ReadFile(path); len(log) > 0 { // a mount that was refused may have made none
		return fmt.Errorf("the daemon logged: %s", bytes.TrimSpace(log[:min(len(log), enough)]))
	}
	return nil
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
