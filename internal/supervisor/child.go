package supervisor

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"gpufs/internal/fdpass"
)

// child is one daemon process.
type child struct {
	*link
	process *os.Process
	program *os.File // the file that it runs, which an upgrade may have replaced under its name

	hello, ready chan struct{}
	exited       chan struct{} // closed when the process and its messages are at an end

	// These are set before the channel that announces them is closed.
	version   int
	unmounted bool
	failure   error
	blameless bool // its end is no sign that the next daemon will fail
}

const (
	// A daemon that fails sooner than this after its start counts as failing again.
	settled = 10 * time.Second
	// How long a daemon gets to start, and to stop, before it is killed.
	startPatience = 2 * time.Minute
	stopPatience  = 5 * time.Second
)

func newChild(link *link) *child {
	return &child{link: link, hello: make(chan struct{}), ready: make(chan struct{}), exited: make(chan struct{})}
}

// spawn starts a daemon, which opens the device and then waits for its inheritance.
func (s *supervisor) spawn(program *os.File) (*child, error) {
	ours, theirs, err := fdpass.Pair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	command := exec.Command(fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), program.Fd()))
	command.Args = append([]string{"gpufs"}, s.DaemonArgs...)
	command.Dir, command.ExtraFiles = "/", []*os.File{theirs}
	command.Stdout, command.Stderr = os.Stdout, os.Stderr // the log may be either
	// A terminal's Ctrl-C reaches the supervisor alone, which passes it on.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if s.version != 0 {
		command.Env = append(os.Environ(), versionVariable+"="+strconv.Itoa(s.version))
	}
	if err := command.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot run %s: %w", s.Program, errors.Unwrap(err)), ours.Close())
	}
	c, born := newChild(newLink(ours)), time.Now()
	c.process, c.program = command.Process, program
	go c.stopAt(s.stopping)
	go func() {
		defer close(c.exited)
		c.serve(func(m message, files []*os.File) func() error { return s.handle(c, m, files) })
		_ = command.Wait() // ProcessState says how it ended
		killed := command.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
		c.blameless = isClosed(c.ready) && (killed || time.Since(born) > settled)
		if c.failure == nil {
			c.failure = fmt.Errorf("the daemon ended (%v)", command.ProcessState)
		}
	}()
	return c, nil
}

func (s *supervisor) handle(c *child, m message, files []*os.File) func() error {
	switch m.Op {
	case opHello:
		c.version = m.Version
		announce(c.hello)
	case opReady:
		announce(c.ready)
	case opFailed:
		c.failure = errors.New(m.Text)
	case opUnmounted:
		c.unmounted = true
	case opKeep:
		for i, key := range m.Keys {
			s.kept.keep(key, files[i])
		}
	case opDrop:
		for _, key := range m.Keys {
			s.kept.drop(key)
		}
	case opNotify:
		return s.notify(m.Data)
	default:
		return reject(m, files)
	}
	return nil
}

func (s *supervisor) notify(notification []byte) func() error {
	s.notifying.RLock()
	return func() error {
		defer s.notifying.RUnlock()
		mount := s.kept.connection()
		if mount == nil {
			return errors.New("nothing is mounted")
		}
		mount.Notify(notification)
		return nil
	}
}

// await fails if the daemon exits before a step of its start. One that takes too long is killed.
func (c *child) await(event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-c.exited:
		if isClosed(event) {
			return nil
		}
		return c.failure
	case <-time.After(startPatience):
		c.kill()
		return fmt.Errorf("the daemon did not start within %v", startPatience)
	}
}

// stopAt ends the daemon whatever it is doing, and so ends every wait for it.
func (c *child) stopAt(stopping <-chan struct{}) {
	select {
	case <-c.exited:
	case <-stopping:
		_ = c.process.Signal(syscall.SIGTERM) // unless it has exited
		time.Sleep(stopPatience)
		c.kill()
	}
}

func (c *child) kill() {
	_ = c.process.Kill() // unless it has exited
	<-c.exited
}
