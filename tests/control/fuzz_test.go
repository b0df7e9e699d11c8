package control_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/device/host"
	"gpufs/internal/control"
	"gpufs/internal/fdpass"
	"gpufs/internal/hint"
	"gpufs/internal/memory"
	"gpufs/internal/protocol"
	"gpufs/internal/tree"
	"gpufs/internal/volume"
	"gpufs/internal/volume/volumetest"
	"gpufs/tests/mounttest"
)

// FuzzRequest sends a request in which TICKET and TOKEN stand for real ones. Whatever it is, it gets a
// reply that is no fault, and nothing leaks.
func FuzzRequest(f *testing.F) {
	for _, seed := range []string{
		`"op":"attach","tickets":["TICKET"],"mode":"private","align":9223372036854775807`,
		`"op":"attach","tickets":["TICKET"],"mode":"write","align":-1`,
		`"op":"refresh","token":"TOKEN","mapped":1`,
		`"op":"refresh","token":"TOKEN","mapped":-1`,
		`"op":"sync","token":"TOKEN"`,
		`"op":"detach","token":"TOKEN"`,
		`"op":"import","tickets":["TICKET"],"offset":1,"end":5000`,
		`"op":"export","tickets":["TICKET"],"offset":4097,"end":5000`,
		`"op":"export","tickets":["TICKET"],"offset":-9223372036854775808,"end":1`,
		`"op":"copy","tickets":["TICKET","TICKET"],"end":7`,
		`"op":"run","tickets":["TICKET"],"job":{"kernel":"scale","dtype":"i64","value":"1e99"}`,
		`"op":"run","tickets":["TICKET","TICKET"],"job":{"kernel":"compare"}`,
		`"op":"status","brief":false`,
	} {
		f.Add(`{"version":1,` + seed + `}`)
	}
	f.Fuzz(func(t *testing.T, request string) {
		if request == "" || len(request) > protocol.MaxMessage {
			t.Skip("no message can carry this")
		}
		socket, ticket := serveOneFile(t)
		var mapping protocol.Mapping
		conn := dial(t, socket)
		require.NoError(t, protocol.Send(conn, protocol.Request{Version: protocol.Version, Op: protocol.OpAttach, Mode: protocol.Write, Tickets: []string{ticket()}}))
		reply, pipe, err := fdpass.Receive(conn, make([]byte, protocol.MaxMessage), 1)
		require.NoError(t, err)
		defer fdpass.Close(pipe)
		require.NoError(t, json.Unmarshal(reply, &mapping))

		request = strings.ReplaceAll(request, "TOKEN", mapping.Token)
		for range 2 {
			request = strings.Replace(request, "TICKET", ticket(), 1)
		}
		outside, err := host.NewMemfd(fuzzedSize)
		require.NoError(t, err)
		defer outside.Close()
		conn = dial(t, socket)
		require.NoError(t, fdpass.Send(conn, []byte(request)))
		_ = protocol.Send(conn, protocol.Empty{}, outside) // which most requests do not wait for
		assert.NotEqual(t, unix.EIO, answer(t, conn))
	})
}

const fuzzedSize = 5000

// serveOneFile runs the control socket without FUSE, and returns a source of tickets for its file.
func serveOneFile(t *testing.T) (socket string, ticket func() string) {
	m := volumetest.New(t, volumetest.Options{})
	attr, err := m.Create(tree.Create{Parent: tree.Root, Name: "f", Mode: unix.S_IFREG | 0o644})
	require.NoError(t, err)
	require.NoError(t, m.Store.File(uint64(attr.ID)).Truncate(fuzzedSize))

	socket = mounttest.TempDir(t) + "/socket"
	server, err := control.Open(control.Config{Volume: m.Volume, Keeper: memory.NoKeeper{}, Socket: socket, SupervisorPID: os.Getppid}, nil)
	require.NoError(t, err)
	require.NoError(t, server.Serve())
	t.Cleanup(func() {
		eventually(t, func(t *assert.CollectT) { assert.Zero(t, server.Attachments()) })
		require.NoError(t, server.Pause(context.Background()))
		require.NoError(t, server.Close())
	})
	return socket, func() string {
		secret := rand.Text()
		_, err := m.GetXattr(attr.ID, hint.TicketPrefix+secret, volume.Caller{})
		require.NoError(t, err)
		require.NoError(t, m.SetXattr(attr.ID, hint.TicketPrefix+secret, new("1"), 0, volume.Caller{}))
		return secret
	}
}
