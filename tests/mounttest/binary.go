package mounttest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const mainPackage = "gpufs/cmd/gpufs"

// Binary returns the gpufs program under test: $GPUFS_BIN, or else one built from this source tree.
func Binary(t testing.TB) string {
	if path := os.Getenv("GPUFS_BIN"); path != "" {
		return path
	}
	path, err := build()
	require.NoError(t, err)
	return path
}

// build puts the program beside the test binary, in the directory that go test removes.
var build = sync.OnceValues(func() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	path := filepath.Join(filepath.Dir(self), "gpufs")
	output, err := exec.Command("go", "build", fmt.Sprint("-race=", raceEnabled()), "-o", path, mainPackage).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	return path, dependOnSources()
})

func raceEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// dependOnSources lists the program's source directories. go test notes what a test reads, and would
// otherwise repeat a cached result after the program has changed.
func dependOnSources() error {
	dirs, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.Dir}}{{end}}", mainPackage).Output()
	if err != nil {
		return fmt.Errorf("go list: %w", err)
	}
	for dir := range strings.Lines(string(dirs)) {
		if _, err := os.ReadDir(strings.TrimSpace(dir)); err != nil {
			return err
		}
	}
	return nil
}

// Python returns $GPUFS_TEST_PYTHON, an interpreter with numpy, torch and safetensors.
// Without it the test is skipped.
func Python(t testing.TB) string {
	python := os.Getenv("GPUFS_TEST_PYTHON")
	if python == "" {
		t.Skip("set GPUFS_TEST_PYTHON to a Python with numpy, torch and safetensors")
	}
	return python
}
