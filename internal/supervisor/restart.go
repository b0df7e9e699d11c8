package supervisor

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"gpufs/internal/rundir"
)

// restart is a request to replace the daemon, and where its result goes.
type restart chan<- error

// restart replaces the daemon with the installed program. The new one opens the device and checks the
// state's version while the old one still serves, so a refusal costs nothing.
func (s *supervisor) restart() error {
	program, err := os.Open(s.Program)
	if err != nil {
		return err
	}
	heir, err := s.spawn(program)
	if err == nil {
		if err = heir.await(heir.hello); err == nil {
			err = s.retire()
		}
		if err != nil {
			heir.kill()
		}
	}
	if err != nil {
		return errors.Join(fmt.Errorf("the old daemon stays: %w", err), program.Close())
	}
	if err := s.install(heir); err != nil {
		return errors.Join(fmt.Errorf("going back to the old program: %w", err), program.Close())
	}
	s.failures = 0
	s.Log.WithField("pid", heir.process.Pid).Info("restarted")
	return nil
}

// retire ends the daemon, if there is one, once it has answered every call and saved all it has.
func (s *supervisor) retire() error {
	if err := s.daemon.call(message{Op: opHandOver}); err != nil && !errors.Is(err, errGone) {
		return err
	}
	if s.daemon.kill(); s.daemon.unmounted {
		return errors.New("the mount has ended")
	}
	return nil
}

func (s *supervisor) takeRestarts(listener *net.UnixListener) {
	for {
		conn, err := listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(firstDelay) // out of descriptors
			continue
		}
		if peer, err := rundir.Peer(conn); err != nil || peer.Uid != 0 && int(peer.Uid) != os.Getuid() {
			_ = conn.Close()
			continue
		}
		go newLink(conn).serve(s.handleRestart)
	}
}

func (s *supervisor) handleRestart(m message, files []*os.File) func() error {
	if m.Op != opRestart {
		return reject(m, files)
	}
	return func() error {
		done := make(chan error)
		s.restarts <- done
		return <-done
	}
}

// Restart asks the supervisor at a socket to replace its daemon.
func Restart(socket string) error {
	conn, err := net.DialUnix("unixpacket", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return fmt.Errorf("the mount has no supervisor, or was made with another %s (%w)", rundir.Variable, err)
	}
	defer conn.Close()
	l := newLink(conn)
	go l.serve(reject)
	if err = l.call(message{Op: opRestart}); errors.Is(err, errGone) {
		return fmt.Errorf("the mount has no supervisor; copy its files out and mount again (%w)", err)
	}
	return err
}
