package tests

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/device/host"
	"gpufs/tests/mounttest"
)

func TestDefaults(t *testing.T) {
	m := mounttest.New(t).Start("--device", "host")
	assert.Equal(t, mounttest.User{UID: os.Getuid(), GID: os.Getgid()}, owner(t, m.Dir))
	assert.EqualValues(t, 0o755, permissions(t, m.Dir))
	assert.InDelta(t, host.RAM()/2, m.Space().Total, 2*MiB)
	assert.Equal(t, "fuse.gpufs", sh(t, `findmnt --noheadings --output FSTYPE "$1"`, m.Dir))
}

func TestSize(t *testing.T) {
	for text, want := range map[string]int64{"64M": 64 * MiB, "1.5g": 1536 * MiB, "2GiB": 2 * GiB, "25%": host.RAM() / 4} {
		t.Run(text, func(t *testing.T) {
			assert.InDelta(t, want, mounttest.HostVMM.Mount(t, "--size", text).Space().Total, 2*MiB-1)
		})
	}
}

func TestKeepFree(t *testing.T) {
	m := mounttest.HostVMM.Mount(t, "--size", "1G", "--keep-free", fmt.Sprint(host.RAM()-32*MiB))
	available := m.Space().Available
	assert.LessOrEqual(t, available, int64(32*MiB))
	assert.GreaterOrEqual(t, available, int64(24*MiB), "the daemon needs only a little for itself")
	putZeros(t, m.Path("f"), int(available))
	assert.ErrorIs(t, os.Truncate(m.Path("f"), available+1), unix.ENOSPC)
}

func TestRootDirectory(t *testing.T) {
	for _, flags := range []string{
		"--uid 54321 --gid 65534 --mode 1770 --size 8M",
		"-o uid=54321,gid=65534 -o mode=1770,size=8M",
		"-o rw,nosuid,nodev,noauto,uid=54321,gid=65534,mode=01770,size=8M", // as mount(8) passes them
	} {
		t.Run(flags, func(t *testing.T) {
			m := mounttest.HostVMM.Mount(t, strings.Fields(flags)...)
			assert.Equal(t, mounttest.User{UID: 54321, GID: 65534}, owner(t, m.Dir))
			assert.EqualValues(t, 0o1770, permissions(t, m.Dir))
			assert.EqualValues(t, 8*MiB, m.Space().Total)
		})
	}
}

func TestAllowOther(t *testing.T) {
	mounttest.NeedRoot(t)
	for flags, want := range map[string]error{"": unix.EACCES, "--allow-other": nil, "-o allow_other": nil} {
		m := mounttest.HostVMM.Mount(t, strings.Fields("--mode 777 "+flags)...)
		assert.ErrorIs(t, nobody.Do(t, func() error { return os.WriteFile(m.Path("f"), nil, 0o644) }), want, flags)
	}
}

func TestMaxFiles(t *testing.T) {
	m := mounttest.HostVMM.Mount(t, "--max-files", "10")
	t.Chdir(m.Dir)
	for i := m.Space().Files; i < 10; i++ {
		put(t, fmt.Sprint(i), nil)
	}
	assert.ErrorIs(t, os.WriteFile("more", nil, 0o644), unix.ENOSPC)
	assert.ErrorIs(t, os.Mkdir("more", 0o755), unix.ENOSPC)
	assert.ErrorIs(t, os.Symlink("9", "more"), unix.ENOSPC)
	assert.Equal(t, "10 0", sh(t, "stat -f -c '%c %d' ."), "inodes in all, and free")

	require.NoError(t, os.Remove("9"))
	eventually(t, func(t *assert.CollectT) { assert.NoError(t, os.WriteFile("more", nil, 0o644)) })
}

// hostDeviceMemory adds up the memfds that the mount's processes hold.
func hostDeviceMemory(t *testing.T, m *mounttest.Mount) (bytes int64) {
	seen := map[uint64]bool{}
	for _, process := range m.Processes() {
		fds, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", process.PID))
		require.NoError(t, err)
		for _, path := range fds {
			var stat unix.Stat_t
			target, _ := os.Readlink(path) // empty if it was closed meanwhile
			if strings.HasPrefix(target, "/memfd:") && unix.Stat(path, &stat) == nil && !seen[stat.Ino] {
				seen[stat.Ino] = true
				bytes += stat.Size
			}
		}
	}
	return bytes
}

func TestReserve(t *testing.T) {
	const reserve = 512 * MiB
	assert.Less(t, hostDeviceMemory(t, mounttest.HostVMM.Mount(t)), int64(reserve), "without the flag")

	m := mounttest.HostVMM.Mount(t, "--size", "512M", "--reserve", "512M")
	assert.GreaterOrEqual(t, hostDeviceMemory(t, m), int64(reserve))
	assert.EqualValues(t, reserve, m.Space().Available, "reserved memory is free for files")
	put(t, m.Path("f"), []byte("small"))
	truncate(t, m.Path("f"), reserve/2)
}

func TestNoCache(t *testing.T) {
	m := mounttest.HostVMM.Mount(t, "--no-cache")
	put(t, m.Path("f"), []byte("small"))
	assert.Equal(t, []int{2 * MiB}, chunks(t, m.Path("f")))
	requireFile(t, m.Path("f"), []byte("small"))
}

func TestLogFlags(t *testing.T) {
	m := mounttest.HostVMM.Mount(t, "--log-format", "json", "--log-level", "debug")
	m.Unmount()
	require.NotEmpty(t, m.Log())
	for line := range strings.Lines(m.Log()) {
		assert.True(t, json.Valid([]byte(line)), line)
	}

	quiet := mounttest.HostVMM.Mount(t, "--log-level", "error")
	quiet.Unmount()
	assert.Empty(t, quiet.Log())
}
