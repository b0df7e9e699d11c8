package kernels

import (
	"errors"
	"math"
	"math/big"
	"strings"
)

// A number is a value as typed, not yet rounded to any type.
type number struct {
	text     string
	negative bool     // true of -0 too
	exact    *big.Rat // nil unless finite
	special  float64  // NaN or +Inf, if exact is nil
}

// parseNumber reads 3, +3, -0, 1e-3, 1/3, 1_000, 0xff, 0b101, nan and inf. A leading 0 is not octal.
func parseNumber(typed string) (number, error) {
	text := normalize(typed)
	n := number{text: text, negative: strings.HasPrefix(text, "-")}
	switch strings.TrimLeft(text, "+-") {
	case "nan":
		n.special = math.Float64frombits(0x7ff8 << 48) // math.NaN has a payload
	case "inf", "infinity":
		n.special = math.Inf(1)
	default:
		var ok bool
		if n.exact, ok = new(big.Rat).SetString(text); !ok {
			return n, invalid("%q is not a number", typed)
		}
	}
	return n, nil
}

// nearest rounds straight from the exact value, since rounding twice can land on the wrong neighbour.
func nearest[W float32 | float64](n number) W {
	var x float64
	switch {
	case n.exact == nil:
		x = n.special
	case sizeOf[W]() == 8:
		x, _ = n.exact.Float64()
	default:
		single, _ := n.exact.Float32()
		x = float64(single)
	}
	if x = math.Abs(x); n.negative {
		x = -x
	}
	return W(x)
}

// roundToOdd returns the float32 that a 16-bit type can round again with no harm done.
func roundToOdd(n number) float32 {
	x := nearest[float32](n)
	if math.Float32bits(x)%2 == 1 || n.exact == nil || math.IsInf(float64(x), 0) {
		return x
	}
	if side := n.exact.Cmp(new(big.Rat).SetFloat64(float64(x))); side != 0 {
		return math.Nextafter32(x, float32(math.Inf(side)))
	}
	return x
}

// survives fails if rounding has lost the number altogether.
func (n number) survives(rounded float64) error {
	switch {
	case n.exact != nil && math.IsInf(rounded, 0):
		return errors.New("it would round to infinity")
	case n.exact != nil && n.exact.Sign() != 0 && rounded == 0:
		return errors.New("it would round to zero")
	}
	return nil
}
