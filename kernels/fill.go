package kernels

import (
	_ "embed" // for the PTX
	"encoding/binary"

	"gpufs/device"
)

//go:embed ptx/fill.ptx
var fillPTX string

var fillKernel = &device.Kernel{Name: "fill", PTX: fillPTX, Host: hostUpdate(func(data []byte, args []uint64) {
	done := copy(data, binary.LittleEndian.AppendUint64(nil, args[0]))
	for done < len(data) {
		done += copy(data[done:], data[:done])
	}
})}

func bindFill(t *dtype, value number) (task, error) {
	pattern, err := t.encode(value)
	if err != nil {
		return nil, invalid("%s does not fit %s: %v", value.text, t.name(), err)
	}
	for bits := 8 * t.size; bits < 64; bits *= 2 {
		pattern |= pattern << bits
	}
	return func(w Workspace, buffers []Buffer) (Result, error) {
		return Result{}, w.update(fillKernel, buffers[0], pattern)
	}, nil
}
