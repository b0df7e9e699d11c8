package control_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/client"
	"gpufs/internal/protocol"
	"gpufs/tests/mounttest"
)

var owner, other = mounttest.Nobody, mounttest.Stranger

func putAs(t *testing.T, user mounttest.User, path string, mode os.FileMode) string {
	require.NoError(t, os.Chown(put(t, path, noise(2*mib)), user.UID, user.GID))
	require.NoError(t, os.Chmod(path, mode))
	return path
}

func TestWhoMayAttach(t *testing.T) {
	mounttest.NeedRoot(t)
	m := mounttest.HostVMM.Mount(t, "--allow-other")
	for _, c := range []struct {
		name                 string
		user                 mounttest.User
		mode                 os.FileMode
		share                string
		read, write, private bool
	}{
		{"the owner", owner, 0o600, "writers", true, true, true},
		{"the owner of a read-only file", owner, 0o400, "writers", true, false, true},
		{"a writer", other, 0o666, "writers", true, true, true},
		{"a reader", other, 0o644, "writers", false, false, true},
		{"a trusted reader", other, 0o644, "readers", true, false, true},
		{"a writer who may not read", other, 0o622, "readers", false, false, false},
		{"an outsider", other, 0o600, "readers", false, false, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := putAs(t, owner, m.Path(c.name), c.mode)
			require.NoError(t, set(path, "share", c.share))
			for mode, allowed := range map[client.Mode]bool{client.Read: c.read, client.Write: c.write, client.Private: c.private} {
				err := c.user.Do(t, func() error { return tryAttach(path, mode) })
				if allowed {
					assert.NoError(t, err, mode)
				} else {
					assert.ErrorIs(t, err, unix.EACCES, mode)
				}
			}
		})
	}
	err := other.Do(t, func() error { return tryAttach(m.Path("a reader"), client.Read) })
	assert.ErrorContains(t, err, "user.gpufs.share")
	assert.ErrorContains(t, err, `mode="private"`)

	readOnly := mounttest.TempDir(t)
	require.NoError(t, unix.Mount(m.Dir, readOnly, "", unix.MS_BIND, ""))
	defer func() { assert.NoError(t, unix.Unmount(readOnly, 0)) }()
	require.NoError(t, unix.Mount("", readOnly, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, ""))
	err = other.Do(t, func() error { return tryAttach(readOnly+"/a writer", client.Read) })
	assert.ErrorIs(t, err, unix.EACCES)
	assert.ErrorContains(t, err, `mode="private"`)
}

func TestAReadTicketWritesNothing(t *testing.T) {
	m := mounttest.HostVMM.Mount(t)
	path := put(t, m.Path("f"), noise(9))
	claim, source := protocol.Claim{Path: path}, open(t, put(t, t.TempDir()+"/source", make([]byte, 9)), os.O_RDONLY)
	fill := protocol.Request{Op: protocol.OpRun}
	fill.Job.Kernel, fill.Job.Value = "fill", "0"
	for _, call := range []protocol.Call{
		{Request: protocol.Request{Op: protocol.OpAttach, Mode: protocol.Write}, Claims: []protocol.Claim{claim}},
		{Request: protocol.Request{Op: protocol.OpImport, End: 9}, Claims: []protocol.Claim{claim}, Outside: source},
		{Request: protocol.Request{Op: protocol.OpCopy}, Claims: []protocol.Claim{claim, claim}},
		{Request: fill, Claims: []protocol.Claim{claim}},
	} {
		assert.ErrorIs(t, call.Do(t.Context(), nil), unix.EACCES, call.Op)
	}
	requireFile(t, path, noise(9))
}

func TestOtherUsersNeedAllowOther(t *testing.T) {
	m := mounttest.HostVMM.Mount(t)
	socket := socketOf(t, m)
	err := other.Do(t, func() error {
		_, err := protocol.AskStatus(t.Context(), socket, false)
		return err
	})
	assert.ErrorContains(t, err, "--allow-other")
}

func TestCommandsAsAnotherUser(t *testing.T) {
	mounttest.NeedRoot(t)
	m := mounttest.HostVMM.Mount(t, "--allow-other", "--mode", "1777")
	public, secret := putAs(t, owner, m.Path("public"), 0o644), putAs(t, owner, m.Path("closed", "secret"), 0o644)
	require.NoError(t, os.Chmod(m.Path("closed"), 0o711))
	attach(t, secret, client.Read)
	require.NoError(t, set(putAs(t, owner, m.Path("closed", "secret too"), 0o644), "prefetch", "cpu"))

	text := mounttest.Output(t, m.GpufsAs(other, "status", "--json", m.Dir))
	assert.Contains(t, text, "public")
	assert.NotContains(t, text, "secret")
	var status protocol.Status
	require.NoError(t, json.Unmarshal([]byte(text), &status))
	assert.Len(t, status.Attachments, 1)
	assert.Equal(t, 1, status.Unlisted)

	mounttest.Output(t, m.GpufsAs(other, "run", "checksum", public))
	assert.Contains(t, mounttest.Refusal(t, m.GpufsAs(other, "run", "fill", public, "0")), "permission denied")
	assert.Contains(t, mounttest.Refusal(t, m.GpufsAs(other, "cp", secret, public)), "permission denied")

	outside := mounttest.TempDir(t)
	require.NoError(t, os.Chmod(outside, 0o777))
	require.NoError(t, os.Chmod(public, 0o444))
	for _, step := range [][2]string{{public, outside + "/out"}, {outside + "/out", m.Path("in")}, {m.Path("in"), m.Path("within")}} {
		mounttest.Output(t, m.GpufsAs(other, "cp", step[0], step[1]))
		requireFile(t, step[1], noise(2*mib))
	}
}
