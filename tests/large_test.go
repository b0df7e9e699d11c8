package tests

import (
	"io"
	"os"
	"slices"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gpufs/tests/mounttest"
)

func TestLargeFiles(t *testing.T) {
	run := func(kind mounttest.Kind, size string, cases ...mountCase) {
		t.Run(kind.String(), func(t *testing.T) { runOn(t, kind.Mount(t, "--size", size), cases) })
	}
	run(mounttest.HostVMM, "6G", offsetsPass4GiB, dataStaysOnTheDevice)
	run(mounttest.GPUVMM, "6G", offsetsPass4GiB, dataStaysOnTheDevice)
	run(mounttest.HostUM, "6G", offsetsPass4GiB)     // here managed memory is the daemon's own
	run(mounttest.GPUUM, "2G", dataStaysOnTheDevice) // more managed memory is not safe
}

func offsetsPass4GiB(t *testing.T, m *mounttest.Mount) {
	const size = 4*GiB + 2*MiB
	offsets := []int{GiB - 500, 2*GiB - 500, 4*GiB - 500, 4*GiB + MiB}
	putZeros(t, "f", size)
	writer := open(t, "f", os.O_WRONLY)
	for _, offset := range offsets {
		writeAt(t, writer, noise(offset, 1000), offset)
	}

	reader := open(t, "f", os.O_RDONLY)
	for _, offset := range offsets {
		requireBytes(t, slices.Concat(zeros(100), noise(offset, 1000), zeros(100)), readAt(t, reader, offset-100, 1200), "a patch")
	}
	requireBytes(t, zeros(2*MiB), readAt(t, reader, 0, 2*MiB), "where an offset cut to 32 bits would land")
	assert.EqualValues(t, size, fstat(t, reader).Size)
	assert.EqualValues(t, size, m.Space().Used)
}

func dataStaysOnTheDevice(t *testing.T, m *mounttest.Mount) {
	size := int64(512 * MiB)
	if m.Kind == mounttest.GPUVMM {
		size = 4 * GiB
	}
	block := noise(1, MiB)
	heapBefore, cacheBefore := privateMemory(t, m), pageCache(t)

	writer := open(t, "f", os.O_WRONLY)
	for range size / MiB {
		write(t, writer, block)
	}
	require.NoError(t, writer.Close())

	reader, got := open(t, "f", os.O_RDONLY), zeros(MiB)
	for range size / MiB {
		require.NoError(t, errorOf(io.ReadFull(reader, got)))
		requireBytes(t, block, got, "a block")
	}
	assert.Less(t, privateMemory(t, m)-heapBefore, int64(256*MiB), "growth of the daemon")

	// Other programs use the page cache too, so either being near the start or far below the peak will do.
	cacheAtPeak := pageCache(t)
	require.NoError(t, reader.Close())
	eventually(t, func(t *assert.CollectT) {
		assert.Less(t, pageCache(t), max(cacheBefore+size/2, cacheAtPeak-size/2), "page cache after the last close")
	})
}

// privateMemory leaves out shared memory, which is what the host device's chunks are made of.
func privateMemory(t *testing.T, m *mounttest.Mount) (bytes int64) {
	for _, stat := range m.Processes() {
		bytes += int64(mounttest.Process(stat.PID).Footprint(t).Memory)
	}
	return bytes
}

func pageCache(t require.TestingT) int64 {
	proc, err := procfs.NewDefaultFS()
	require.NoError(t, err)
	info, err := proc.Meminfo()
	require.NoError(t, err)
	return int64(*info.CachedBytes - *info.ShmemBytes)
}
