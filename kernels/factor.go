package kernels

import (
	"math"
	"math/big"
	"math/bits"
)

// A factor multiplies integers. It is a sign and a 64.128 fixed-point magnitude, since a float64
// holds neither a large i64 nor 0.1.
//
// The fraction is rounded up, so a product is never too small, and is less than 2^-65 too large.
// The 64 bits after its point therefore read one half exactly when the true product is a tie,
// for every factor of up to 18 decimal places.
type factor struct{ negative, whole, fractionHigh, fractionLow uint64 }

func newFactor(exact *big.Rat) factor {
	var f factor
	if exact.Sign() < 0 {
		f.negative = 1
	}
	fixed := new(big.Int).Abs(exact.Num())
	fixed.Lsh(fixed, 128).Add(fixed, exact.Denom()).Sub(fixed, big.NewInt(1)).Quo(fixed, exact.Denom())
	if fixed.BitLen() > 192 {
		f.whole = math.MaxUint64 // saturates every product, as the true factor would
		return f
	}
	mask := new(big.Int).SetUint64(math.MaxUint64)
	for _, word := range []*uint64{&f.fractionLow, &f.fractionHigh, &f.whole} {
		*word = new(big.Int).And(fixed, mask).Uint64()
		fixed.Rsh(fixed, 64)
	}
	return f
}

// times returns the product, rounded to nearest even, and saturated.
func (f factor) times(x, lowest, highest int64) int64 {
	magnitude := uint64(max(x, -x))
	excess, _ := bits.Mul64(magnitude, f.fractionLow)
	units, remainder := bits.Mul64(magnitude, f.fractionHigh)
	remainder, carry := bits.Add64(remainder, excess, 0)
	overflow, product := bits.Mul64(magnitude, f.whole)
	product, carry = bits.Add64(product, units, carry)
	if overflow != 0 || carry != 0 || product == math.MaxUint64 {
		product = math.MaxUint64
	} else if remainder|product%2 > 1<<63 {
		product++
	}
	if (x < 0) != (f.negative != 0) {
		return -int64(min(product, uint64(-lowest)))
	}
	return int64(min(product, uint64(highest)))
}
