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

func (s *integerSum) add(x int64) {
	var carry uint64
	s.low, carry = bits.Add64(s.low, uint64(x), 0)
	s.high += x>>63 + int64(carry)
}

func (s integerSum) value() *big.Float {
	return exactSum(timesTwoTo64(new(big.Float).SetInt64(s.high)), new(big.Float).SetUint64(s.low))
}

// floatSum neither drifts nor overflows. cuda/sum.cuh has the same layout, and says how.
type floatSum struct{ ordinary, huge compensatedSum }

func (s *floatSum) add(x float64) {
	if math.Abs(x) < 0x1p960 {
		s.ordinary.add(x)
	} else {
		s.huge.add(x * 0x1p-64)
	}
}

func (s floatSum) value() *big.Float {
	return exactSum(timesTwoTo64(s.huge.value()), s.ordinary.value())
}

type compensatedSum struct{ rounded, error float64 }

func (s *compensatedSum) add(x float64) {
	sum := s.rounded + x
	taken := sum - s.rounded
	s.error += (s.rounded - (sum - taken)) + (x - taken)
	s.rounded = sum
}

func (s compensatedSum) value() *big.Float {
	return exactSum(big.NewFloat(s.rounded), big.NewFloat(s.error))
}

func timesTwoTo64(x *big.Float) *big.Float { return x.SetMantExp(x, 64) }

// exactSum adds b to a, with bits enough to span 2^64 times the largest float64 and the smallest.
func exactSum(a, b *big.Float) *big.Float { return a.SetPrec(64+1024+1074).Add(a, b) }
