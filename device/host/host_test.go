package host

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"gpufs/device"
)

func TestAnotherGPUIsRefusedInPlainWords(t *testing.T) {
	_, err := New(device.Granularity).Free(1)
	assert.ErrorContains(t, err, "only the places cpu and gpu")
}
