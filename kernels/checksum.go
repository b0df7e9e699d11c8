package kernels

import (
	_ "embed" // for the PTX
	"hash/crc32"

	"gpufs/device"
)

//go:embed ptx/checksum.ptx
var checksumPTX string

var checksumKernel = &device.Kernel{Name: "checksum", PTX: checksumPTX, Host: hostReduce(func(data []byte, _ []uint64) uint32 {
	return crc32.ChecksumIEEE(data)
})}

func checksum(w Workspace, buffers []Buffer) (Result, error) {
	partials, err := reduce[uint32](w, checksumKernel, buffers[0])
	var result Result
	for _, partial := range partials {
		result.Checksum ^= partial
	}
	return result, err
}
