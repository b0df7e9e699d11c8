package control_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/client"
	"gpufs/internal/protocol"
	"gpufs/tests/mounttest"
)

func cp(t *testing.T, m *mounttest.Mount, args ...string) {
	t.Helper()
	assert.Equal(t, mounttest.Result{}, mounttest.Run(t, m.Gpufs(append([]string{"cp"}, args...)...)))
}

func refusedCp(t *testing.T, m *mounttest.Mount, args ...string) string {
	t.Helper()
	return mounttest.Refusal(t, m.Gpufs(append([]string{"cp"}, args...)...))
}

func modeOf(t *testing.T, path string) os.FileMode {
	info, err := os.Lstat(path)
	require.NoError(t, err)
	return info.Mode()
}

func TestCopyMovesBytes(t *testing.T) {
	withManyThreads(t)
	play(t, mounttest.Kinds, map[string]scenario{"in, within and out": func(t *testing.T, m *mounttest.Mount, dir string) {
		sizes, source := []int{0, 1, mib, mib + 1, 37*mib + 5}, t.TempDir()
		for _, size := range sizes {
			put(t, fmt.Sprint(source, "/", size), noise(size))
		}
		tmpfs, err := os.MkdirTemp("/dev/shm", "gpufs-test-")
		require.NoError(t, err)
		defer os.RemoveAll(tmpfs)
		disk := t.TempDir()

		cp(t, m, "-r", source, dir+"/in")
		cp(t, m, "-r", dir+"/in", dir+"/within")
		cp(t, m, "-r", dir+"/within/.", tmpfs)
		require.NoError(t, set(dir+"/within", "prefetch", "cpu"))
		cp(t, m, "-r", dir+"/within/.", disk)
		for _, size := range sizes {
			for _, copies := range []string{dir + "/in", tmpfs, disk} {
				requireFile(t, fmt.Sprint(copies, "/", size), noise(size))
			}
		}
	}})
}

func TestAnAppendFollowsACopyRequest(t *testing.T) {
	play(t, []mounttest.Kind{mounttest.HostVMM}, map[string]scenario{"longer and shorter": func(t *testing.T, _ *mounttest.Mount, dir string) {
		target := open(t, put(t, dir+"/target", noise(100)), os.O_WRONLY|os.O_APPEND)
		for _, size := range []int{3 * mib, 7} {
			claims := []protocol.Claim{{Path: target.Name(), Write: true}, {Path: put(t, dir+"/source", noise(size))}}
			call := protocol.Call{Request: protocol.Request{Op: protocol.OpCopy}, Claims: claims}
			require.NoError(t, call.Do(t.Context(), nil))
			_, err := target.WriteString("end")
			require.NoError(t, err)
			requireFile(t, target.Name(), append(noise(size), "end"...))
		}
	}})
}

func TestCopyConventions(t *testing.T) {
	play(t, []mounttest.Kind{mounttest.HostVMM}, map[string]scenario{
		"names and modes":      namesAsCpDoes,
		"links":                followsLinks,
		"update and exclude":   skipsFiles,
		"mistakes":             refusesMistakes,
		"pipes":                copiesStreams,
		"an interrupt":         survivesAnInterrupt,
		"an attached target":   replacesAttached,
		"between two mounts":   crossesMounts,
		"without the socket":   copiesWithoutTheSocket,
		"progress on terminal": showsProgress,
	})
}

func namesAsCpDoes(t *testing.T, m *mounttest.Mount, dir string) {
	source := t.TempDir()
	tool, tree := put(t, source+"/tool", []byte("new")), filepath.Dir(put(t, source+"/tree/leaf", nil))
	require.NoError(t, os.Chmod(tool, 0o500))
	require.NoError(t, os.Chmod(tree, 0o500))
	defer func() { _, _ = os.Chmod(tree, 0o700), os.Chmod(dir+"/tree", 0o700) }()
	cp(t, m, "-R", tool, tree+"/", dir)
	assert.Equal(t, []string{"tool", "tree"}, list(t, dir))
	assert.Equal(t, os.FileMode(0o500), modeOf(t, dir+"/tool"))
	assert.Equal(t, os.ModeDir|0o500, modeOf(t, dir+"/tree"))

	require.NoError(t, os.Chmod(put(t, dir+"/old", []byte("older")), 0o662))
	require.NoError(t, os.Symlink("old", dir+"/link"))
	cp(t, m, tool, dir+"/link")
	requireFile(t, dir+"/old", []byte("new"))
	assert.Equal(t, os.FileMode(0o662), modeOf(t, dir+"/old"))
}

func followsLinks(t *testing.T, m *mounttest.Mount, dir string) {
	cache := t.TempDir()
	put(t, cache+"/blobs/abc", noise(2*mib))
	put(t, cache+"/snapshot/config", nil)
	for name, target := range map[string]string{"model": "../blobs/abc", "loop": ".", "dangling": "nowhere"} {
		require.NoError(t, os.Symlink(target, cache+"/snapshot/"+name))
	}
	result := mounttest.Run(t, m.Gpufs("cp", "-r", cache+"/snapshot", dir))
	assert.Equal(t, 1, result.Status)
	assert.Regexp(t, `\Agpufs: .*dangling.*link to "nowhere".*no such file.*\ngpufs: .*make a loop\n\z`, result.Stderr)
	assert.Equal(t, []string{"config", "model"}, list(t, dir+"/snapshot"))
	assert.True(t, modeOf(t, dir+"/snapshot/model").IsRegular())
	requireFile(t, dir+"/snapshot/model", noise(2*mib))
}

func skipsFiles(t *testing.T, m *mounttest.Mount, dir string) {
	source := t.TempDir()
	for _, name := range []string{"stale", "fresh", "a.bin", "sub/b.bin", "sub/c", "sub/d", ".git/config"} {
		put(t, source+"/"+name, []byte("source"))
	}
	require.NoError(t, os.Chtimes(put(t, dir+"/stale", []byte("old")), time.Time{}, time.Now().Add(-time.Hour)))
	require.NoError(t, os.Chtimes(put(t, dir+"/fresh", []byte("old")), time.Time{}, time.Now().Add(time.Hour)))
	cp(t, m, "-ru", "--exclude", "*.bin", "--exclude", ".*/", "--exclude", "sub/c", source+"/.", dir)
	assert.Equal(t, []string{"fresh", "stale", "sub"}, list(t, dir))
	assert.Equal(t, []string{"d"}, list(t, dir+"/sub"))
	requireFile(t, dir+"/stale", []byte("source"))
	requireFile(t, dir+"/fresh", []byte("old"))
}

func refusesMistakes(t *testing.T, m *mounttest.Mount, dir string) {
	file := put(t, dir+"/sub/file", []byte("kept"))
	for want, args := range map[string][]string{
		"a source and a destination": {file},
		"syntax error":               {"--exclude", "[", file, dir},
		`a\nb"`:                      {dir + "/a\nb", dir + "/c"},
		"the same file":              {file, dir + "/sub"},
		"use -r":                     {dir + "/sub", dir + "/new"},
		"into itself":                {"-r", dir, dir + "/sub"},
		"cannot replace a file":      {"-r", t.TempDir(), file},
		"several sources":            {file, file, dir + "/new"},
		"no such directory":          {file, dir + "/new/"},
		"no such file":               {"-r", dir + "/sub", dir + "/new/deeper"},
	} {
		assert.Contains(t, refusedCp(t, m, args...), want)
	}
	assert.Equal(t, []string{"sub"}, list(t, dir))
	requireFile(t, file, []byte("kept"))
}

func copiesStreams(t *testing.T, m *mounttest.Mount, dir string) {
	in := m.Gpufs("cp", "/dev/stdin", dir+"/f")
	in.Stdin = bytes.NewReader(noise(3 * mib))
	mounttest.Output(t, in)
	requireBytes(t, noise(3*mib), []byte(mounttest.Output(t, m.Gpufs("cp", dir+"/f", "/dev/stdout"))))
}

func survivesAnInterrupt(t *testing.T, m *mounttest.Mount, dir string) {
	fifo := t.TempDir() + "/fifo"
	require.NoError(t, unix.Mkfifo(fifo, 0o600))
	command := m.Gpufs("cp", fifo, put(t, dir+"/f", []byte("old")))
	require.NoError(t, command.Start())
	_, err := open(t, fifo, os.O_WRONLY).Write(noise(mib))
	require.NoError(t, err)
	require.Len(t, list(t, dir), 2)

	require.NoError(t, command.Process.Signal(os.Interrupt))
	assert.EqualError(t, command.Wait(), "exit status 130")
	assert.Equal(t, []string{"f"}, list(t, dir))
	requireFile(t, dir+"/f", []byte("old"))
}

func replacesAttached(t *testing.T, m *mounttest.Mount, dir string) {
	buffer := attach(t, put(t, dir+"/f", noise(3*mib)), client.Read)
	cp(t, m, put(t, t.TempDir()+"/f", noise(2*mib)), dir)
	requireFile(t, dir+"/f", noise(2*mib))
	requireBytes(t, noise(3*mib), buffer.Bytes())
}

func crossesMounts(t *testing.T, m *mounttest.Mount, dir string) {
	second := mounttest.HostVMM.Mount(t)
	cp(t, m, put(t, dir+"/f", noise(35*mib+1)), second.Dir)
	requireFile(t, second.Path("f"), noise(35*mib+1))
	assert.Contains(t, mounttest.Refusal(t, m.Gpufs("run", "compare", dir+"/f", second.Path("f"))), "different mounts")
}

func copiesWithoutTheSocket(t *testing.T, m *mounttest.Mount, dir string) {
	t.Setenv("GPUFS_SOCKET", t.TempDir())
	cp(t, m, put(t, t.TempDir()+"/f", noise(3*mib)), dir)
	requireFile(t, dir+"/f", noise(3*mib))
}

func showsProgress(t *testing.T, m *mounttest.Mount, dir string) {
	master := open(t, "/dev/ptmx", os.O_RDWR|unix.O_NOCTTY)
	require.NoError(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal := open(t, fmt.Sprint("/dev/pts/", number), os.O_WRONLY|unix.O_NOCTTY)

	command := m.Gpufs("cp", put(t, t.TempDir()+"/f", noise(3*mib)), dir)
	command.Stderr = terminal
	require.NoError(t, command.Run())
	require.NoError(t, terminal.Close())
	var shown bytes.Buffer
	_, _ = shown.ReadFrom(master) // a terminal ends with EIO
	assert.Contains(t, shown.String(), "100%  3MiB of 3MiB")
}

func TestCopyChecksTheRoom(t *testing.T) {
	source := t.TempDir()
	for _, name := range []string{"a", "b", "c"} {
		put(t, source+"/"+name, noise(8*mib))
	}
	t.Run("replaced files count", func(t *testing.T) {
		m := mounttest.HostVMM.Mount(t, "--size", "32M")
		cp(t, m, "-r", source+"/.", m.Dir)
		cp(t, m, "-r", source+"/.", m.Dir)
		assert.Contains(t, refusedCp(t, m, "-r", source, m.Dir), "needs 24MiB, and 8MiB is free")

		endless := m.Gpufs("cp", "/dev/zero", m.Path("a"))
		assert.Contains(t, mounttest.Refusal(t, endless), "no space left")
		assert.Equal(t, []string{"a", "b", "c"}, list(t, m.Dir))
		requireFile(t, m.Path("a"), noise(8*mib))
	})
	t.Run("so does spilling", func(t *testing.T) {
		m := mounttest.HostVMM.Mount(t, "--size", "10M", "--spill", "--host-size", "20M")
		cp(t, m, "-r", source+"/.", m.Dir)
		cp(t, m, m.Path("a"), t.TempDir())
		requireFile(t, m.Path("a"), noise(8*mib))
		assert.Contains(t, refusedCp(t, m, "-r", source, m.Dir), "nothing was copied")
	})
	t.Run("and the number of files", func(t *testing.T) {
		m := mounttest.HostVMM.Mount(t, "--max-files", "3")
		assert.Contains(t, refusedCp(t, m, "-r", source, m.Dir), "4 more files")
		assert.Empty(t, list(t, m.Dir))
	})
}
