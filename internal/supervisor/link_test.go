package supervisor

import (
	"io"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gpufs/internal/fdpass"
)

const deadline = 10 * time.Second

// serve returns a link to a handler, and a function that hangs up and waits for the other side to notice.
func serve(t *testing.T, handle handler) (caller *link, hangUp func()) {
	ours, socket, err := fdpass.Pair()
	require.NoError(t, err)
	theirs, err := fdpass.Adopt(socket)
	require.NoError(t, err)
	require.NoError(t, ours.SetDeadline(time.Now().Add(deadline)))
	caller, callee := newLink(ours), newLink(theirs)
	go caller.serve(reject)
	go callee.serve(handle)
	return caller, func() {
		_ = ours.CloseWrite() // unless the other side has hung up first
		<-caller.gone
		<-callee.gone
	}
}

// asSupervisor handles a daemon's calls.
func asSupervisor(s *supervisor) handler {
	daemon := newChild(nil)
	return func(m message, files []*os.File) func() error { return s.handle(daemon, m, files) }
}

// FuzzCalls sends each side a message twice. It must not panic, and must hold no descriptor that it
// has no key for.
func FuzzCalls(f *testing.F) {
	for _, op := range []string{"", opHello, opReady, opFailed, opKeep, opDrop, opNotify, opInherit, opStart, "unknown"} {
		for files := range uint8(3) {
			f.Add([]byte(`{"id":1,"op":"`+op+`"}`), files)
			f.Add([]byte(`{"id":1,"op":"`+op+`","keys":["a","b"]}`), files)
		}
	}
	f.Add([]byte(`{"op":"keep","keys":["fuse 0:0 true"]}`), uint8(1))
	f.Add([]byte(`{"op":`), uint8(1))
	f.Fuzz(func(t *testing.T, data []byte, count uint8) {
		s, w := newSupervisor(Config{}), newWard(nil)
		try := func(handle handler, held map[string]*os.File) {
			watch, sent, err := os.Pipe()
			require.NoError(t, err)
			caller, hangUp := serve(t, handle)
			for range 2 {
				_ = fdpass.Send(caller.conn, data, slices.Repeat([]*os.File{sent}, int(count%4))...) // garbage ends the link
			}
			hangUp()

			fdpass.Close(append(slices.Collect(maps.Values(held)), sent))
			require.NoError(t, watch.SetDeadline(time.Now().Add(deadline)))
			_, err = watch.Read(make([]byte, 1))
			require.ErrorIs(t, err, io.EOF, "a descriptor has leaked")
			require.NoError(t, watch.Close())
		}
		try(asSupervisor(s), s.kept.files)
		try(w.handle, w.inherited)
	})
}

func TestCallsThatMakeNoSenseFailAndSpareTheLink(t *testing.T) {
	s := newSupervisor(Config{})
	daemon, hangUp := serve(t, asSupervisor(s))
	defer hangUp()
	assert.ErrorContains(t, daemon.call(message{Op: "from a later version"}), "cannot understand")
	assert.ErrorContains(t, daemon.call(message{Op: opKeep, Keys: []string{"no descriptor"}}), "cannot understand")
	assert.ErrorContains(t, daemon.call(message{Op: opNotify}), "nothing is mounted")
	assert.NoError(t, daemon.call(message{Op: opReady}))

	user, hangUp := serve(t, s.handleRestart)
	defer hangUp()
	assert.ErrorContains(t, user.call(message{Op: opDrop}), "cannot understand")
}
