package restart

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gpufs/tests/mounttest"
)

func assertRuns(t *testing.T, daemon mounttest.Process, program string) {
	t.Helper()
	running, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", daemon))
	require.NoError(t, err)
	assert.Equal(t, program, running)
}

func TestOnlyARestartRunsTheNewProgram(t *testing.T) {
	original, installed := mounttest.Binary(t), privateInstall(t)
	m := mounttest.HostVMM.Mount(t)
	put(t, m.Path("file"), large)
	install(t, original, installed)

	crash(t, m)
	assertRuns(t, m.Daemon(), installed+" (deleted)")
	restart(t, m)
	assertRuns(t, m.Daemon(), installed)
	crash(t, m)
	assertRuns(t, m.Daemon(), installed)
	requireFile(t, m.Path("file"), large)
}

// buildForOtherState builds a gpufs whose saved state has another version.
func buildForOtherState(t *testing.T) (program string) {
	source, err := filepath.Abs("../../internal/journal/version.go")
	require.NoError(t, err)
	text, errSource := os.ReadFile(source)
	if _, errGo := exec.LookPath("go"); errGo != nil || errSource != nil {
		t.Skip("this needs Go and the source tree")
	}
	dir := t.TempDir()
	changed, overlay, program := filepath.Join(dir, "version.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "gpufs")
	put(t, changed, regexp.MustCompile(`const Version = \d+`).ReplaceAll(text, []byte("const Version = 9999")))
	replacements, err := json.Marshal(map[string]any{"Replace": map[string]string{source: changed}})
	require.NoError(t, err)
	put(t, overlay, replacements)
	mounttest.Output(t, mounttest.Command(t, "go", "build", "-overlay", overlay, "-o", program, "gpufs/cmd/gpufs"))
	return program
}

func TestTheOldDaemonStaysIfTheNewProgramRefuses(t *testing.T) {
	for complaint, program := range map[string]func(*testing.T) string{
		"this gpufs reads version 9999": buildForOtherState,
		"exit status 1":                 func(*testing.T) string { return "/bin/false" },
		"exec format error":             func(*testing.T) string { return "/dev/null" },
	} {
		t.Run(complaint, func(t *testing.T) {
			original, replacement, installed := mounttest.Binary(t), program(t), privateInstall(t)
			m := mounttest.HostUM.Mount(t)
			put(t, m.Path("file"), large)
			daemon := m.Daemon()

			install(t, replacement, installed)
			defer install(t, original, installed)
			refusal := mounttest.Refusal(t, mounttest.Command(t, original, "restart", m.Dir))
			assert.Contains(t, refusal, "the old daemon stays")
			assert.Contains(t, refusal, complaint)
			assert.Equal(t, daemon, m.Daemon())
			assert.Len(t, m.Processes(), 2)
			requireFile(t, m.Path("file"), large)
		})
	}
}
