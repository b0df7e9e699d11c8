package control_test

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/client"
	"gpufs/internal/fdpass"
	"gpufs/internal/protocol"
	"gpufs/tests/mounttest"
)

func dial(t *testing.T, socket string) *net.UnixConn {
	conn, err := net.DialUnix("unixpacket", nil, &net.UnixAddr{Name: socket})
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(mounttest.Patience)))
	return conn
}

// answer returns the errno of a reply, which is zero for success.
func answer(t *testing.T, conn *net.UnixConn) unix.Errno {
	buffer := make([]byte, protocol.MaxMessage)
	message, files, err := fdpass.Receive(conn, buffer, fdpass.MaxFiles)
	if errors.Is(err, unix.ECONNRESET) { // the daemon left a message unread
		message, files, err = fdpass.Receive(conn, buffer, fdpass.MaxFiles)
	}
	require.NoError(t, err)
	fdpass.Close(files)
	var failure protocol.Failure
	require.NoError(t, json.Unmarshal(message, &failure))
	return failure.Errno
}

func ask(t *testing.T, socket, request string, files ...*os.File) unix.Errno {
	conn := dial(t, socket)
	require.NoError(t, fdpass.Send(conn, []byte(request), files...))
	return answer(t, conn)
}

func ticketFor(t *testing.T, path string) string {
	secret := rand.Text()
	_, err := unix.Getxattr(path, "user.gpufs.ticket."+secret, make([]byte, 256))
	require.NoError(t, err)
	return secret
}

func TestBadClients(t *testing.T) {
	withManyThreads(t)
	play(t, []mounttest.Kind{mounttest.HostVMM}, map[string]scenario{
		"malformed requests":       refusesMalformed,
		"tickets work once":        refusesReplays,
		"stalled connections":      turnsAwayTheSilent,
		"unsuitable outside files": refusesOutsideFiles,
		"a write to the pipe":      detachesAWriter,
	})
}

func refusesMalformed(t *testing.T, m *mounttest.Mount, _ string) {
	socket := socketOf(t, m)
	for request, want := range map[string]unix.Errno{
		`garbage`:                     unix.EINVAL,
		`[1]`:                         unix.EINVAL,
		`{}`:                          unix.EPROTONOSUPPORT,
		`{"version":2,"op":7}`:        unix.EPROTONOSUPPORT,
		`{"version":1,"op":"dance"}`:  unix.EINVAL,
		`{"version":1,"op":"attach"}`: unix.EINVAL,
		`{"version":1,"op":"run"}`:    unix.EINVAL,
		`{"version":1,"op":"attach","tickets":["made up"]}`: unix.ESTALE,
		`{"version":1,"op":"refresh","token":"made up"}`:    unix.EBADF,
		`{"version":1,"op":"detach","token":"made up"}`:     0,
		strings.Repeat(" ", 2*protocol.MaxRequest):          unix.EMSGSIZE,
	} {
		assert.Equal(t, want, ask(t, socket, request), "%.60s", request)
	}

	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer writer.Close()
	assert.Equal(t, unix.EINVAL, ask(t, socket, `{"version":1,"op":"status"}`, reader, reader))
	require.NoError(t, reader.Close())
	eventually(t, func(t *assert.CollectT) {
		_, err := writer.WriteString("?")
		assert.ErrorIs(t, err, unix.EPIPE, "the daemon kept a descriptor")
	})
}

func refusesReplays(t *testing.T, m *mounttest.Mount, dir string) {
	request := fmt.Sprintf(`{"version":1,"op":"attach","mode":"read","tickets":[%q]}`, ticketFor(t, put(t, dir+"/f", nil)))
	assert.Zero(t, ask(t, socketOf(t, m), request))
	assert.Equal(t, unix.ESTALE, ask(t, socketOf(t, m), request))
}

func turnsAwayTheSilent(t *testing.T, m *mounttest.Mount, dir string) {
	socket, path := socketOf(t, m), put(t, dir+"/f", noise(9))
	var silent []*net.UnixConn
	for range 500 {
		silent = append(silent, dial(t, socket))
	}
	assert.Zero(t, ask(t, socket, `{"version":1,"op":"status"}`), "at the first try")
	assert.NoError(t, tryAttach(path, client.Read))
	for _, conn := range silent {
		assert.Equal(t, unix.EAGAIN, answer(t, conn))
	}
}

func refusesOutsideFiles(t *testing.T, _ *mounttest.Mount, dir string) {
	path, short := put(t, dir+"/f", noise(4*mib)), put(t, t.TempDir()+"/short", noise(9))
	pipe, writer, err := os.Pipe()
	require.NoError(t, err)
	defer fdpass.Close([]*os.File{pipe, writer})
	memfd, err := unix.MemfdCreate("sealed", unix.MFD_ALLOW_SEALING|unix.MFD_CLOEXEC)
	require.NoError(t, err)
	sealed := os.NewFile(uintptr(memfd), "sealed")
	defer sealed.Close()
	_, err = unix.FcntlInt(sealed.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_GROW)
	require.NoError(t, err)

	for name, c := range map[string]struct {
		op      string
		outside *os.File
		end     int64
		want    unix.Errno
	}{
		"a pipe":                {protocol.OpImport, pipe, 9, unix.EXDEV},
		"a directory":           {protocol.OpImport, open(t, t.TempDir(), os.O_RDONLY), 9, unix.EXDEV},
		"a device":              {protocol.OpImport, open(t, "/dev/zero", os.O_RDONLY), 9, unix.EXDEV},
		"in /proc":              {protocol.OpImport, open(t, "/proc/self/status", os.O_RDONLY), 9, unix.EXDEV},
		"on the mount":          {protocol.OpImport, open(t, path, os.O_RDONLY), 9, unix.EXDEV},
		"too short":             {protocol.OpImport, open(t, short, os.O_RDONLY), 4 * mib, unix.EIO},
		"past the end":          {protocol.OpImport, open(t, short, os.O_RDONLY), 5 * mib, unix.EINVAL},
		"too large a part":      {protocol.OpImport, open(t, short, os.O_RDONLY), protocol.MaxPart + 1, unix.EINVAL},
		"not open for writing":  {protocol.OpExport, open(t, short, os.O_RDONLY), 9, unix.EBADF},
		"unable to hold it all": {protocol.OpExport, sealed, 4 * mib, unix.EPERM},
	} {
		call := protocol.Call{Request: protocol.Request{Op: c.op, End: c.end}, Claims: []protocol.Claim{{Path: path, Write: true}}, Outside: c.outside}
		assert.ErrorIs(t, call.Do(t.Context(), nil), c.want, name)
	}
}

func detachesAWriter(t *testing.T, _ *mounttest.Mount, dir string) {
	path := put(t, dir+"/f", noise(9))
	call := protocol.Call{Request: protocol.Request{Op: protocol.OpAttach, Mode: protocol.Read}, Claims: []protocol.Claim{{Path: path}}}
	require.NoError(t, call.Do(t.Context(), func(reply *protocol.Reply) error {
		t.Cleanup(func() { fdpass.Close(reply.Files) })
		_, err := reply.Files[0].WriteString("?")
		return err
	}))
	eventually(t, func(t *assert.CollectT) { assert.NoError(t, os.Truncate(path, 0)) })
}

func TestOneUserCannotTakeAllAttachments(t *testing.T) {
	mounttest.NeedRoot(t)
	m := mounttest.New(t)
	mount := m.MountCommand("--device", "host", "--allow-other")
	limited := mounttest.Command(t, "prlimit", append([]string{"--nofile=256:256"}, mount.Args...)...)
	limited.Env = mount.Env
	mounttest.Output(t, limited)
	t.Cleanup(func() { m.Unmount() })

	path := putAs(t, other, m.Path("f"), 0o644)
	err := other.Do(t, func() error {
		for range 256 {
			buffer, err := client.Attach(path, client.Read)
			if err != nil {
				return err
			}
			t.Cleanup(func() { assert.NoError(t, buffer.Close()) })
		}
		return nil
	})
	assert.ErrorIs(t, err, unix.EMFILE)
	assert.NoError(t, tryAttach(put(t, m.Path("g"), noise(4*mib)), client.Read))
}
