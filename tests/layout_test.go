package tests

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/tests/mounttest"
)

func TestLayout(t *testing.T) {
	mounttest.EachOf(t, mounttest.VMMKinds, func(t *testing.T, kind mounttest.Kind) {
		runOn(t, kind.Mount(t), []mountCase{
			smallFilesArePacked,
			growingAddsChunks,
			largeFileKeepsItsAddress,
			layoutAttributesAreReadOnly,
		})
	})
}

func address(t *testing.T, name string) uint64 {
	text := getxattr(t, name, "user.gpufs.address")
	require.Regexp(t, `^0x[0-9a-f]+$`, text)
	value, err := strconv.ParseUint(text, 0, 64)
	require.NoError(t, err)
	return value
}

func chunks(t *testing.T, name string) (sizes []int) {
	for field := range strings.FieldsSeq(getxattr(t, name, "user.gpufs.chunks")) {
		size, err := strconv.Atoi(field)
		require.NoError(t, err)
		sizes = append(sizes, size)
	}
	return sizes
}

func smallFilesArePacked(t *testing.T, _ *mounttest.Mount) {
	putZeros(t, "tiny", 1)
	putZeros(t, "largest", MiB)
	for _, name := range []string{"tiny", "largest"} {
		assert.Empty(t, chunks(t, name), name)
		assert.Zero(t, address(t, name)%256, name)
	}
	assert.NotEqual(t, address(t, "tiny"), address(t, "largest"))

	truncate(t, "largest", MiB+1)
	assert.Equal(t, []int{2 * MiB}, chunks(t, "largest"))
}

func growingAddsChunks(t *testing.T, _ *mounttest.Mount) {
	putZeros(t, "f", 100*MiB)
	assert.Equal(t, "104857600", getxattr(t, "f", "user.gpufs.chunks"))
	truncate(t, "f", 120*MiB)
	assert.Equal(t, "104857600 20971520", getxattr(t, "f", "user.gpufs.chunks"))
	truncate(t, "f", 100*MiB)
	assert.Equal(t, "104857600", getxattr(t, "f", "user.gpufs.chunks"))
}

func largeFileKeepsItsAddress(t *testing.T, _ *mounttest.Mount) {
	putZeros(t, "f", 64*MiB)
	file := open(t, "f", os.O_RDWR)
	marker := noise(1, page)
	writeAt(t, file, marker, 64*MiB-page)
	base := address(t, "f")

	for i, grow := range []func() error{
		func() error { return file.Truncate(84 * MiB) },
		func() error { return unix.Fallocate(fd(file), 0, 0, 200*MiB) },
		func() error { return errorOf(file.WriteAt([]byte{1}, 300*MiB)) },
	} {
		before := chunks(t, "f")
		require.NoError(t, grow())
		after := chunks(t, "f")
		require.Greater(t, len(after), len(before), "step %d", i)
		assert.Equal(t, before, after[:len(before)], "step %d", i)
		assert.Equal(t, base, address(t, "f"), "step %d", i)
	}
	requireBytes(t, slices.Concat(marker, zeros(page)), readAt(t, open(t, "f", os.O_RDONLY), 64*MiB-page, 2*page), "the seam")
}

func layoutAttributesAreReadOnly(t *testing.T, _ *mounttest.Mount) {
	putZeros(t, "f", 4*MiB)
	for _, attribute := range []string{"user.gpufs.address", "user.gpufs.chunks"} {
		before := getxattr(t, "f", attribute)
		assert.Error(t, unix.Setxattr("f", attribute, []byte("0"), 0), attribute)
		assert.Equal(t, before, getxattr(t, "f", attribute))
		assert.NotContains(t, sh(t, "getfattr --match=- f"), attribute, "cp -a would try to copy it")
	}
}
