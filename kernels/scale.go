package kernels

import (
	_ "embed" // for the PTX
	"math"
)

//go:embed ptx/scale.ptx
var scalePTX string

func bindScale(t *dtype, value number) (task, error) {
	factor, err := t.factor(value)
	if err != nil {
		return nil, invalid("cannot scale %s by %s: %v", t.name(), value.text, err)
	}
	return func(w Workspace, buffers []Buffer) (Result, error) {
		return Result{}, w.update(t.scale, buffers[0], factor...)
	}, nil
}

func (r integers[T]) scale(data []T, args []uint64) {
	f := factor{negative: args[0], whole: args[1], fractionHigh: args[2], fractionLow: args[3]}
	for i, x := range data {
		data[i] = T(f.times(int64(x), r.lowest, r.highest))
	}
}

// scale multiplies the 16-bit types in f32, as PyTorch does.
func (f floats[T, W]) scale(data []T, args []uint64) {
	factor := W(math.Float64frombits(args[0]))
	for i, x := range data {
		data[i] = f.narrow(f.widen(x) * factor)
	}
}
