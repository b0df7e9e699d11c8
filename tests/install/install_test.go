// Package install tries gpufs as its users get it. The scenarios are the scripts in testdata, and each
// runs in a sandbox, so nothing is installed on this machine.
package install

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const checkout = "../.."

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = checkout, append(os.Environ(), "MAKEFLAGS=")
	output, err := cmd.CombinedOutput()
	if exit := cmd.ProcessState; exit != nil && exit.ExitCode() == skipStatus {
		t.Skipf("%s", output)
	}
	require.NoError(t, err, "%s\n%s", cmd, output)
	return strings.TrimSpace(string(output))
}

// skipStatus is how a scenario says that this machine cannot run it.
const skipStatus = 77

func need(t *testing.T, programs ...string) {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(err)
		}
	}
}

func scenario(t *testing.T, name string, args ...string) {
	if os.Geteuid() != 0 {
		t.Skip("only root can make the sandbox")
	}
	// The first process of a pid namespace takes all the others with it.
	run(t, "unshare", append([]string{
		"--mount", "--pid", "--kill-child", "--mount-proc", "tests/install/testdata/sandbox.sh", t.TempDir(), name,
	}, args...)...)
}

func makePackage(t *testing.T, variables ...string) string {
	need(t, "dpkg-deb")
	dist := t.TempDir()
	run(t, "make", append(variables, "DIST="+dist, "package")...)
	debs, err := filepath.Glob(filepath.Join(dist, "*.deb"))
	require.NoError(t, err)
	require.Len(t, debs, 1)
	return debs[0]
}

func TestPackage(t *testing.T) {
	old, next := makePackage(t, "VERSION=v1.0.0"), makePackage(t, "VERSION=v1.0.1")
	t.Run("upgrade", func(t *testing.T) { scenario(t, "upgrade", old, next) })
	t.Run("fstab", func(t *testing.T) { scenario(t, "fstab", old) })
	t.Run("systemd", func(t *testing.T) {
		need(t, "systemd-analyze")
		scenario(t, "systemd", old, next)
	})
}

func TestFromClone(t *testing.T) {
	if _, err := os.Stat(filepath.Join(checkout, ".git")); err != nil {
		t.Skip(err)
	}
	scenario(t, "clone")
}

func TestPackageForARM64(t *testing.T) {
	deb, root := makePackage(t, "GOARCH=arm64"), t.TempDir()
	assert.Equal(t, "arm64", run(t, "dpkg-deb", "--field", deb, "Architecture"))
	run(t, "dpkg-deb", "--extract", deb, root)
	program, err := elf.Open(filepath.Join(root, "usr/bin/gpufs"))
	require.NoError(t, err)
	defer program.Close()
	assert.Equal(t, elf.EM_AARCH64, program.Machine)
}

func TestVersionsSortAsHistory(t *testing.T) {
	need(t, "dpkg")
	earlier := "0~"
	for _, described := range []string{
		"1234abc", "1234abc-dirty", "v0.1.0-rc1", "v0.1.0-rc1-2-gfedcba9", "v0.1.0", "v0.1.0-9-gfedcba9",
		"v0.1.0-10-g1234abc", "v0.1.0-10-g1234abc-dirty", "0.2.0",
	} {
		version := run(t, "packaging/version.sh", described)
		run(t, "dpkg", "--validate-version", version)
		run(t, "dpkg", "--compare-versions", earlier, "lt", version)
		earlier = version
	}
}
