package control

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"gpufs/internal/fdpass"
	"gpufs/internal/protocol"
	"gpufs/internal/refusal"
	"gpufs/internal/rundir"
	"gpufs/internal/volume"
)

// clientPatience is how long a client gets to send its request, and to take the reply.
const clientPatience = 2 * time.Second

var (
	errBusy = refusal.New(unix.EAGAIN, "the daemon is busy or restarting; try again")
	// errHungUp marks a reply that could not be sent, of which there is nobody to tell.
	errHungUp = errors.New("the client has stopped listening")
)

// exchange is one connection, and so one request.
type exchange struct {
	*Server
	protocol.Request
	serving context.Context // done once a pause is waiting
	conn    *net.UnixConn
	peer    volume.Caller
	heard   bool // guarded by lobby.mu
	grants  []volume.Grant
	outside *outsideFile
}

// operation is one kind of request. Its handler replies, or returns an error.
type operation struct {
	handle  func(*exchange) error
	tickets int
	outside bool // a second message brings a file
}

// anyNumber leaves it to the handler to count the tickets.
const anyNumber = -1

var operations = map[string]operation{
	protocol.OpAttach:  {handle: (*exchange).attach, tickets: 1},
	protocol.OpRefresh: {handle: (*exchange).refresh},
	protocol.OpSync:    {handle: (*exchange).sync},
	protocol.OpDetach:  {handle: (*exchange).detach},
	protocol.OpImport:  {handle: (*exchange).importPart, tickets: 1, outside: true},
	protocol.OpExport:  {handle: (*exchange).exportPart, tickets: 1, outside: true},
	protocol.OpCopy:    {handle: (*exchange).copyFile, tickets: 2},
	protocol.OpRun:     {handle: (*exchange).run, tickets: anyNumber},
	protocol.OpStatus:  {handle: (*exchange).status},
}

// welcome never waits, because it runs between one accept and the next.
func (s *Server) welcome(serving context.Context, conn *net.UnixConn) {
	peer, err := rundir.Peer(conn)
	if err != nil || conn.SetReadDeadline(time.Now().Add(clientPatience)) != nil {
		_ = conn.Close()
		return
	}
	e := &exchange{Server: s, serving: serving, conn: conn, peer: volume.Caller{UID: peer.Uid, GID: peer.Gid, PID: uint32(peer.Pid)}}
	if !s.lobby.admit(e) {
		e.finish(errBusy)
		return
	}
	go func() {
		defer s.lobby.leave(e)
		e.finish(e.serve())
	}()
}

func (e *exchange) serve() error {
	op, err := e.receive()
	if !e.lobby.hear(e) {
		return errBusy
	}
	if err == nil {
		err = e.redeem(op.tickets)
	}
	if err == nil && op.outside {
		e.outside, err = e.receiveOutside()
	}
	if err != nil {
		return err
	}
	if !e.gate.TryAcquire(1) {
		return errBusy
	}
	defer e.gate.Release(1)
	// Before the gate opens, so that a pause never ends the process with an error untold.
	e.tell(op.handle(e))
	return nil
}

func (e *exchange) finish(err error) {
	e.tell(err)
	_ = e.conn.Close()
	if e.outside != nil {
		_ = e.outside.Close()
	}
}

func (e *exchange) tell(err error) {
	if err != nil && !errors.Is(err, errHungUp) {
		_ = e.reply(protocol.Failure{Errno: e.Volume.Errno(e.Op, err), Message: err.Error()})
	}
}

func (e *exchange) receive() (operation, error) {
	// With no room for descriptors, the kernel discards any before this process holds them.
	data, _, err := fdpass.Receive(e.conn, make([]byte, protocol.MaxRequest), 0)
	switch {
	case errors.Is(err, fdpass.ErrTooLong):
		return operation{}, refusal.New(unix.EMSGSIZE, "a request has at most %d bytes", protocol.MaxRequest)
	case errors.Is(err, fdpass.ErrFilesLost):
		return operation{}, invalid("a request carries no descriptors")
	case err != nil:
		return operation{}, unheard(err)
	case !e.AllowOther && !trusted(e.peer.UID):
		return operation{}, refusal.New(unix.EACCES, "the mount is another user's, and was made without --allow-other")
	}
	err = json.Unmarshal(data, &e.Request)
	op, known := operations[e.Op]
	switch {
	case e.Version != protocol.Version && (err == nil || e.Version != 0):
		return op, refusal.New(unix.EPROTONOSUPPORT, "this daemon speaks version %d of the protocol, not %d", protocol.Version, e.Version)
	case err != nil:
		return op, invalid("the request is malformed: %w", err)
	case !known:
		return op, invalid("there is no operation %q", e.Op)
	}
	return op, nil
}

func unheard(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return refusal.New(unix.EAGAIN, "the request did not come within %v", clientPatience)
	}
	return errHungUp
}

func invalid(format string, args ...any) error { return refusal.New(unix.EINVAL, format, args...) }

func (e *exchange) redeem(count int) error {
	if count != anyNumber && len(e.Tickets) != count {
		return invalid("%s takes %d tickets, not %d", e.Op, count, len(e.Tickets))
	}
	for _, secret := range e.Tickets {
		grant, err := e.Volume.Redeem(secret)
		if err != nil {
			return err
		}
		if !grant.Read { // a restart came between the client's two calls
			return volume.ErrNoTicket
		}
		e.grants = append(e.grants, grant)
	}
	return nil
}

// reply sends the first message, and starts the time that the client has for all of them.
func (e *exchange) reply(message any, files ...*os.File) error {
	_ = e.conn.SetWriteDeadline(time.Now().Add(clientPatience)) // sending will fail too
	return e.send(message, files...)
}

func (e *exchange) send(message any, files ...*os.File) error {
	if protocol.Send(e.conn, message, files...) != nil {
		return errHungUp
	}
	return nil
}

// done ends a request whose reply is empty.
func (e *exchange) done(err error) error {
	if err != nil {
		return err
	}
	return e.reply(protocol.Empty{})
}

func (e *exchange) run() error {
	result, sizes, err := e.Volume.Run(e.Job, e.grants...)
	if err != nil {
		return err
	}
	return e.reply(protocol.Outcome{Result: result, Sizes: sizes})
}
