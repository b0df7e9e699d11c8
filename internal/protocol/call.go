package protocol

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"gpufs/internal/fdpass"
)

const (
	patience = 2 * time.Minute
	maxPause = 100 * time.Millisecond
	// A restart spoils one ticket. Only another mount's daemon refuses so many.
	maxStale = 10
)

var (
	// ErrUnreachable means that nothing listens on the socket.
	ErrUnreachable = errors.New("cannot reach the daemon")

	errSilent      = errors.New("the daemon does not answer; its log may say why")
	errInterrupted = errors.New("the daemon died during the request, which may have been done in part")
)

// Call is a request, and what it takes to make it.
type Call struct {
	Request
	Claims  []Claim  // the files, all on one mount, to get tickets for
	Socket  string   // for a request without claims
	Outside *os.File // for import and export
	// Once is for a request that must not be done twice.
	Once bool
}

// Reply is a successful reply.
type Reply struct {
	Socket string
	Files  []*os.File // the receiver's to close
	first  []byte
	conn   *net.UnixConn
	buffer []byte
}

// Do makes the call, and again for as long as the daemon is busy or restarting. Unless it is nil,
// read is given each successful reply, and must undo what it did if it fails.
func (c Call) Do(ctx context.Context, read func(*Reply) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for pause, stale := time.Millisecond, 0; ; pause = min(2*pause, maxPause) {
		err := c.try(ctx, read)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
		case errors.Is(err, unix.ESTALE):
			if stale++; stale == maxStale {
				return fmt.Errorf("%w; does %s name another mount's socket?", err, socketVariable)
			}
		case errors.Is(err, io.EOF) && c.Once:
			return errInterrupted
		case !transient(err):
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return errSilent
			}
			return ctx.Err()
		}
	}
}

func transient(err error) bool {
	causes := []error{io.EOF, unix.EAGAIN, unix.EINTR, unix.ECONNRESET, unix.ECONNABORTED, unix.EPIPE}
	return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}

func (c Call) try(ctx context.Context, read func(*Reply) error) error {
	c.Version = Version
	for i, claim := range c.Claims {
		secret, socket, err := claim.prove()
		if err != nil {
			return err
		}
		if i > 0 && socket != c.Socket {
			return fmt.Errorf("%q and %q are on different mounts", c.Claims[0].Path, claim.Path)
		}
		c.Tickets, c.Socket = append(c.Tickets, secret), socket
	}
	conn, err := net.DialUnix("unixpacket", nil, &net.UnixAddr{Name: c.Socket})
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return fmt.Errorf("%w at %q: %w; if its socket is elsewhere, set %s", ErrUnreachable, c.Socket, errno, socketVariable)
	} else if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()

	reply, err := c.exchange(conn)
	if err != nil || read == nil {
		return err
	}
	return read(reply)
}

func (c Call) exchange(conn *net.UnixConn) (*Reply, error) {
	broken := Send(conn, c.Request)
	if broken == nil && c.Outside != nil {
		broken = Send(conn, Empty{}, c.Outside)
	}
	if broken != nil && !transient(broken) {
		return nil, broken
	}
	// A daemon that hangs up without reading all may have said why.
	reply := &Reply{Socket: c.Socket, conn: conn, buffer: make([]byte, MaxMessage)}
	var err error
	if reply.first, reply.Files, err = reply.receive(); errors.Is(err, unix.ECONNRESET) {
		broken = err
		reply.first, reply.Files, err = reply.receive()
	}
	if err != nil && broken != nil {
		return nil, broken
	} else if err != nil {
		return nil, err
	}
	var failure Failure
	if err := reply.Decode(&failure); err != nil {
		return nil, err
	}
	if failure.Errno != 0 {
		return nil, &failure
	}
	return reply, nil
}

// Decode reads the reply's first message. It must come before Next.
func (r *Reply) Decode(message any) error { return json.Unmarshal(r.first, message) }

// Next reads a further message.
func (r *Reply) Next(message any) ([]*os.File, error) {
	data, files, err := r.receive()
	if err == nil {
		err = json.Unmarshal(data, message)
	}
	if err != nil {
		fdpass.Close(files)
		return nil, err
	}
	return files, nil
}

func (r *Reply) receive() ([]byte, []*os.File, error) {
	return fdpass.Receive(r.conn, r.buffer, fdpass.MaxFiles)
}
