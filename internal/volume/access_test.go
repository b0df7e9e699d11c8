package volume_test

import (
	"crypto/rand"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/internal/content"
	"gpufs/internal/tree"
	"gpufs/internal/volume"
	"gpufs/internal/volume/volumetest"
)

func (n node) readTicket() (secret string) {
	secret = rand.Text()
	n.get("ticket." + secret)
	return secret
}

func TestATicketIsGoodOnceAndNotForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root := newRoot(t, volumetest.Options{})
		file := root.sized("file", 0)
		secret, late := file.readTicket(), file.readTicket()
		assert.ErrorIs(t, file.set("ticket.short", ""), unix.EINVAL)
		assert.ErrorIs(t, root.set("ticket."+secret, ""), unix.ESTALE)
		assert.ErrorIs(t, file.as(other).set("ticket."+secret, ""), unix.ESTALE)
		require.NoError(t, file.set("ticket."+secret, ""))

		grant, err := file.Redeem(secret)
		require.NoError(t, err)
		assert.Equal(t, file.grant(true), grant)
		_, err = file.Redeem(secret)
		assert.ErrorIs(t, err, volume.ErrNoTicket)

		time.Sleep(2 * time.Minute)
		_, err = file.Redeem(late)
		assert.ErrorIs(t, err, volume.ErrNoTicket)
	})
}

func TestTooManyTicketsCostOnlyTheirUser(t *testing.T) {
	file := newRoot(t, volumetest.Options{}).sized("file", 0)
	mine, theirs := file.readTicket(), file.as(other).readTicket()
	for range 4096 {
		file.as(other).readTicket()
	}
	_, err := file.Redeem(mine)
	assert.NoError(t, err)
	_, err = file.Redeem(theirs)
	assert.ErrorIs(t, err, volume.ErrNoTicket)
}

func TestWhoMayShareAFilesMemory(t *testing.T) {
	file := newRoot(t, volumetest.Options{}).sized("file", 100)
	attach := func(grant volume.Grant, writes bool) error {
		attachment, err := file.Attach(grant, content.Terms{Writes: writes, Exports: true})
		if err == nil {
			attachment.Detach()
		}
		return err
	}
	reader := file.as(other).grant(false)
	assert.NoError(t, attach(file.grant(false), false))
	assert.NoError(t, attach(file.as(other).grant(true), true))
	assert.ErrorIs(t, attach(file.grant(false), true), unix.EACCES)
	assert.ErrorIs(t, attach(volume.Grant{Inode: file.id, Write: true}, true), unix.EACCES)
	assert.ErrorContains(t, attach(reader, false), `mode="private"`)

	private, err := file.AttachCopy(reader, nil)
	require.NoError(t, err)
	private.Detach()
	assert.EqualValues(t, 256, file.Stats().InFiles, "the copy goes with its attachment")

	require.NoError(t, file.set("share", "readers"))
	assert.NoError(t, attach(reader, false))
	assert.ErrorIs(t, attach(reader, true), unix.EACCES)
}

func TestAChangeBehindTheKernelDropsPagesAndSetID(t *testing.T) {
	file := newRoot(t, volumetest.Options{}).create("file", unix.S_IFREG|unix.S_ISUID|0o755)
	require.NoError(t, file.contents().Truncate(4))
	require.ErrorIs(t, file.Import(file.grant(false), strings.NewReader("data"), 0, 4), unix.EACCES)
	require.ErrorIs(t, file.Import(file.as(0).grant(true), strings.NewReader("more data"), 0, 9), unix.EINVAL)
	require.NotZero(t, file.inode().Mode&unix.S_ISUID)

	before := file.Kernel.PageDrops(file.id)
	require.NoError(t, file.Import(file.grant(true), strings.NewReader("data"), 0, 4))
	assert.Zero(t, file.inode().Mode&unix.S_ISUID)
	assert.Equal(t, before+2, file.Kernel.PageDrops(file.id), "once before the change, and once after")
}

func TestARemovedFileLastsUntilItsLastUserGoes(t *testing.T) {
	root := newRoot(t, volumetest.Options{})
	inFiles := func() int64 {
		stats, err := root.Usage()
		require.NoError(t, err)
		return stats.InFiles
	}
	attached, open := root.sized("attached", 2*mib), root.sized("open", 4*mib)
	attachment, err := root.Attach(attached.grant(true), content.Terms{Exports: true})
	require.NoError(t, err)
	root.Kernel.Know(open.id, true)
	require.NoError(t, root.Unname(tree.Rename{Parent: tree.Root, Name: "open", NewParent: tree.Root, NewName: "attached"}))
	require.NoError(t, root.Unname(tree.Remove{Parent: tree.Root, Name: "attached"}))
	assert.Equal(t, 6*mib, inFiles())

	attachment.Detach()
	assert.Equal(t, 4*mib, root.Stats().InFiles)
	root.Kernel.Know(open.id, false)
	assert.Zero(t, inFiles())
	_, err = root.Attach(open.grant(true), content.Terms{})
	assert.ErrorIs(t, err, unix.ENOENT)
}
