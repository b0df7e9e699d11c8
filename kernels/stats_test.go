package kernels_test

import (
	"bytes"
	"encoding/json"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gpufs/kernels"
)

func TestStats(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	onEachDevice(t, func(t *testing.T, r *rig) {
		for _, c := range []struct {
			dtype string
			data  []byte
			want  string
		}{
			{"", nil, "count=0 min=none max=none mean=none nan=0 inf=0"},
			{"", bytesOf[float32](0.1, -0.1, 3), "count=3 min=-0.1 max=3 mean=1 nan=0 inf=0"},
			{"u8", []byte{255, 2, 4}, "count=3 min=2 max=255 mean=87 nan=0 inf=0"},
			{"i32", bytes.Repeat(bytesOf[int32](math.MinInt32, -1), 5000),
				"count=10000 min=-2147483648 max=-1 mean=-1073741824.5 nan=0 inf=0"},
			{"i64", bytesOf[int64](math.MaxInt64, math.MaxInt64, math.MinInt64+1, math.MinInt64+3),
				"count=4 min=-9223372036854775807 max=9223372036854775807 mean=0.5 nan=0 inf=0"},
			{"f16", bytesOf[uint16](0x7bff, 0x7c00, 0xfc00, 0x7c01, 0xc000), "count=5 min=-2 max=65504 mean=32751 nan=1 inf=2"},
			{"bf16", bytesOf[uint16](0x3f80, 0xffc0, 0x7f80, 0x4000), "count=4 min=1 max=2 mean=1.5 nan=1 inf=1"},
			{"f32", bytesOf[uint32](0, 1<<31, 0), "count=3 min=-0 max=0 mean=0 nan=0 inf=0"},
			{"f32", bytesOf[float32](0x1p127, 0x1p127), "count=2 min=1.7014118e+38 max=1.7014118e+38 mean=1.7014118346046923e+38 nan=0 inf=0"},
			{"f64", bytesOf(nan, inf, -inf), "count=3 min=none max=none mean=none nan=1 inf=2"},
			{"f64", bytesOf(1e30, 3, -1e30), "count=3 min=-1e+30 max=1e+30 mean=1 nan=0 inf=0"},
			{"f64", bytes.Repeat(bytesOf(1.7e308), 5000), "count=5000 min=1.7e+308 max=1.7e+308 mean=1.7e+308 nan=0 inf=0"},
			{"f64", bytes.Repeat(bytesOf(5e-324), 5000), "count=5000 min=5e-324 max=5e-324 mean=5e-324 nan=0 inf=0"},
			{"f64", bytes.Repeat(bytesOf(0.1), 5000), "count=5000 min=0.1 max=0.1 mean=0.1 nan=0 inf=0"},
		} {
			_, result := r.apply(job("stats", c.dtype, ""), 0, c.data)
			assert.Equal(t, c.want, result.Stats.String(), c.dtype)

			encoded, err := json.Marshal(result)
			require.NoError(t, err)
			var decoded kernels.Result
			require.NoError(t, json.Unmarshal(encoded, &decoded))
			assert.Equal(t, result, decoded)
		}
	})
}

func TestTrailingBytesAreReportedAndLeftAlone(t *testing.T) {
	onEachDevice(t, func(t *testing.T, r *rig) {
		data := append(bytesOf[int32](1, 2), 7, 8, 9)
		scaled, result := r.apply(job("scale", "i32", "2"), 1, data)
		assert.Equal(t, append(bytesOf[int32](2, 4), 7, 8, 9), scaled)
		assert.Equal(t, kernels.Result{Trailing: 3}, result)

		_, result = r.apply(job("stats", "i32", ""), 1, data)
		assert.Equal(t, kernels.Result{Trailing: 3, Stats: &kernels.Stats{Count: 2, Min: "1", Max: "2", Mean: "1.5"}}, result)
	})
}
