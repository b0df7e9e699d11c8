package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gpufs/device"
	"gpufs/device/devicetest"
	"gpufs/tests/mounttest"
)

func TestTheKernelChangesTheFile(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, dev device.Device) {
		if dev.Info().UUID != device.HostUUID {
			mounttest.OwnGPU(t)
		}
		var out strings.Builder
		require.NoError(t, run(dev, mounttest.TempDir(t), &out))
		assert.Equal(t, "HELLO FROM MANAGED MEMORY!\n", out.String())
	})
}
