package kernels_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"gpufs/device"
	"gpufs/device/devicetest"
	"gpufs/device/host"
	"gpufs/kernels"
)

var elementSizes = map[string]int{"u8": 1, "i32": 4, "i64": 8, "f16": 2, "bf16": 2, "f32": 4, "f64": 8}

const (
	slotSize  = 24 << 20
	guardSize = 256
	dirt      = 0xa5
)

// A rig is a workspace, and two slots of device memory to put buffers in.
type rig struct {
	testing.TB
	kernels.Workspace
	slots   [2]device.Ptr
	staging []byte
}

func newRig(t testing.TB, dev device.Device) *rig {
	r := &rig{
		TB:      t,
		slots:   [2]device.Ptr{devicetest.Mapped(t, dev, slotSize), devicetest.Mapped(t, dev, slotSize)},
		staging: devicetest.Pinned(t, dev, slotSize),
		Workspace: kernels.Workspace{
			Scratch:    devicetest.Mapped(t, dev, kernels.ScratchSize),
			Pinned:     devicetest.Pinned(t, dev, kernels.ScratchSize),
			Stream:     devicetest.Stream(t, dev),
			Processors: dev.Info().Processors,
		},
	}
	r.write(r.Scratch, bytes.Repeat([]byte{dirt}, kernels.ScratchSize))
	return r
}

// newHostile returns a host device on which a missing wait fails the test.
func newHostile(t *testing.T) *devicetest.Hostile {
	dev := devicetest.NewHostile(host.New(1 << 30))
	t.Cleanup(func() { dev.RequireClean(t) })
	return dev
}

func gpuRig(t testing.TB) (*rig, device.Device) {
	dev := devicetest.Open(t, devicetest.GPU(t))
	return newRig(t, dev), dev
}

func onEachDevice(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Run("host", func(t *testing.T) { test(t, newRig(t, newHostile(t))) })
	t.Run("gpu", func(t *testing.T) {
		r, _ := gpuRig(t)
		test(t, r)
	})
}

func (r *rig) write(at device.Ptr, data []byte) {
	require.NoError(r, r.Stream.Upload(at, r.staging[:copy(r.staging, data)]))
	require.NoError(r, r.Stream.Sync())
}

func (r *rig) read(at device.Ptr, size int64) []byte {
	require.NoError(r, r.Stream.Download(r.staging[:size], at))
	require.NoError(r, r.Stream.Sync())
	return bytes.Clone(r.staging[:size])
}

// guard differs between the slots, so that compare would notice reading it.
func guard(slot int) []byte { return bytes.Repeat([]byte{dirt + byte(slot)}, guardSize) }

// put places data between guards, skew bytes past an aligned address.
func (r *rig) put(slot, skew int, data []byte) kernels.Buffer {
	at := r.slots[slot].Add(int64(skew))
	r.write(at, bytes.Join([][]byte{guard(slot), data, guard(slot)}, nil))
	return kernels.Buffer{Ptr: at.Add(guardSize), Size: int64(len(data))}
}

// run returns a result without its time, which is all that varies.
func (r *rig) run(job kernels.Job, buffers ...kernels.Buffer) kernels.Result {
	result, err := kernels.Run(r.Workspace, job, buffers...)
	require.NoError(r, err, "%+v", job)
	result.Took = 0
	return result
}

// apply runs a job on data, checks the guards, and returns what became of the data.
func (r *rig) apply(job kernels.Job, skew int, data []byte) ([]byte, kernels.Result) {
	b := r.put(0, skew, data)
	result := r.run(job, b)
	after := r.read(b.Ptr.Add(-guardSize), b.Size+2*guardSize)
	require.True(r, bytes.HasPrefix(after, guard(0)) && bytes.HasSuffix(after, guard(0)),
		"%+v wrote outside %d bytes at skew %d", job, len(data), skew)
	return after[guardSize:][:b.Size], result
}

// eachShape calls test with random data, at sizes and skews on both sides of every boundary in a sweep.
func (r *rig) eachShape(test func(skew int, data []byte)) {
	// With a small grid, little data is enough for a thread to take several batches.
	defer func(processors int) { r.Processors = processors }(r.Processors)
	r.Processors = 1
	data := randomBytes(200_003)
	for _, size := range []int{0, 1, 7, 15, 16, 17, 40, 150, 4099, 65536, len(data)} {
		for _, skew := range []int{0, 1, 2, 4, 8, 16, 127} {
			test(skew, data[:size])
		}
	}
}

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // never fails
	return data
}

func bytesOf[T any](elements ...T) []byte {
	data, err := binary.Append([]byte{}, binary.LittleEndian, elements)
	if err != nil {
		panic(err)
	}
	return data
}
