package cuda

import (
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/require"

	"gpufs/device"
)

func TestHintsOnADriverBeforeLocations(t *testing.T) {
	stub := func(f *function, address uintptr) {
		old := f.address
		t.Cleanup(func() { f.address = old })
		f.address = address
	}
	var calls [][4]int32
	record := purego.NewCallback(func(a, b, c, d uintptr) uintptr {
		calls = append(calls, [4]int32{int32(a), int32(b), int32(c), int32(d)})
		return 0
	})
	stub(cuCtxSetCurrent, purego.NewCallback(func(uintptr) uintptr { return 0 }))
	stub(cuMemAdvise, 0)
	stub(cuMemPrefetchAsync, 0)
	stub(cuMemAdviseV1, record)
	stub(cuMemPrefetchAsyncV1, record)

	gpu := &Device{}
	require.NoError(t, gpu.Advise(4096, 100, device.Policy{}, device.Policy{Preferred: device.PlacesOf(device.CPU)}))
	require.NoError(t, (&stream{gpu: gpu, handle: 7}).Prefetch(4096, 100, 1))
	require.Equal(t, [][4]int32{{4096, 100, setPreferredLocation, -1}, {4096, 100, 1, 7}}, calls)
}
