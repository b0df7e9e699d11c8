// Package containers tries what docs/containers.md says, from separate user, mount, pid and network namespaces.
package containers

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/internal/rundir"
	"gpufs/tests/mounttest"
)

var namespaces = []string{"--map-root-user", "--mount", "--net", "--pid", "--kill-child", "--mount-proc"}

func needNamespaces(t *testing.T) {
	if output, err := exec.Command("unshare", append(namespaces, "true")...).CombinedOutput(); err != nil {
		t.Skipf("this machine allows no containers: %v: %s", err, output)
	}
}

// sockets is the directory that a container needs besides the files.
var sockets = rundir.Dir(os.Getuid())

// image says what a container is given.
type image struct {
	binds []string // SOURCE:TARGET
	env   []string
	user  *mounttest.User // who is root in the container; nil for the user running the tests
}

type container struct {
	t       *testing.T
	input   io.WriteCloser
	answers *bufio.Scanner
}

// start runs a guest until the test ends.
func (i image) start(t *testing.T) *container {
	self, err := os.Executable()
	require.NoError(t, err)
	public := mounttest.TempDir(t) // for other users to reach
	mounttest.Output(t, mounttest.Command(t, "install", "-t", public, self, "testdata/container.sh"))

	cmd := mounttest.Command(t, "unshare", slices.Concat(
		namespaces, []string{"./container.sh", mounttest.TempDir(t), filepath.Base(self) + ":" + guestPath},
		i.binds, []string{"--", guestPath},
	)...)
	cmd.Dir, cmd.Stderr, cmd.Env = public, t.Output(), append(os.Environ(), i.env...)
	if i.user != nil {
		i.user.Runs(t, cmd)
	}
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		assert.NoError(t, input.Close())
		assert.NoError(t, cmd.Wait())
	})
	return &container{t, input, bufio.NewScanner(output)}
}

func (c *container) ask(request string) string {
	c.t.Helper()
	_, err := fmt.Fprintln(c.input, request)
	require.NoError(c.t, err)
	require.True(c.t, c.answers.Scan(), "no answer to %q", request)
	return c.answers.Text()
}

func (c *container) expect(request, answer string) {
	c.t.Helper()
	require.Equal(c.t, answer, c.ask(request), request)
}

// share makes a subdirectory with one file, and returns the bind that shows it as /data.
func share(t *testing.T, m *mounttest.Mount) string {
	require.NoError(t, os.Mkdir(m.Path("shared"), 0o755))
	require.NoError(t, os.WriteFile(m.Path("shared/file"), []byte("outside"), 0o644))
	return m.Path("shared") + ":/data"
}

func TestAcrossRestarts(t *testing.T) {
	needNamespaces(t)
	mounttest.EachOf(t, mounttest.VMMKinds, func(t *testing.T, kind mounttest.Kind) {
		m := kind.Mount(t)
		c := image{binds: []string{share(t, m), sockets + ":" + sockets}}.start(t)
		c.expect("attach /data/file", "ok")
		c.expect("peek", "outside")

		mounttest.Output(t, m.Gpufs("restart", m.Dir))
		c.expect("poke inside!", "ok")
		seen, err := os.ReadFile(m.Path("shared/file"))
		require.NoError(t, err)
		assert.Equal(t, "inside!", string(seen))

		m.Daemon().End(t, unix.SIGKILL)
		c.expect("sh echo grown >>/data/file", "ok")
		c.expect("peek", "inside!grown")
		assert.ErrorIs(t, os.Truncate(m.Path("shared/file"), 0), unix.EBUSY, "it is still attached")

		c.expect("sh echo new >/data/new", "ok")
		c.expect("attach /data/new", "ok")
		c.expect("peek", "new")
	})
}

func TestFilesNeedNoSocket(t *testing.T) {
	needNamespaces(t)
	c := image{binds: []string{share(t, mounttest.HostVMM.Mount(t))}}.start(t)
	c.expect("sh cat /data/file", "outside")
	assert.Contains(t, c.ask("attach /data/file"), "GPUFS_SOCKET")
}

func TestOneSocketAtAnotherPath(t *testing.T) {
	needNamespaces(t)
	m := mounttest.HostVMM.Mount(t)
	socket := mounttest.Output(t, mounttest.Command(t, "getfattr", "--only-values", "-n", "user.gpufs.socket", m.Dir))
	c := image{
		binds: []string{share(t, m), socket + ":/gpufs.sock", mounttest.Binary(t) + ":/gpufs"},
		env:   []string{"GPUFS_SOCKET=/gpufs.sock"},
	}.start(t)
	c.expect("sh /gpufs cp /data/file /copy && cat /copy", "outside")
	mounttest.Output(t, m.Gpufs("restart", m.Dir))
	c.expect("attach /data/file", "ok")
	c.expect("peek", "outside")
}

func TestRootInsideIsOnlyItsUserOutside(t *testing.T) {
	needNamespaces(t)
	mounttest.NeedRoot(t)
	m := mounttest.HostVMM.Mount(t, "--allow-other")
	user := mounttest.Stranger
	c := image{binds: []string{share(t, m), sockets + ":/sockets"}, env: []string{"GPUFS_SOCKET=/sockets"}, user: &user}.start(t)
	c.expect("sh id -u", "0")
	assert.Contains(t, strings.ToLower(c.ask("attach /data/file")), "permission")

	require.NoError(t, os.Chown(m.Path("shared/file"), user.UID, user.GID))
	c.expect("attach /data/file", "ok")
	c.expect("peek", "outside")
}

func TestForcedUnmountEndsTheFilesInsideToo(t *testing.T) {
	needNamespaces(t)
	m := mounttest.HostVMM.Mount(t)
	c := image{binds: []string{share(t, m)}}.start(t)
	c.expect("sh cat /data/file", "outside")
	m.Unmount("--force")
	assert.Contains(t, c.ask("sh LC_ALL=C cat /data/file"), "not connected")
}
