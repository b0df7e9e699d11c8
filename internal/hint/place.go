package hint

import (
	"fmt"
	"strconv"
	"strings"

	"gpufs/device"
)

func parsePlace(text string, self device.Place) (device.Place, error) {
	switch keyOf(text) {
	case "cpu", "cudacpudeviceid", "cudevicecpu", "cudamemlocationtypehost", "cumemlocationtypehost":
		return device.CPU, nil
	case "gpu", "cudamemlocationtypedevice", "cumemlocationtypedevice":
		return self, nil
	}
	digits, isGPU := strings.CutPrefix(Word(text), "gpu")
	ordinal, err := strconv.ParseUint(digits, 10, 8)
	if !isGPU || err != nil || ordinal >= device.MaxGPUs {
		return 0, fmt.Errorf("%q is not a place: use cpu, gpu, or gpu0 to gpu%d", text, device.MaxGPUs-1)
	}
	return device.Place(ordinal), nil
}

// FormatPlace writes cpu, gpu for the mount's own GPU, which is self, or gpuN.
func FormatPlace(p, self device.Place) string {
	switch p {
	case device.CPU:
		return "cpu"
	case self:
		return "gpu"
	default:
		return fmt.Sprint("gpu", int(p))
	}
}
