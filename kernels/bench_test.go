package kernels_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"gpufs/device"
	"gpufs/device/devicetest"
	"gpufs/kernels"
)

// BenchmarkBandwidth reports the bytes that each kernel reads and writes, beside a device copy's.
func BenchmarkBandwidth(b *testing.B) {
	const size, seed = 4 << 30, 16 << 20
	r, dev := gpuRig(b)
	x, y := devicetest.Mapped(b, dev, size+16), devicetest.Mapped(b, dev, size+16)
	duplicate := func(dst, src device.Ptr, size int64) {
		require.NoError(b, r.Stream.Copy(dst, src, size))
		require.NoError(b, r.Stream.Sync())
	}
	r.write(y, randomBytes(seed))
	for done := int64(seed); done < size; done *= 2 {
		duplicate(y.Add(done), y, done)
	}

	var copyRate float64
	measure := func(name string, passes int, work func()) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				work()
			}
			rate := float64(passes*b.N) * size / b.Elapsed().Seconds()
			b.ReportMetric(rate/1e9, "GB/s")
			if name == "copy" {
				copyRate = rate
			} else if copyRate > 0 {
				b.ReportMetric(100*rate/copyRate, "%copy")
			}
		})
	}
	// kernel starts with the same random data at x, skewed, and at y.
	kernel := func(j kernels.Job, passes int, skew int64) {
		signature, err := j.Check()
		require.NoError(b, err)
		buffers := []kernels.Buffer{{Ptr: x.Add(skew), Size: size}, {Ptr: y, Size: size}}
		duplicate(x.Add(skew), y, size)
		name := fmt.Sprintf("%s/%s/skew=%d", j.Kernel, j.DType, skew)
		measure(name, passes, func() { r.run(j, buffers[:signature.Files]...) })
	}

	measure("copy", 2, func() { duplicate(x, y, size) })
	for _, skew := range []int64{0, 8, 1} {
		kernel(job("fill", "f32", "1.5"), 1, skew)
		kernel(job("checksum", "u8", ""), 1, skew)
		kernel(job("compare", "u8", ""), 2, skew)
		for _, dtype := range slices.Sorted(maps.Keys(elementSizes)) {
			kernel(job("scale", dtype, "0.999"), 2, skew)
			kernel(job("stats", dtype, ""), 1, skew)
		}
	}
}
