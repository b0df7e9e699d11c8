package kernels_test

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestScaleOfIntegersIsExact(t *testing.T) {
	onEachDevice(t, func(_ *testing.T, r *rig) {
		checkIntegers[uint8](r, "u8", 0, math.MaxUint8)
		checkIntegers[int32](r, "i32", math.MinInt32, math.MaxInt32)
		checkIntegers[int64](r, "i64", math.MinInt64, math.MaxInt64)
	})
}

func checkIntegers[T uint8 | int32 | int64](r *rig, dtype string, lowest, highest T) {
	elements := []T{lowest, lowest + 1, highest - 1, highest}
	random := rand.New(rand.NewPCG(0, 0))
	for i := range 256 {
		elements = append(elements, T(i-128), T(int64(random.Uint64())>>(i%64)))
	}
	for _, text := range []string{
		"0", "1", "-1", "3", "256", "4294967296", "9007199254740993", "18446744073709551615.9", "-1e30",
		"0.5", "-2.5", "0.1", "0.3", "1/6", "1e-18", "1e-60", "0.999999999999999999", "1.000000001",
	} {
		factor, _ := new(big.Rat).SetString(text)
		want := make([]T, len(elements))
		for i, x := range elements {
			want[i] = T(exactProduct(int64(x), factor, int64(lowest), int64(highest)))
		}
		scaled, _ := r.apply(job("scale", dtype, text), 0, bytesOf(elements...))
		require.Equal(r, bytesOf(want...), scaled, "%s times %s", dtype, text)
	}
}

func exactProduct(x int64, factor *big.Rat, lowest, highest int64) int64 {
	product := new(big.Int).Mul(big.NewInt(x), factor.Num())
	floor, remainder := product.DivMod(product, factor.Denom(), new(big.Int))
	if half := remainder.Lsh(remainder, 1).Cmp(factor.Denom()); half > 0 || half == 0 && floor.Bit(0) == 1 {
		floor.Add(floor, big.NewInt(1))
	}
	switch {
	case floor.IsInt64():
		return min(max(floor.Int64(), lowest), highest)
	case floor.Sign() < 0:
		return lowest
	}
	return highest
}

func TestScaleOfFloatsRoundsAsIEEE(t *testing.T) {
	onEachDevice(t, func(t *testing.T, r *rig) {
		for _, c := range []struct {
			dtype, factor string
			before, after []byte
		}{
			// One, ties up and down, an overflow, and a subnormal.
			{"f16", "1.5", bytesOf[uint16](0x3c00, 0x3c01, 0x3c03, 0x7bff, 1), bytesOf[uint16](0x3e00, 0x3e02, 0x3e04, 0x7c00, 2)},
			{"bf16", "1.5", bytesOf[uint16](0x3f80, 0x3f81, 0x3f83, 0x7f7f, 1), bytesOf[uint16](0x3fc0, 0x3fc2, 0x3fc4, 0x7f80, 2)},
			{"f16", "1048576", bytesOf[uint16](1), bytesOf[uint16](0x2c00)}, // the factor need not fit f16
			{"", "-0.5", bytesOf[float32](3, 0x1p-148), bytesOf[float32](-1.5, -0x1p-149)},
			{"f32", "-0", bytesOf[float32](3), bytesOf[uint32](1 << 31)},
			{"f64", "1e300", bytesOf(2, -1e300), bytesOf(2e300, math.Inf(-1))},
		} {
			scaled, _ := r.apply(job("scale", c.dtype, c.factor), 0, c.before)
			assert.Equal(t, c.after, scaled, "%s times %s", c.dtype, c.factor)
		}
	})
}
