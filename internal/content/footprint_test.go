package content_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/device/host"
	"gpufs/internal/tree"
	"gpufs/internal/volume/volumetest"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// With the collector's headroom, a file's share of the heap must stay within 1 KiB of host memory.
func TestASmallFileTakesLittleMemory(t *testing.T) {
	const files = 100_000
	mount := volumetest.New(t, options{Limits: limits{Size: 256 * mib}, Device: host.New(512 * mib)})
	data, before := payload(kib), liveHeap()
	for i := range files {
		attr, err := mount.Create(tree.Create{Parent: tree.Root, Name: fmt.Sprintf("file-%06d.txt", i), Mode: unix.S_IFREG})
		require.NoError(t, err)
		file := mount.Store.File(uint64(attr.ID))
		file.Open()
		require.NoError(t, file.Write(0, data, func() {}))
		require.NoError(t, file.Flush())
		file.Close()
	}
	perFile := (liveHeap() - before) / files
	t.Logf("%d bytes of heap a file", perFile)
	assert.LessOrEqual(t, perFile, int64(620))

	free, _ := mount.Store.Ledger().Scattered()
	assert.Equal(t, files*kib, mount.Stats().InFiles)
	assert.Less(t, free, files*kib/4)
}
