package device_test

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"

	"gpufs/device"
	"gpufs/device/devicetest"
	"gpufs/device/host"
)

const (
	unit = device.Granularity
	page = device.PageSize
)

// TestContract checks what gpufs relies on from a device. Nothing here may fault a GPU.
func TestContract(t *testing.T) {
	devicetest.Each(t, checkContract)
	t.Run("hostile", func(t *testing.T) {
		dev := devicetest.NewHostile(host.New(32 * unit))
		checkContract(t, dev)
		dev.RequireClean(t)
	})
}

func checkContract(t *testing.T, dev device.Device) {
	for _, clause := range []struct {
		name  string
		check func(rig)
	}{
		{"memory is finite", memoryIsFinite},
		{"sizes are granular", sizesAreGranular},
		{"a chunk maps whole or not at all", chunkMapsWhole},
		{"adjacent mappings are one buffer", adjacentMappingsAreOneBuffer},
		{"mappings of a chunk share its bytes", mappingsShareBytes},
		{"an export outlives its chunk", exportOutlivesChunk},
		{"memory is pinned once", memoryIsPinnedOnce},
		{"a stream keeps order", streamKeepsOrder},
		{"a kernel gets its arguments", kernelGetsArguments},
		{"prefetch keeps the contents", prefetchKeepsContents},
		{"discard keeps other pages", discardKeepsOtherPages},
		{"advice holds by the page", adviceHoldsByPage},
	} {
		t.Run(clause.name, func(t *testing.T) {
			clause.check(rig{t, dev, devicetest.Stream(t, dev), devicetest.Pinned(t, dev, page)})
		})
	}
}

func memoryIsFinite(t rig) {
	info := t.dev.Info()
	free, err := t.dev.Free(info.Place)
	require.NoError(t, err)
	require.Positive(t, free)
	require.LessOrEqual(t, free, info.Total)

	_, err = t.dev.Create(device.RoundUp(info.Total, unit) + unit)
	require.ErrorIs(t, err, device.ErrNoMemory)
}

func sizesAreGranular(t rig) {
	for _, size := range []int64{0, unit + 1} {
		_, err := t.dev.Create(size)
		require.Error(t, err, "Create(%d)", size)
		_, err = t.dev.Reserve(size)
		require.Error(t, err, "Reserve(%d)", size)
	}
}

func chunkMapsWhole(t rig) {
	chunk, base := t.create(2*unit), t.reserve(2*unit)
	require.Error(t, t.dev.Map(base, unit, chunk, device.ReadWrite), "a prefix")
	t.mapAt(base, 2*unit, chunk, device.ReadWrite)
	require.Error(t, t.dev.Map(base, 2*unit, chunk, device.ReadWrite), "over a mapping")
	require.Error(t, t.dev.Unmap(base, unit), "part of a mapping")
}

func adjacentMappingsAreOneBuffer(t rig) {
	base := t.reserve(2 * unit)
	require.NoError(t, t.dev.Map(base, unit, t.create(unit), device.ReadWrite))
	require.NoError(t, t.dev.Map(base.Add(unit), unit, t.create(unit), device.ReadWrite))
	t.write(base.Add(unit-3), "across")
	t.requireHolds(base.Add(unit), "oss")
	require.NoError(t, t.dev.Unmap(base, 2*unit))
}

func mappingsShareBytes(t rig) {
	chunk, base := t.create(unit), t.reserve(2*unit)
	t.mapAt(base, unit, chunk, device.ReadOnly)
	t.mapAt(base.Add(unit), unit, chunk, device.ReadWrite)
	t.write(base.Add(unit), "shared")
	t.requireHolds(base, "shared")
}

func exportOutlivesChunk(t rig) {
	base := t.reserve(unit)
	chunk, err := t.dev.Create(unit)
	require.NoError(t, err)
	export, err := t.dev.Export(chunk)
	require.NoError(t, err)
	require.NoError(t, t.dev.Map(base, unit, chunk, device.ReadWrite))
	t.write(base, "kept")
	require.NoError(t, t.dev.Unmap(base, unit))
	require.NoError(t, t.dev.Release(chunk))

	imported, err := t.dev.Import(export)
	require.NoError(t, err)
	t.atEnd(func() error { return t.dev.Release(imported) })
	require.NoError(t, export.Close())
	t.mapAt(base, unit, imported, device.ReadOnly)
	t.requireHolds(base, "kept")

	_, err = t.dev.Export(imported)
	require.Error(t, err, "an imported chunk cannot be exported")
}

func memoryIsPinnedOnce(t rig) {
	require.Error(t, t.dev.Pin(t.pinned))
	require.NoError(t, t.dev.Unpin(t.pinned))
	require.Error(t, t.dev.Unpin(t.pinned))
	require.NoError(t, t.dev.Pin(t.pinned))
}

func streamKeepsOrder(t rig) {
	at := devicetest.Mapped(t, t.dev, unit).Add(1)
	in, out := t.pinned[:6], t.pinned[6:12]
	copy(in, "abcdef")
	require.NoError(t, t.stream.Upload(at, in))
	require.NoError(t, t.stream.Zero(at.Add(1), 2))
	require.NoError(t, t.stream.Copy(at.Add(101), at, 6))
	require.NoError(t, t.stream.Download(out, at.Add(101)))
	require.NoError(t, t.stream.Sync())
	require.Equal(t, "a\x00\x00def", string(out))
}

var store = &device.Kernel{
	Name: "store",
	PTX: `.version 6.0
.target sm_60
.address_size 64
.visible .entry store(.param .u64 store_address, .param .u64 store_value)
{
	.reg .u64 %rd<2>;
	ld.param.u64 %rd0, [store_address];
	ld.param.u64 %rd1, [store_value];
	st.u64 [%rd0], %rd1;
	ret;
}
`,
	Host: func(args []uint64) { binary.LittleEndian.PutUint64(host.Bytes(device.Ptr(args[0]), 8), args[1]) },
}

func kernelGetsArguments(t rig) {
	for _, at := range []device.Ptr{devicetest.Mapped(t, t.dev, unit), t.allocManaged(page)} {
		require.NoError(t, t.stream.Launch(store, 1, 1, uint64(at), binary.LittleEndian.Uint64([]byte("launched"))))
		t.requireHolds(at, "launched")
	}
}

func prefetchKeepsContents(t rig) {
	at := t.allocManaged(unit)
	t.write(at, "moved")
	for _, place := range []device.Place{t.dev.Info().Place, device.CPU} {
		require.NoError(t, t.stream.Prefetch(at, unit, place))
		t.requireHolds(at, "moved")
	}
	require.Error(t, t.stream.Prefetch(at, unit, device.MaxGPUs-1), "to a GPU that does not exist")
}

func discardKeepsOtherPages(t rig) {
	at := t.allocManaged(3 * page)
	t.write(at.Add(page-6), "before")
	t.write(at.Add(2*page), "after")
	if err := t.stream.Discard(at.Add(page), page); err != nil {
		require.ErrorIs(t, err, device.ErrUnsupported)
	}
	t.requireHolds(at.Add(page-6), "before")
	t.requireHolds(at.Add(2*page), "after")
}

func adviceHoldsByPage(t rig) {
	at, none := t.allocManaged(2*page), device.Policy{}
	cpu, gpu := device.PlacesOf(device.CPU), device.PlacesOf(t.dev.Info().Place)
	from := none
	for _, to := range []device.Policy{
		{ReadMostly: true},
		{Preferred: gpu, AccessedBy: cpu},
		{Preferred: cpu, AccessedBy: cpu | gpu},
		none,
	} {
		require.NoError(t, t.dev.Advise(at.Add(1), 1, from, to))
		require.Equal(t, to, t.policy(at, page), "advice rounds outward")
		require.Equal(t, none, t.policy(at, 2*page), "only what holds throughout is reported")
		from = to
	}
}

// rig is a test with a device. What it hands out is given back when the test ends.
type rig struct {
	*testing.T
	dev    device.Device
	stream device.Stream
	pinned []byte
}

func (t rig) atEnd(giveBack func() error) { t.Cleanup(func() { require.NoError(t, giveBack()) }) }

func (t rig) create(size int64) device.Chunk {
	chunk, err := t.dev.Create(size)
	require.NoError(t, err)
	t.atEnd(func() error { return t.dev.Release(chunk) })
	return chunk
}

func (t rig) reserve(size int64) device.Ptr {
	base, err := t.dev.Reserve(size)
	require.NoError(t, err)
	t.atEnd(func() error { return t.dev.Unreserve(base, size) })
	return base
}

func (t rig) mapAt(at device.Ptr, size int64, chunk device.Chunk, access device.Access) {
	require.NoError(t, t.dev.Map(at, size, chunk, access))
	t.atEnd(func() error { return t.dev.Unmap(at, size) })
}

func (t rig) allocManaged(size int64) device.Ptr {
	base, err := t.dev.AllocManaged(size)
	require.NoError(t, err)
	t.atEnd(func() error { return t.dev.FreeManaged(base) })
	return base
}

func (t rig) policy(at device.Ptr, size int64) device.Policy {
	policy, err := t.dev.Policy(at, size)
	require.NoError(t, err)
	return policy
}

func (t rig) write(at device.Ptr, text string) {
	require.NoError(t, t.stream.Upload(at, t.pinned[:copy(t.pinned, text)]))
	require.NoError(t, t.stream.Sync())
}

func (t rig) requireHolds(at device.Ptr, text string) {
	t.Helper()
	clear(t.pinned)
	got := t.pinned[:len(text)]
	require.NoError(t, t.stream.Download(got, at))
	require.NoError(t, t.stream.Sync())
	require.Equal(t, text, string(got))
}
