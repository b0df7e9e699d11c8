package kernels_test

import (
	"bytes"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFillTakesValuesAsTyped(t *testing.T) {
	onEachDevice(t, func(t *testing.T, r *rig) {
		for _, c := range []struct {
			dtype, value string
			element      []byte
		}{
			{"", "0xff", []byte{255}},
			{"UINT8", " +3 ", []byte{3}},
			{"u8", "010", []byte{10}},
			{"u8", "-0", []byte{0}},
			{"i32", "-1e3", bytesOf[int32](-1000)},
			{"int64", "9_007_199_254_740_993", bytesOf[int64](1<<53 + 1)},
			{"i64", "-9223372036854775808", bytesOf[int64](math.MinInt64)},
			{"half", "65519", bytesOf[uint16](0x7bff)},
			{"fp16", "-Inf", bytesOf[uint16](0xfc00)},
			{"f16", "6e-8", bytesOf[uint16](1)},
			{"f16", "2049", bytesOf[uint16](0x6800)},           // a tie
			{"f16", "2049.000000001", bytesOf[uint16](0x6801)}, // a tie only once rounded to f32
			{"bf16", "-258.999999999", bytesOf[uint16](0xc381)},
			{"BFloat16", "NaN", bytesOf[uint16](0x7fc0)},
			{"float32", "1e-3", bytesOf[float32](1e-3)},
			{"f32", "0xFF", bytesOf[float32](255)},
			{"f32", "-0", bytesOf[uint32](1 << 31)},
			{"double", "1/3", bytesOf(1.0 / 3)},
			{"f64", "+infinity", bytesOf(math.Inf(1))},
		} {
			filled, _ := r.apply(job("fill", c.dtype, c.value), 0, make([]byte, 5*len(c.element)))
			assert.Equal(t, bytes.Repeat(c.element, 5), filled, "%s %s", c.dtype, c.value)
		}
	})
}

func TestFillCoversWholeElementsAtAnyShape(t *testing.T) {
	onEachDevice(t, func(t *testing.T, r *rig) {
		r.eachShape(func(skew int, data []byte) {
			want := bytes.Clone(data)
			whole := copy(want, bytes.Repeat([]byte{1, 2, 3, 4, 5, 6, 7, 8}, len(data)/8))
			filled, result := r.apply(job("fill", "i64", "0x0807060504030201"), skew, data)
			require.True(t, bytes.Equal(want, filled), "%d bytes at skew %d", len(data), skew)
			require.EqualValues(t, len(data)-whole, result.Trailing)
		})
	})
}
