package kernels_test

import (
	"bytes"
	"hash/crc32"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gpufs/device/devicetest"
	"gpufs/kernels"
)

func TestGPUScalesAsTheHostDoes(t *testing.T) {
	gpu, _ := gpuRig(t)
	reference := newRig(t, newHostile(t))
	for dtype, size := range elementSizes {
		scale := job("scale", dtype, "1.3")
		gpu.eachShape(func(skew int, data []byte) {
			want, _ := reference.apply(scale, skew, data)
			got, _ := gpu.apply(scale, skew, data)
			whole := len(data) / size * size
			require.Equal(t, want[whole:], got[whole:])
			for at := 0; at < whole; at += size {
				if a, b := want[at:][:size], got[at:][:size]; !bytes.Equal(a, b) {
					require.True(t, isNaN(dtype, a) && isNaN(dtype, b),
						"%s at %d of %d, skew %d: want %x, got %x", dtype, at, len(data), skew, a, b)
				}
			}
		})
	}
}

// isNaN reads only the top 16 bits, which is enough for the quiet NaN that a multiplication gives.
func isNaN(dtype string, element []byte) bool {
	quiet, isFloat := map[string]int{"f16": 0x7e00, "bf16": 0x7fc0, "f32": 0x7fc0, "f64": 0x7ff8}[dtype]
	return isFloat && (int(element[len(element)-1])<<8|int(element[len(element)-2]))&quiet == quiet
}

func TestGPUSummarizesAsTheHostDoes(t *testing.T) {
	gpu, _ := gpuRig(t)
	reference := newRig(t, newHostile(t))
	for dtype := range elementSizes {
		stats := job("stats", dtype, "")
		gpu.eachShape(func(skew int, data []byte) {
			want := reference.run(stats, reference.put(0, skew, data)).Stats
			got := gpu.run(stats, gpu.put(0, skew, data)).Stats

			// The order of the additions differs.
			wantMean, _ := want.Mean.Float64()
			gotMean, _ := got.Mean.Float64()
			if math.Abs(gotMean-wantMean) <= 1e-12*math.Abs(wantMean) {
				got.Mean = want.Mean
			}
			require.Equal(t, want, got, "%s, %d bytes at skew %d", dtype, len(data), skew)
		})
	}
}

func TestGPUReachesBeyond4GiB(t *testing.T) {
	r, dev := gpuRig(t)
	const mebibytes = 5 << 10
	const size = mebibytes<<20 + 1
	a := kernels.Buffer{Ptr: devicetest.Mapped(t, dev, size+3).Add(3), Size: size}
	b := kernels.Buffer{Ptr: devicetest.Mapped(t, dev, size), Size: size}

	r.run(job("fill", "u8", "100"), a)
	r.run(job("scale", "u8", "2"), a)
	r.run(job("fill", "u8", "200"), b)
	assert.EqualValues(t, -1, r.run(compare, a, b).Difference)
	assert.Equal(t, "count=5368709121 min=200 max=200 mean=200 nan=0 inf=0", r.run(job("stats", "u8", ""), a).Stats.String())

	r.write(a.Ptr.Add(size-1), []byte{7})
	assert.EqualValues(t, size-1, r.run(compare, a, b).Difference)

	var crc uint32
	mebibyte := bytes.Repeat([]byte{200}, 1<<20)
	for range mebibytes {
		crc = crc32.Update(crc, crc32.IEEETable, mebibyte)
	}
	assert.Equal(t, crc32.Update(crc, crc32.IEEETable, []byte{7}), r.run(job("checksum", "", ""), a).Checksum)
}
