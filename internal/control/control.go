// Package control is the socket edge: attach, copy, run and status. See docs/protocol.md.
package control

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"gpufs/internal/memory"
	"gpufs/internal/rundir"
	"gpufs/internal/volume"
)

// Config is what a Server is made of.
type Config struct {
	Volume     *volume.Volume
	Keeper     memory.Keeper
	Socket     string
	Dev        uint64 // the mount's device number
	AllowOther bool
	// SupervisorPID returns zero if there is none.
	SupervisorPID func() int
}

// Server answers on one mount's socket. Serve, Pause and Close are for one goroutine.
type Server struct {
	Config
	listener  *net.UnixListener
	lobby     lobby
	surveying *semaphore.Weighted

	// All work on the volume holds one unit of gate, and a pause holds all of them.
	gate      *semaphore.Weighted
	paused    bool
	interrupt context.CancelFunc // tells requests in progress that a pause is waiting
	accepting sync.WaitGroup
	lifetime  context.Context
	end       context.CancelFunc

	mu          sync.Mutex
	attachments map[string]*attachment // by token
	attachedBy  map[uint32]int64       // their number, by user
}

const wholeGate = math.MaxInt64

// listenerKey names the listening socket to the Keeper. It is part of the saved format.
const listenerKey = "control"

// Open listens, or takes over the socket and the attachments among the kept descriptors.
// The server starts paused.
func Open(config Config, kept map[string]*os.File) (*Server, error) {
	s := &Server{
		Config: config, gate: semaphore.NewWeighted(wholeGate), surveying: semaphore.NewWeighted(1), interrupt: func() {},
		attachments: map[string]*attachment{}, attachedBy: map[uint32]int64{},
	}
	s.paused = s.gate.TryAcquire(wholeGate)
	s.lifetime, s.end = context.WithCancel(context.Background())
	if err := s.listen(kept[listenerKey]); err != nil {
		return nil, fmt.Errorf("cannot open the control socket: %w", err)
	}
	if err := s.restoreAttachments(kept); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) listen(kept *os.File) (err error) {
	if kept != nil {
		defer kept.Close()
		listener, err := net.FileListener(kept)
		s.listener, _ = listener.(*net.UnixListener)
		return err
	}
	if s.listener, err = rundir.Listen(s.Socket); err != nil {
		return err
	}
	file, err := s.listener.File()
	if err == nil {
		err = errors.Join(s.Keeper.Keep(listenerKey, file), file.Close())
	}
	if err != nil {
		return errors.Join(err, s.listener.Close())
	}
	return nil
}

// Serve starts to take requests, at first or after Pause.
func (s *Server) Serve() error {
	if err := s.listener.SetDeadline(time.Time{}); err != nil {
		return err
	}
	if s.paused {
		s.paused = false
		s.gate.Release(wholeGate)
	}
	var serving context.Context
	serving, s.interrupt = context.WithCancel(s.lifetime)
	s.accepting.Go(func() { s.accept(serving) })
	return nil
}

func (s *Server) accept(serving context.Context) {
	const outOfDescriptors = 10 * time.Millisecond
	for serving.Err() == nil {
		if conn, err := s.listener.AcceptUnix(); err == nil {
			s.welcome(serving, conn)
		} else if serving.Err() == nil {
			time.Sleep(outOfDescriptors)
		}
	}
}

// Pause returns once nothing is using the volume. New connections queue, for Serve or the next daemon.
func (s *Server) Pause(ctx context.Context) error {
	s.interrupt()
	_ = s.listener.SetDeadline(time.Now()) // fails only once closed
	s.accepting.Wait()
	if !s.paused && s.gate.Acquire(ctx, wholeGate) != nil {
		return errors.New("a request on the control socket does not finish")
	}
	s.paused = true
	return nil
}

// Close follows Pause, and lets go of the socket and the pipes. Clients keep the memory that they map.
func (s *Server) Close() error {
	s.end()
	err := s.listener.Close()
	rundir.Remove(s.Socket)
	for _, a := range s.attached() {
		_ = a.pipe.Close() // unless it is just ending
	}
	return err
}

// trusted reports whether a user could do to the daemon whatever they liked anyway.
func trusted(uid uint32) bool { return uid == 0 || int(uid) == os.Getuid() }
