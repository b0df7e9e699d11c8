package control_test

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"gpufs/client"
	"gpufs/tests/mounttest"
)

func TestAttachmentsOutliveTheDaemon(t *testing.T) {
	play(t, mounttest.VMMKinds, map[string]scenario{
		"killed": func(t *testing.T, m *mounttest.Mount, dir string) {
			outlivesTheDaemon(t, m, dir, func() { m.Daemon().End(t, unix.SIGKILL) })
		},
		"restarted": func(t *testing.T, m *mounttest.Mount, dir string) {
			outlivesTheDaemon(t, m, dir, func() { mounttest.Output(t, m.Gpufs("restart", m.Dir)) })
		},
	})
}

func outlivesTheDaemon(t *testing.T, m *mounttest.Mount, dir string, replace func()) {
	data := noise(4 * mib)
	named, removed := attach(t, put(t, dir+"/named", data), client.Write), attach(t, put(t, dir+"/removed", data), client.Read)
	private := attach(t, dir+"/named", client.Private)
	_, kill := startHolder(t, put(t, dir+"/held", data))
	require.NoError(t, os.Remove(dir+"/removed"))
	before := m.Status(t)

	replace()
	for _, buffer := range []*client.Buffer{named, removed, private} {
		require.NoError(t, buffer.Refresh())
		requireBytes(t, data, peek(t, buffer))
	}
	after := m.Status(t)
	assert.Equal(t, before.Generation+1, after.Generation)
	assert.Equal(t, before.Attachments, after.Attachments)
	m.AwaitUsed(t, 16*mib)

	assert.ErrorIs(t, os.Truncate(dir+"/named", 1), unix.EBUSY)
	require.NoError(t, os.Truncate(dir+"/named", 8*mib))
	require.NoError(t, named.Refresh())
	poke(t, named, noise(8*mib))
	require.NoError(t, named.Sync())
	requireFile(t, dir+"/named", noise(8*mib))

	kill()
	eventually(t, func(t *assert.CollectT) { assert.NoError(t, os.Truncate(dir+"/held", 0)) })
}

func TestNoRequestFailsDuringARestart(t *testing.T) {
	m := mounttest.HostVMM.Mount(t)
	path, source := put(t, m.Path("f"), noise(2*mib)), put(t, mounttest.TempDir(t)+"/source", noise(40*mib))
	ctx, stop := context.WithCancel(t.Context())
	var clients errgroup.Group
	for _, request := range []func() error{
		func() error { return tryAttach(path, client.Write) },
		func() error { return tryAttach(path, client.Private) },
		func() error { return m.Gpufs("cp", source, m.Path("copy")).Run() },
	} {
		clients.Go(func() error {
			err := request()
			for err == nil && ctx.Err() == nil {
				err = request()
			}
			return err
		})
	}
	for range 8 {
		assert.NoError(t, m.Gpufs("restart", m.Dir).Run())
	}
	stop()
	require.NoError(t, clients.Wait())
	requireFile(t, m.Path("copy"), noise(40*mib))
	assert.Empty(t, m.Status(t).Attachments)
	m.AwaitUsed(t, 42*mib)
}
