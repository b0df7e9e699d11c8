package supervisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"gpufs/internal/fdpass"
)

// The operations. A supervisor outlives upgrades, so later daemons must keep to these.
const (
	// From the daemon.
	opHello     = "hello"     // the device is open; Version is that of the state which it writes
	opReady     = "ready"     // it is serving
	opFailed    = "failed"    // Text says why it is about to exit
	opUnmounted = "unmounted" // it is about to exit, and the files go with it
	opKeep      = "keep"      // hold some descriptors, under Keys
	opDrop      = "drop"
	opNotify    = "notify" // write Data to the FUSE connection

	// To the daemon.
	opInherit  = "inherit" // some kept descriptors, under Keys
	opStart    = "start"   // that was all of them
	opHandOver = "hand-over"

	// From gpufs restart.
	opRestart = "restart"
)

// message is a call, or with no Op the answer to one. Then Text is the error, if any.
type message struct {
	ID      uint64   `json:"id"`
	Op      string   `json:"op,omitempty"`
	Keys    []string `json:"keys,omitempty"`
	Text    string   `json:"text,omitempty"`
	Data    []byte   `json:"data,omitempty"`
	Version int      `json:"version,omitempty"`
}

// descriptors is how many the message must carry.
func (m message) descriptors() int {
	if m.Op == opKeep || m.Op == opInherit {
		return len(m.Keys)
	}
	return 0
}

const maxMessage = 128 << 10

var errGone = errors.New("the other process is gone")

// link carries calls both ways between two processes.
type link struct {
	conn *net.UnixConn
	gone chan struct{} // closed once the peer has hung up

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan message
}

// handler takes over the files. It runs before the next message is read, so it leaves any work that may
// wait to finish. If that is nil, the call has succeeded.
type handler func(m message, files []*os.File) (finish func() error)

// reject is the handler of a call that makes no sense here, as one from another version might.
func reject(m message, files []*os.File) func() error {
	fdpass.Close(files)
	return func() error { return fmt.Errorf("cannot understand the call %.32q", m.Op) }
}

func newLink(conn *net.UnixConn) *link {
	return &link{conn: conn, gone: make(chan struct{}), waiting: map[uint64]chan message{}}
}

func (l *link) serve(handle handler) {
	defer close(l.gone)
	defer l.conn.Close()
	buffer := make([]byte, maxMessage)
	for {
		data, files, err := fdpass.Receive(l.conn, buffer, fdpass.MaxFiles)
		var m message
		if err != nil && !errors.Is(err, fdpass.ErrFilesLost) || json.Unmarshal(data, &m) != nil {
			fdpass.Close(files)
			return
		}
		switch {
		case m.Op == "":
			fdpass.Close(files)
			l.deliver(m)
		case err != nil:
			l.answer(m.ID, err)
		case len(files) != m.descriptors():
			l.finish(m.ID, reject(m, files))
		default:
			l.finish(m.ID, handle(m, files))
		}
	}
}

func (l *link) finish(id uint64, work func() error) {
	if work == nil {
		l.answer(id, nil)
	} else {
		go func() { l.answer(id, work()) }()
	}
}

func (l *link) answer(id uint64, err error) {
	reply := message{ID: id}
	if err != nil {
		reply.Text = err.Error()
	}
	_ = l.send(reply) // a peer that is gone needs no answer
}

func (l *link) send(m message, files ...*os.File) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return fdpass.Send(l.conn, data, files...)
}

func (l *link) deliver(reply message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if waiter, ok := l.waiting[reply.ID]; ok {
		delete(l.waiting, reply.ID)
		waiter <- reply
	}
}

func (l *link) call(m message, files ...*os.File) error {
	waiter := make(chan message, 1)
	l.mu.Lock()
	l.lastID++
	m.ID = l.lastID
	l.waiting[m.ID] = waiter
	l.mu.Unlock()
	defer l.deliver(m) // leaves the table, if no answer came

	if err := l.send(m, files...); errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) || errors.Is(err, net.ErrClosed) {
		return errGone
	} else if err != nil {
		return err
	}
	var reply message
	select {
	case reply = <-waiter:
	case <-l.gone:
		select {
		case reply = <-waiter:
		default:
			return errGone
		}
	}
	if reply.Text != "" {
		return errors.New(reply.Text)
	}
	return nil
}
