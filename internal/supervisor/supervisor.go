// Package supervisor lets a mount outlive its daemon. The supervisor is a small process without CUDA.
// It holds the descriptors that the daemon gives it (the FUSE connection, the records, each chunk)
// and passes them to the next daemon, after a crash or for an upgrade.
package supervisor

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"gpufs/fs"
	"gpufs/internal/fdpass"
	"gpufs/internal/rundir"
)

// Config says what to supervise.
type Config struct {
	Program    string // the path of the installed gpufs, which a restart opens anew
	DaemonArgs []string
	Dir        string // the mount point
	// Stop yields when the mount should end.
	Stop <-chan os.Signal
	// Mounted is called once, when the mount is first served.
	Mounted func()
	Log     logrus.FieldLogger
}

type supervisor struct {
	Config
	kept     kept
	version  int      // of the saved state
	program  *os.File // what the last daemon that served ran
	daemon   *child   // the last one started, which may have exited
	refusing *standIn // answers callers while daemons keep failing
	failures int      // in a row
	restarts chan restart
	stopping chan struct{} // closed once Stop has yielded
	// notifying is read-locked during each notification, which may wait for a request to be answered.
	notifying sync.RWMutex
}

const (
	// After so many failures in a row, callers get errors and the next try waits.
	tolerated  = 3
	firstDelay = 250 * time.Millisecond
	maxDelay   = 30 * time.Second
)

func newSupervisor(config Config) *supervisor {
	return &supervisor{
		Config: config, kept: kept{files: map[string]*os.File{}}, restarts: make(chan restart), stopping: make(chan struct{}),
	}
}

// Run mounts, and returns when the mount has ended.
func Run(config Config) error {
	s := newSupervisor(config)
	defer s.unmount()
	go func() {
		<-s.Stop
		close(s.stopping)
	}()
	go fdpass.MakeRoom()
	var err error
	if s.program, err = os.Open(s.Program); err != nil {
		return err
	}
	if err := s.revive(); err != nil {
		return err
	}
	mount := s.kept.connection()
	listener, err := rundir.Listen(rundir.Supervisor(os.Getuid(), mount.Major, mount.Minor))
	if err != nil {
		return err
	}
	defer listener.Close()
	go s.takeRestarts(listener)
	s.Mounted()
	s.supervise()
	return nil
}

// supervise is in one of two states: a daemon is running, or the next try is waiting for its time.
func (s *supervisor) supervise() {
	var retry <-chan time.Time
	for {
		var exited, unmounted <-chan struct{}
		if retry == nil {
			exited = s.daemon.exited
		} else if s.refusing != nil {
			unmounted = s.refusing.loop.Ended()
		}
		select {
		case <-exited:
			if s.daemon.unmounted || isClosed(s.stopping) {
				return
			}
			retry = time.After(s.noteFailure())
		case <-retry:
			retry = nil
			if err := s.revive(); err != nil {
				s.daemon.failure, s.daemon.blameless = err, false
			}
		case request := <-s.restarts:
			last := s.daemon
			request <- s.restart()
			if s.daemon != last {
				retry = nil
			}
		case <-unmounted:
			return
		case <-s.stopping:
			<-s.daemon.exited
			return
		}
	}
}

// noteFailure returns how long to wait before the next daemon.
func (s *supervisor) noteFailure() (delay time.Duration) {
	if s.failures++; s.daemon.blameless {
		s.failures = 0
	}
	log := s.Log.WithError(s.daemon.failure)
	if s.failures < tolerated {
		log.Warn("starting a new daemon")
		return 0
	}
	delay = min(firstDelay<<min(s.failures-tolerated, 10), maxDelay)
	log.WithField("retry", delay).Error("the daemon keeps failing; the files are held, and calls on the mount fail meanwhile")
	s.refuse()
	return delay
}

// revive starts the same program again, never one that an upgrade has put in its place.
func (s *supervisor) revive() error {
	heir, err := s.spawn(s.program)
	if err != nil {
		return err
	}
	s.daemon = heir
	if err := heir.await(heir.hello); err != nil {
		return err
	}
	return s.install(heir)
}

// install gives the mount to a daemon that has said hello. After an error that daemon has exited.
func (s *supervisor) install(heir *child) error {
	s.daemon = heir
	s.stopRefusing()
	if err := s.kept.bequeath(heir); err != nil {
		heir.kill()
		return fmt.Errorf("cannot hand the files to the daemon: %w", err)
	}
	if err := heir.await(heir.ready); err != nil {
		return err
	}
	if heir.program != s.program {
		_ = s.program.Close()
	}
	s.program, s.version = heir.program, heir.version
	return nil
}

// standIn is a request loop that fails every call.
type standIn struct {
	kernel *fs.Kernel
	loop   *fs.Loop
}

func (s *supervisor) refuse() {
	if s.refusing != nil {
		return
	}
	kernel, err := s.kept.connection().Open(fs.Succession{})
	if err == nil {
		var loop *fs.Loop
		if loop, err = kernel.Refuse(); err == nil {
			s.refusing = &standIn{kernel, loop}
			return
		}
		err = errors.Join(err, kernel.Close())
	}
	s.Log.WithError(err).Error("calls on the mount will wait for a daemon")
}

func (s *supervisor) stopRefusing() {
	if s.refusing != nil {
		s.refusing.loop.Stop()
		_ = s.refusing.kernel.Close()
		s.refusing = nil
	}
}

// unmount leaves nothing behind, however the mount has ended.
func (s *supervisor) unmount() {
	if s.daemon != nil {
		s.daemon.kill()
	}
	// A thread that waits inside a notification keeps the connection open, and cannot be killed.
	if s.kept.connection() != nil && !s.notifying.TryLock() {
		s.refuse()
		s.notifying.Lock()
	}
	s.stopRefusing()
	if mount := s.kept.connection(); mount != nil {
		if err := mount.Detach(s.Dir); err != nil {
			s.Log.WithError(err).Error("cannot unmount")
		}
		for _, file := range s.kept.files {
			_ = file.Close()
		}
		rundir.Remove(rundir.Control(os.Getuid(), mount.Major, mount.Minor))
		rundir.Remove(rundir.Supervisor(os.Getuid(), mount.Major, mount.Minor))
	}
}
