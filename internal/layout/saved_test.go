package layout

import (
	"errors"
	"os"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gpufs/device"
	"gpufs/device/host"
	"gpufs/internal/codec"
	"gpufs/internal/memory"
)

const (
	granule = device.Granularity
	small   = 1024
)

// inherit returns what a daemon of version 1 might have left, under its keys.
func inherit(t *testing.T) (*memory.Ledger, *memory.Estate) {
	kept := map[string]*os.File{}
	for key, size := range map[string]int64{
		"chunk 1 2097152": granule, "chunk 2 4194304": 2 * granule, "parked 3 2097152": granule, "parked 4 1024": small,
	} {
		var err error
		kept[key], err = host.NewMemfd(size)
		require.NoError(t, err)
	}
	ledger := memory.New(host.New(1<<30), memory.Limits{NoCache: true}, memory.NoKeeper{}, logrus.New())
	estate := ledger.Inherit(kept)
	require.Empty(t, kept)
	t.Cleanup(func() {
		estate.Settle()
		ledger.Close()
		stats, err := ledger.Stats()
		require.NoError(t, err)
		assert.Zero(t, stats.InFiles+stats.Parked+stats.Descriptors)
	})
	return ledger, estate
}

func restore(t *testing.T, data string, size int64) (Layout, error) {
	ledger, estate := inherit(t)
	l, err := Restore(data, size, estate, nil)
	t.Cleanup(func() { l.FreeExcept(Layout{}, ledger) })
	return l, err
}

// version1 holds layouts as running mounts have them, with their capacities. They must always restore.
var version1 = map[string]int64{
	// Empty.
	"\x84\x00\x00\x40\x80": 0,
	// A block at 256 in a region, with a host copy, and 100 bytes promised.
	"\x84\x00\x18\x64\x40\x81\x86\x00\x19\x04\x00\x00\x04\x01\x19\x01\x00": small,
	// A chunk, and a parked extent that has moved to a skew of 8.
	"\x84\x00\x00\x40\x82\x86\x00\x1a\x00\x40\x00\x00\x02\x00\x00\x00\x86\x1a\x00\x3f\xff\xf8\x1a\x00\x20\x00\x00\x00\x03\x00\x00": 3*granule - 8,
	// Unified memory that was handed over.
	"\x84\x01\x00\x40\x81\x86\x00\x1a\x00\x20\x00\x00\x00\x03\x00\x00": granule,
}

func TestVersion1StillRestores(t *testing.T) {
	for data, capacity := range version1 {
		l, err := restore(t, data, capacity)
		require.NoError(t, err)
		assert.Equal(t, capacity, l.Capacity())
		assert.Equal(t, data, l.Save(nil))
	}
}

func TestALayoutThatDoesNotMatchItsMemoryIsLost(t *testing.T) {
	first := savedExtent{Size: granule, Chunk: 1}
	for name, s := range map[string]saved{
		"too short":             {},
		"promises too much":     {Promised: granule + 1, Extents: []savedExtent{first}},
		"of no kind":            {Kind: UM + 1, Extents: []savedExtent{first}},
		"an unknown chunk":      {Extents: []savedExtent{{Size: granule, Chunk: 9}}},
		"larger than its chunk": {Extents: []savedExtent{{Size: 2 * granule, Chunk: 1}}},
		"larger than its copy":  {Extents: []savedExtent{{Size: granule, Host: 4}}},
		"past its region":       {Extents: []savedExtent{{Size: small, Region: 1, InRegion: granule - 256}}},
		"starts late":           {Extents: []savedExtent{{Offset: 8, Size: granule, Chunk: 1}}},
		"a gap":                 {Extents: []savedExtent{first, {Offset: granule + 1, Size: granule, Host: 3}}},
		"a chunk twice":         {Extents: []savedExtent{first, {Offset: granule, Size: granule, Chunk: 1}}},
		"a block among chunks":  {Extents: []savedExtent{first, {Offset: granule, Size: small, Region: 2}}},
		"um in a chunk":         {Kind: UM, Extents: []savedExtent{first}},
		"lost already":          {Lost: "wiped"},
	} {
		_, err := restore(t, string(codec.Marshal(s)), 1)
		assert.ErrorAs(t, err, new(Loss), name)
	}
}

func FuzzRestore(f *testing.F) {
	for data, capacity := range version1 {
		f.Add(data, capacity)
	}
	f.Fuzz(func(t *testing.T, data string, size int64) {
		l, err := restore(t, data, size)
		if errors.As(err, new(Loss)) {
			return
		}
		require.NoError(t, err)
		for _, extent := range l.Extents {
			if chunk, ok := extent.Chunk(); ok {
				require.NoError(t, chunk.MapAnywhere())
			}
		}
		var end int64
		for span := range l.Spans(0, size) {
			require.Equal(t, end, span.Offset)
			end += span.Size
			if span.Host != nil {
				require.Len(t, span.Bytes(), int(span.Size))
			} else { // reading an unmapped address would be fatal
				bytes := host.Bytes(span.Device, span.Size)
				require.Zero(t, bytes[0]|bytes[span.Size-1])
			}
		}
		require.Equal(t, size, end)
	})
}
