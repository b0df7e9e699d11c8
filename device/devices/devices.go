// Package devices opens a device by the name that users give it.
package devices

import (
	"strings"

	"gpufs/device"
	"gpufs/device/cuda"
	"gpufs/device/host"
)

// Open opens "host", or a GPU by its ordinal or UUID.
func Open(name string) (device.Device, error) {
	name = strings.TrimSpace(name)
	if strings.EqualFold(name, device.HostUUID) {
		return host.New(host.RAM()), nil
	}
	gpu, err := cuda.Open(name)
	if err != nil {
		return nil, err
	}
	return gpu, nil
}
