package tests

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/tests/mounttest"
)

const smallMount = 64 * MiB

func TestSpace(t *testing.T) {
	cases := []mountCase{
		emptyMountIsAllFree,
		duAndDfShowTheAllocation,
		slackReturnsAfterTheLastClose,
		shrinkingGivesMemoryBack,
		unlinkedFileCountsUntilClosed,
		fileThatWasJustReadMakesWayAtOnce,
		whatDoesNotFitChangesNothing,
		writingUntilFullLosesNothing,
		fullMountStillOverwritesShrinksAndRemoves,
		smallFilesMakeWayForALargeOne,
	}
	mounttest.Each(t, func(t *testing.T, kind mounttest.Kind) {
		runOn(t, kind.Mount(t, "--size", fmt.Sprint(smallMount)), cases)
	})
}

// allocation is the memory that a closed file of this size takes.
func allocation(m *mounttest.Mount, size int) int64 {
	if size <= MiB && !m.Kind.Managed {
		return device.RoundUp(int64(size), 256)
	}
	return device.RoundUp(int64(size), 2*MiB)
}

func awaitDu(t *testing.T, name string, want int64) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) {
		assert.Equal(t, device.RoundUp(want, 512), lstat(t, name).Blocks*512, "du of %s", name)
	})
}

// fill takes all the space that is left, in files under "filler".
func fill(t *testing.T) {
	mkdir(t, "filler")
	for i, size := 0, smallMount; size > 0; i++ {
		require.Less(t, i, 1000, "the mount does not fill up")
		name := fmt.Sprint("filler/", i)
		put(t, name, nil)
		if err := os.Truncate(name, int64(size)); err != nil {
			require.ErrorIs(t, err, unix.ENOSPC)
			size /= 2
		}
	}
}

func emptyMountIsAllFree(t *testing.T, m *mounttest.Mount) {
	empty := m.Space()
	assert.Equal(t, mounttest.Space{Total: smallMount, Available: smallMount, Files: empty.Files}, empty)
	putZeros(t, "all", smallMount)
	assert.Equal(t, mounttest.Space{Total: smallMount, Used: smallMount, Files: empty.Files + 1}, m.Space())
}

func duAndDfShowTheAllocation(t *testing.T, m *mounttest.Mount) {
	for _, size := range append([]int{0}, edges...) {
		putZeros(t, "truncated", size)
		put(t, "written", noise(1, size))
		awaitDu(t, "truncated", allocation(m, size))
		awaitDu(t, "written", allocation(m, size))
		eventually(t, func(t *assert.CollectT) {
			space := m.Space()
			assert.InDelta(t, 2*allocation(m, size), space.Used, page, "df counts in blocks")
			assert.Equal(t, space.Total, space.Used+space.Available)
		})
	}
}

func slackReturnsAfterTheLastClose(t *testing.T, m *mounttest.Mount) {
	want := noise(1, 9*MiB)
	file := open(t, "f", os.O_WRONLY|os.O_APPEND)
	for piece := range slices.Chunk(want, 100*KiB) {
		write(t, file, piece)
	}
	require.NoError(t, file.Close())
	awaitDu(t, "f", 10*MiB)
	m.AwaitUsed(t, 10*MiB)
	requireFile(t, "f", want)
}

func shrinkingGivesMemoryBack(t *testing.T, m *mounttest.Mount) {
	putZeros(t, "f", 32*MiB)
	for _, size := range []int{15 * MiB, 3 * MiB, 64 * KiB, 0} {
		truncate(t, "f", size)
		m.AwaitUsed(t, allocation(m, size))
	}
}

func unlinkedFileCountsUntilClosed(t *testing.T, m *mounttest.Mount) {
	putZeros(t, "f", 8*MiB)
	file := open(t, "f", os.O_RDONLY)
	require.NoError(t, os.Remove("f"))
	assert.EqualValues(t, 8*MiB, m.Space().Used)
	require.NoError(t, file.Close())
	m.AwaitUsed(t, 0)
}

func fileThatWasJustReadMakesWayAtOnce(t *testing.T, _ *mounttest.Mount) {
	const size = smallMount * 3 / 4
	for range 5 {
		putZeros(t, "f", size)
		sh(t, "cat f >/dev/null") // whose close starts to drop the pages
		require.NoError(t, os.Remove("f"))
	}
}

func whatDoesNotFitChangesNothing(t *testing.T, m *mounttest.Mount) {
	for _, size := range []int{0, 64 * KiB, 3 * MiB} {
		want := noise(1, size)
		put(t, "f", want)
		awaitDu(t, "f", allocation(m, size))
		m.AwaitUsed(t, allocation(m, size))
		direct, cached := open(t, "f", os.O_WRONLY), open(t, "f", os.O_RDWR)
		stat, space := lstat(t, "f"), m.Space()

		for _, end := range []int64{smallMount + 1, 10 * TiB, math.MaxInt64} {
			for call, err := range map[string]error{
				"truncate":     os.Truncate("f", end),
				"fallocate":    unix.Fallocate(fd(direct), 0, 0, end),
				"preallocate":  unix.Fallocate(fd(direct), unix.FALLOC_FL_KEEP_SIZE, 0, end),
				"direct write": errorOf(direct.WriteAt([]byte{1}, end-1)),
				"cached write": errorOf(cached.WriteAt([]byte{1}, end-1)),
			} {
				tooBig := end > smallMount+1 && errors.Is(err, unix.EFBIG)
				assert.True(t, tooBig || errors.Is(err, unix.ENOSPC), "%s from %d to %d: %v", call, size, end, err)
			}
		}
		assert.Equal(t, stat, lstat(t, "f"))
		assert.Equal(t, space, m.Space())
		requireFile(t, "f", want)
		require.NoError(t, errors.Join(direct.Close(), cached.Close()))
	}
}

func writingUntilFullLosesNothing(t *testing.T, m *mounttest.Mount) {
	data := noise(1, smallMount+MiB)
	file := open(t, "f", os.O_WRONLY)
	written, err := file.Write(data)
	require.ErrorIs(t, err, unix.ENOSPC)
	require.NoError(t, file.Close())
	requireFile(t, "f", data[:written])

	if m.Kind.Managed {
		assert.GreaterOrEqual(t, written, smallMount/2, "growing needs room for the old block and the new")
	} else {
		assert.Equal(t, smallMount, written)
	}
}

func fullMountStillOverwritesShrinksAndRemoves(t *testing.T, m *mounttest.Mount) {
	want := noise(1, 16*MiB)
	putZeros(t, "f", len(want))
	fill(t)
	assert.Zero(t, m.Space().Available)

	file := open(t, "f", os.O_WRONLY)
	write(t, file, want)
	require.ErrorIs(t, errorOf(file.Write([]byte{1})), unix.ENOSPC)
	require.NoError(t, file.Close())
	require.NoError(t, os.Rename("f", "g"))
	for _, size := range []int{9*MiB + 1, 5} {
		truncate(t, "g", size)
		requireFile(t, "g", want[:size])
	}

	require.NoError(t, os.RemoveAll("filler"))
	truncate(t, "g", len(want))
	requireFile(t, "g", slices.Concat(want[:5], zeros(len(want)-5)))
}

// No pause comes between the steps: memory that is on its way back counts as free.
func smallFilesMakeWayForALargeOne(t *testing.T, _ *mounttest.Mount) {
	for range 5 {
		mkdir(t, "small")
		for i := range 30 {
			put(t, fmt.Sprint("small/", i), noise(i, 1+i*20*KiB))
		}
		require.NoError(t, os.RemoveAll("small"))
		putZeros(t, "large", smallMount)
		require.NoError(t, os.Remove("large"))
	}
}
