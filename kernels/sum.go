package kernels

import (
	"math"
	"math/big"
	"math/bits"
)

// integerSum is a 128-bit integer.
type integerSum struct {
	low  uint64
	high int64
}

func integerSumOf(x int64) integerSum { return integerSum{low: uint64(x), high: x >> 63} }

func (s integerSum) plus(other integerSum) integerSum {
	low, carry := bits.Add64(s.low, other.low, 0)
	return integerSum{low, s.high + other.high + int64(carry)}
}

func (s integerSum) value() *big.Float {
	return exactSum(timesTwoTo64(new(big.Float).SetInt64(s.high)), new(big.Float).SetUint64(s.low))
}

// floatSum neither drifts nor overflows. cuda/sum.cuh has the same layout, and says how.
type floatSum struct{ ordinary, huge compensatedSum }

func floatSumOf(x float64) floatSum {
	if math.Abs(x) < 0x1p960 {
		return floatSum{ordinary: compensatedSum{rounded: x}}
	}
	return floatSum{huge: compensatedSum{rounded: x * 0x1p-64}}
}

func (s floatSum) plus(other floatSum) floatSum {
	return floatSum{s.ordinary.plus(other.ordinary), s.huge.plus(other.huge)}
}

func (s floatSum) value() *big.Float {
	return exactSum(timesTwoTo64(s.huge.value()), s.ordinary.value())
}

type compensatedSum struct{ rounded, error float64 }

func (s compensatedSum) plus(other compensatedSum) compensatedSum {
	sum := s.rounded + other.rounded
	taken := sum - s.rounded
	lost := (s.rounded - (sum - taken)) + (other.rounded - taken)
	return compensatedSum{sum, s.error + other.error + lost}
}

func (s compensatedSum) value() *big.Float {
	return exactSum(big.NewFloat(s.rounded), big.NewFloat(s.error))
}

func timesTwoTo64(x *big.Float) *big.Float { return x.SetMantExp(x, 64) }

// exactSum adds b to a, with bits enough to span 2^64 times the largest float64 and the smallest.
func exactSum(a, b *big.Float) *big.Float { return a.SetPrec(64+1024+1074).Add(a, b) }
