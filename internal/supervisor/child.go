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
	born    time.Time

	hello, ready chan struct{}
	exited       chan struct{} // closed when the process and its messages are at an end

	// These are set before the channel that announces them is closed.
	version   int
	unmounted bool
	failure   error
	killed    bool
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
	command.Dir, command.Stderr, command.ExtraFiles = "/", os.Stderr, []*os.File{theirs}
	// A terminal's Ctrl-C reaches the supervisor alone, which passes it on.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if s.version != 0 {
		command.Env = append(os.Environ(), versionVariable+"="+strconv.Itoa(s.version))
	}
	if err := command.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot run %s: %w", s.Program, errors.Unwrap(err)), ours.Close())
	}
	c := &child{
		link: newLink(ours), process: command.Process, program: program, born: time.Now(),
		hello: make(chan struct{}), ready: make(chan struct{}), exited: make(chan struct{}),
	}
	go func() {
		defer close(c.exited)
		c.serve(func(m message, files []*os.File) func() error { return s.handle(c, m, files) })
		_ = command.Wait() // ProcessState says how it ended
		c.killed = command.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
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
		close(c.hello)
	case opReady:
		close(c.ready)
	case opFailed:
		c.failure = errors.New(m.Text)
	case opUnmounted:
		c.unmounted = true
	case opKeep:
		s.kept.keep(m.Keys[0], files[0])
	case opDrop:
		s.kept.drop(m.Keys[0])
	case opNotify:
		return func() error {
			s.kept.connection().Notify(m.Data)
			return nil
		}
	}
	return nil
}

// await reports whether something happened before the daemon exited. One that takes too long is killed.
func (c *child) await(event <-chan struct{}) error {
	const patience = 2 * time.Minute
	select {
	case <-event:
		return nil
	case <-c.exited:
		return c.failure
	case <-time.After(patience):
		c.kill()
		return fmt.Errorf("the daemon did not start within %v", patience)
	}
}

func (c *child) kill() {
	_ = c.process.Kill() // unless it has exited
	<-c.exited
}
