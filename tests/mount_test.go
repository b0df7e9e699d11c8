package tests

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/tests/mounttest"
)

func TestVersion(t *testing.T) {
	assert.Regexp(t, `^gpufs \S+ `, mounttest.Output(t, mounttest.New(t).Gpufs("version")))
}

// The harness checks that each refusal leaves no mount and no process behind.
func TestMountRefusesBadFlags(t *testing.T) {
	for flags, mention := range map[string]string{
		"--bogus":             "--bogus",
		"--size lots":         "--size",
		"--size -1":           "--size",
		"--size 101%":         "--size",
		"--keep-free x":       "--keep-free",
		"--backend tape":      "vmm",
		"--device toaster":    "--device host",
		"--uid -2":            "--uid",
		"--mode 999":          "--mode",
		"--mode 17777":        "--mode",
		"--max-files -1":      "--max-files",
		"--log-level loud":    "loud",
		"--log-format xml":    "xml",
		"--log-file /no/such": "/no/such",
		"-o bogus=1":          "bogus",
		"-o size=lots":        "lots",
		"-o spill=on":         `gpufs: --spill: "on" is not true or false`,
		"--max-files 1M":      `gpufs: --max-files: "1M" is not a whole number`,
		"second-directory":    "--help",
	} {
		t.Run(flags, func(t *testing.T) {
			m := mounttest.New(t)
			m.ExpectError(mention)
			assert.Contains(t, mounttest.Refusal(t, m.MountCommand(strings.Fields("--device host "+flags)...)), mention)
		})
	}
}

func TestMountNamesWhatIsMissing(t *testing.T) {
	for _, test := range []struct{ name, flags, environment, mention string }{
		{"device", "", "CUDA_VISIBLE_DEVICES=", "--device host"},
		{"device in the foreground", "-f", "CUDA_VISIBLE_DEVICES=", "--device host"},
		{"runtime directory", "--device host", "GPUFS_RUNTIME_DIR=relative", "not an absolute path"},
		{"fusermount3", "--device host", "PATH=/no/such", "fuse3"},
	} {
		t.Run(test.name, func(t *testing.T) {
			m := mounttest.New(t)
			m.ExpectError(test.mention)
			cmd := m.MountCommand(strings.Fields(test.flags)...)
			cmd.Env = append(cmd.Env, test.environment)
			assert.Contains(t, mounttest.Refusal(t, cmd), test.mention)
		})
	}
}

func TestMountRefusesBadMountPoints(t *testing.T) {
	m := mounttest.New(t)
	refusal := func() string { return mounttest.Refusal(t, m.MountCommand("--device", "host")) }

	require.NoError(t, os.Remove(m.Dir))
	assert.Contains(t, refusal(), m.Dir, "missing")

	put(t, m.Dir, nil)
	assert.Contains(t, refusal(), "not a directory")

	require.NoError(t, os.Remove(m.Dir))
	mkdir(t, m.Dir)
	m.Start("--device", "host")
	put(t, m.Path("f"), []byte("still here"))
	assert.Contains(t, refusal(), "gpufs unmount", "mounted already")
	requireFile(t, m.Path("f"), []byte("still here"))
}

func TestMountRefusesALogInsideIt(t *testing.T) {
	m := mounttest.New(t)
	assert.Contains(t, mounttest.Refusal(t, m.MountCommand("--device", "host", "--log-file", m.Path("log"))), "inside the mount")
}

func TestMountTakesAnyPath(t *testing.T) {
	m := mounttest.New(t)
	t.Chdir(mounttest.TempDir(t))
	require.NoError(t, os.Symlink(m.Dir, "a link, with spaces"))
	mounttest.Output(t, m.Gpufs("mount", "--device", "host", "a link, with spaces/"))
	assert.True(t, m.Mounted())
	mounttest.Output(t, m.Gpufs("umount", "a link, with spaces"))
}

func TestNothingSurvivesAnUnmount(t *testing.T) {
	m := mounttest.HostVMM.Mount(t)
	put(t, m.Path("f"), []byte("data"))
	m.Unmount()
	assert.Empty(t, list(t, m.Dir))
	assert.Empty(t, list(t, m.Start("--device", "host").Dir))
}

func startInForeground(t *testing.T) (*mounttest.Mount, *exec.Cmd) {
	m := mounttest.New(t)
	cmd := m.MountCommand("-f", "--device", "host")
	require.NoError(t, cmd.Start())
	require.Eventually(t, m.Mounted, mounttest.Patience, mounttest.PollInterval)
	put(t, m.Path("f"), noise(1, 3*MiB))
	return m, cmd
}

func TestForegroundEndsAtUnmount(t *testing.T) {
	m, cmd := startInForeground(t)
	assert.True(t, slices.ContainsFunc(m.Processes(), func(p procfs.ProcStat) bool { return p.PID == cmd.Process.Pid }))
	m.Unmount()
	assert.NoError(t, cmd.Wait())
}

func TestSignalsUnmount(t *testing.T) {
	for _, signal := range []unix.Signal{unix.SIGINT, unix.SIGTERM} {
		t.Run(unix.SignalName(signal), func(t *testing.T) {
			t.Run("foreground", func(t *testing.T) {
				_, cmd := startInForeground(t)
				require.NoError(t, cmd.Process.Signal(signal))
				assert.NoError(t, cmd.Wait())
			})
			// A terminal and a service manager both do this.
			t.Run("every process", func(t *testing.T) {
				m, cmd := startInForeground(t)
				m.Signal(signal)
				assert.NoError(t, cmd.Wait())
			})
			t.Run("background with a file open", func(t *testing.T) {
				m := mounttest.HostVMM.Mount(t)
				file, err := os.Create(m.Path("f"))
				require.NoError(t, err)
				m.Signal(signal)
				assert.Eventually(t, func() bool { return !m.Mounted() }, mounttest.Patience, mounttest.PollInterval)
				_ = file.Close() // may find the filesystem gone
			})
		})
	}
}

func TestOrdinaryUserMounts(t *testing.T) {
	mounttest.WithPublicFUSE(t, func() {
		m := mounttest.NewAs(t, nobody).Start("--device", "host")
		shAs(t, nobody, "cd "+m.Dir+`
			[[ $(stat -c '%u %g %a' .) == "$(id -u) $(id -g) 755" ]]
			seq 1000000 >f
			seq 1000000 | cmp - f`)

		listing := func() error { return errorOf(os.ReadDir(m.Dir)) }
		assert.ErrorIs(t, stranger.Do(t, listing), unix.EACCES)
		mounttest.Refusal(t, m.GpufsAs(stranger, "unmount", m.Dir))
		assert.NoError(t, nobody.Do(t, listing))
	})
}

func TestOrdinaryUserIsToldWhatToChange(t *testing.T) {
	mounttest.WithPublicFUSE(t, func() {
		require.NoError(t, unix.Mount(os.DevNull, "/etc/fuse.conf", "", unix.MS_BIND, ""))
		m := mounttest.NewAs(t, nobody)
		refusal := func(mention string, flags ...string) {
			m.ExpectError(mention)
			assert.Contains(t, mounttest.Refusal(t, m.MountCommand(append(flags, "--device", "host")...)), mention)
		}
		refusal("user_allow_other", "--allow-other")

		require.NoError(t, os.Chown(m.Dir, 0, 0))
		refusal(m.Dir)

		require.NoError(t, os.Chown(m.Dir, nobody.UID, nobody.GID))
		require.NoError(t, os.Chmod("/dev/fuse", 0o600))
		refusal("/dev/fuse")
	})
}
