package doctor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gpufs/device"
	"gpufs/device/devicetest"
	"gpufs/device/host"
	"gpufs/tests/mounttest"
)

// doctor runs the command, which must leave nothing in its temporary directory.
func doctor(t *testing.T, deviceName string, env ...string) mounttest.Result {
	temporary := mounttest.TempDir(t)
	cmd := mounttest.New(t).Gpufs("doctor", "--device", deviceName)
	cmd.Env = append(append(cmd.Env, env...), "TMPDIR="+temporary)
	result := mounttest.Run(t, cmd)
	left, err := os.ReadDir(temporary)
	require.NoError(t, err)
	assert.Empty(t, left)
	return result
}

func TestHealthyMachine(t *testing.T) {
	passes := func(t *testing.T, deviceName string) string {
		result := doctor(t, deviceName)
		assert.Zero(t, result.Status, result)
		for _, c := range []check{fuseCheck, driverCheck, vmmCheck, exportCheck, managedCheck} {
			assert.Regexp(t, `(?m)^ok +`+c.name, result.Stdout)
		}
		return result.Stdout
	}
	t.Run("host", func(t *testing.T) { assert.NotContains(t, passes(t, "host"), suspendCheck.name) })
	t.Run("gpu", func(t *testing.T) {
		mounttest.OwnGPU(t)
		assert.Regexp(t, `(?m)^(ok|warning) +suspend`, passes(t, devicetest.GPU(t)))
	})
}

func TestOneFailureHidesNoOther(t *testing.T) {
	result := doctor(t, "no-such-device", "PATH=/nonexistent")
	assert.Equal(t, 1, result.Status)
	assert.Regexp(t, `FAILED +FUSE +fusermount3 .+\n +To fix: install fuse3`, result.Stdout)
	assert.Regexp(t, `FAILED +driver .+\n +To fix: .+--device host`, result.Stdout)
	assert.Equal(t, "gpufs: these checks failed: FUSE, driver\n", result.Stderr)
}

func examine(t *testing.T, dev device.Device) (printed string, failed []string) {
	var out strings.Builder
	r := &report{out: &out}
	require.NoError(t, r.tryMemory(dev))
	free, err := dev.Free(0)
	require.NoError(t, err)
	assert.Equal(t, dev.Info().Total, free, "memory was left behind")
	return out.String(), r.failed
}

func TestManagedMemoryIsNotTriedOnAFullDevice(t *testing.T) {
	printed, failed := examine(t, host.New(managedHeadroom))
	assert.Regexp(t, `warning +managed memory +not tried`, printed)
	assert.Empty(t, failed, "a warning is no failure")
}

// wrongImport is a device on which a descriptor leads to other memory.
type wrongImport struct{ device.Device }

func (d wrongImport) Import(*os.File) (device.Chunk, error) { return d.Create(trialSize) }

func TestExportMustLeadToTheSameBytes(t *testing.T) {
	_, failed := examine(t, wrongImport{host.New(2 * managedHeadroom)})
	assert.Equal(t, []string{exportCheck.name}, failed)
}

func TestSuspend(t *testing.T) {
	path := filepath.Join(t.TempDir(), "params")
	assert.ErrorContains(t, checkSuspend(path), "cannot tell")
	for value, kept := range map[string]bool{"0": false, "1": true} {
		text := "EnableMSI: 1\nPreserveVideoMemoryAllocations: " + value + "\nTemporaryFilePath: \"\"\n"
		require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
		assert.Equal(t, kept, checkSuspend(path) == nil, text)
	}
}
