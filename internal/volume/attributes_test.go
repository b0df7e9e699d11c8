package volume_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/internal/content"
	"gpufs/internal/hint"
	"gpufs/internal/memory"
	"gpufs/internal/tree"
	"gpufs/internal/volume/volumetest"
)

func TestARefusedAttributeChangesNothingAndSaysWhy(t *testing.T) {
	root := newRoot(t, volumetest.Options{})
	file, unified := root.sized("file", 100), root.sized("unified", 100)
	require.NoError(t, unified.set("backend", "um"))
	for _, c := range []struct {
		node
		name, value string
		errno       unix.Errno
	}{
		{file, "backend", "disk", unix.EINVAL},
		{file, "advise", "read-mostly; nonsense", unix.EINVAL},
		{file, "advise", "accessed-by=cpu", unix.EOPNOTSUPP},
		{file, "prefetch", "gpu1", unix.EOPNOTSUPP},
		{file, "prefetch", "", unix.EINVAL},
		{unified, "prefetch", "gpu1", unix.EINVAL},
		{unified, "advise", "preferred-location=gpu1", unix.EINVAL},
		{file, "discard", "", unix.EINVAL},
		{file, "matrix", "0x0", unix.EINVAL},
		{file, "matrix", "1000x1M", unix.ENOSPC},
		{file, "address", "0", unix.EPERM},
		{file, "unknown", "0", unix.EINVAL},
		{file.as(other), "share", "readers", unix.EPERM},
		{root, "discard", "all", unix.EISDIR},
		{root, "advise", "accessed-by=cpu", unix.EOPNOTSUPP},
	} {
		before := c.inode()
		err := c.set(c.name, c.value)
		require.ErrorIs(t, err, c.errno, "%s=%s", c.name, c.value)
		assert.Equal(t, err.Error(), c.get("error"))
		assert.Equal(t, before.Size, c.inode().Size)
		assert.ElementsMatch(t, before.Xattrs, c.inode().Xattrs)
	}
	require.NoError(t, file.set("backend", "vmm"))
	assert.Empty(t, file.get("error"))
}

func TestSettingsAreInheritedAndSurviveARestart(t *testing.T) {
	dir := newRoot(t, volumetest.Options{}).mkdir("dir")
	require.NoError(t, dir.set("backend", "UM\n"))
	require.NoError(t, dir.set("advise", "read-mostly,accessed-by=cpu"))
	require.NoError(t, dir.set("share", "readers"))
	file := dir.mkdir("below").sized("file", 100)
	require.NoError(t, dir.Store.HandOver())
	dir.Kill()
	require.NoError(t, dir.Start())

	require.NoError(t, file.set("prefetch", "cpu"))
	assert.Equal(t, []string{"um", dir.get("advise"), "readers", "cpu"},
		[]string{file.get("backend"), file.get("advise"), file.get("share"), file.get("location")})
	names, err := file.ListXattrs(file.id)
	require.NoError(t, err)
	assert.Empty(t, names)

	require.NoError(t, file.unset("backend"))
	require.NoError(t, file.set("backend", "um"))
	assert.Equal(t, "read-mostly", file.get("advise"), "a vmm file keeps only what it can follow")
}

func TestAMatrixHoldsWhileTheFileHasItsSize(t *testing.T) {
	file := newRoot(t, volumetest.Options{}).sized("file", 0)
	require.NoError(t, file.set("matrix", "10x300"))
	assert.Equal(t, []string{"10x300", "512"}, []string{file.get("matrix"), file.get("pitch")})
	assert.EqualValues(t, 5120, file.inode().Size)
	assert.Positive(t, file.Kernel.PageDrops(file.id))

	require.NoError(t, file.contents().Truncate(5))
	_, err := file.GetXattr(file.id, hint.Prefix+"pitch", file.caller)
	assert.ErrorIs(t, err, tree.ErrNoXattr)
}

func TestPrefetchOnADirectory(t *testing.T) {
	dir := newRoot(t, volumetest.Options{Limits: memory.Limits{Size: 12 * mib, HostSize: 8 * mib}}).mkdir("dir")
	first, second := dir.sized("first", 4*mib), dir.mkdir("below").sized("second", 4*mib)
	foreign := dir.as(other).sized("foreign", 2*mib)
	locations := func() []string {
		return []string{first.get("location"), second.get("location"), foreign.get("location"), dir.get("location")}
	}

	require.ErrorIs(t, dir.as(0).set("prefetch", "cpu"), unix.ENOSPC)
	assert.Equal(t, []string{"gpu", "gpu", "gpu", "gpu"}, locations())

	attachment, err := first.Attach(first.grant(false), content.Terms{Exports: true})
	require.NoError(t, err)
	require.ErrorIs(t, dir.set("prefetch", "cpu"), unix.EBUSY)
	assert.Contains(t, dir.get("error"), `"first"`)
	assert.Equal(t, []string{"gpu", "cpu", "gpu", "mixed"}, locations())
	attachment.Detach()

	require.NoError(t, dir.set("prefetch", "cpu"))
	require.NoError(t, foreign.contents().Truncate(6*mib))
	require.ErrorIs(t, dir.set("prefetch", "gpu"), unix.ENOSPC)
	assert.Equal(t, []string{"cpu", "cpu", "gpu", "mixed"}, locations())

	require.NoError(t, foreign.contents().Truncate(4*mib))
	require.NoError(t, dir.set("prefetch", "gpu"))
	assert.Equal(t, "gpu", dir.get("location"))
}
