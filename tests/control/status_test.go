package control_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/client"
	"gpufs/internal/protocol"
	"gpufs/tests/mounttest"
)

func TestStatus(t *testing.T) {
	mounttest.EachOf(t, mounttest.VMMKinds, func(t *testing.T, kind mounttest.Kind) {
		m := kind.Mount(t)
		attach(t, put(t, m.Path("dir", "held"), noise(8*mib)), client.Write)
		require.NoError(t, set(put(t, m.Path("parked"), noise(4*mib)), "prefetch", "cpu"))
		put(t, m.Path("two\nlines\x1b\u202e"), noise(1000))

		s := m.Status(t)
		assert.EqualValues(t, m.Daemon(), s.PID)
		assert.EqualValues(t, m.Supervisor(), s.SupervisorPID)
		assert.EqualValues(t, 4, s.Files)
		assert.Equal(t, m.Space().Used, s.Memory.InFiles)
		assert.EqualValues(t, 24, s.Memory.Wasted)
		assert.Greater(t, s.Device.Used, s.Memory.InFiles)
		assert.EqualValues(t, 4*mib, s.Host.Parked)
		parked := protocol.File{Path: "parked", Size: 4 * mib, Backend: "vmm", Location: "cpu", Parked: 4 * mib}
		assert.Equal(t, []protocol.File{parked}, s.Parked)
		assert.Equal(t, []protocol.File{
			{Path: "dir/held", Size: 8 * mib, Backend: "vmm", Location: "gpu"},
			parked,
			{Path: "two\nlines\x1b\u202e", Size: 1000, Backend: "vmm", Location: "gpu"},
		}, s.Largest)
		require.Len(t, s.Attachments, 1)
		assert.Equal(t, "dir/held", s.Attachments[0].Path)
		assert.EqualValues(t, os.Getpid(), s.Attachments[0].PID)
		assert.EqualValues(t, 1024, s.Regions.Used)

		text := mounttest.Output(t, m.Gpufs("status", m.Path("dir", "held")))
		assert.Regexp(t, fmt.Sprintf(`8MiB +write +pid %d .* dir/held\n`, os.Getpid()), text)
		assert.Contains(t, text, `"two\nlines\x1b\u202e"`)
		assert.Contains(t, text, "1"+strings.Repeat(".", 63))
		assert.Contains(t, mounttest.Output(t, m.Gpufs("status", "--json", m.Dir)), `"two\nlines\u001b\u202e"`)
	})
}

func TestStatusExplainsLostFiles(t *testing.T) {
	m := mounttest.HostUM.Mount(t)
	put(t, m.Path("f"), noise(9))
	m.Daemon().End(t, unix.SIGKILL)
	lost := m.Status(t).Lost
	require.Len(t, lost, 1)
	assert.Equal(t, "f", lost[0].Path)
	assert.Contains(t, mounttest.Output(t, m.Gpufs("status", m.Dir)), "f: the contents are lost")
}

func TestStatusOfManyFiles(t *testing.T) {
	const files = 1100 // more than are listed, or looked at under one lock; their names fill several messages
	m := mounttest.HostVMM.Mount(t)
	name := func(i int) string { return fmt.Sprintf("%0200d", i) }
	for i := range files {
		put(t, m.Path(name(i)), make([]byte, i+1))
	}
	require.NoError(t, set(m.Dir, "prefetch", "cpu"))
	s := m.Status(t)
	assert.Equal(t, name(files-1), s.Largest[0].Path)
	assert.Equal(t, files, len(s.Parked)+s.Unlisted)
	assert.Positive(t, s.Unlisted)

	assert.Contains(t, mounttest.Refusal(t, m.Gpufs("status", t.TempDir())), "gpufs mount")
}
