package control_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/client"
	"gpufs/device"
	"gpufs/internal/fdpass"
	"gpufs/internal/protocol"
	"gpufs/tests/mounttest"
)

func TestAttach(t *testing.T) {
	play(t, mounttest.VMMKinds, map[string]scenario{
		"the pointer shows the file, then zeros":     showsTheFile,
		"an offset can be aligned":                   alignsAnOffset,
		"growth keeps the pointer":                   followsGrowth,
		"chunks come in batches":                     mapsManyChunks,
		"the file cannot shrink or move":             pinsTheFile,
		"a removed file lasts until the last detach": outlivesItsName,
		"each side sees the other's writes":          sharesWrites,
		"a private copy is nobody else's":            copiesPrivately,
		"killed clients give everything back":        survivesKilledClients,
		"from other namespaces":                      crossesNamespaces,
		"the socket is found":                        findsTheSocket,
		"what cannot be attached says why":           explainsRefusals,
	})
}

func showsTheFile(t *testing.T, _ *mounttest.Mount, dir string) {
	put(t, dir+"/neighbour", noise(999))
	for _, size := range []int{1, 5000, 2 * mib, 5*mib + 1} {
		data := noise(size)
		buffer := attach(t, put(t, fmt.Sprint(dir, "/", size), data), client.Read)
		require.EqualValues(t, size, buffer.Size())
		whole := device.RoundUp(buffer.Size(), device.Granularity)
		requireBytes(t, append(data, make([]byte, int(whole)-size)...), download(t, buffer.Device(), buffer.Ptr(), whole))
	}
}

func alignsAnOffset(t *testing.T, _ *mounttest.Mount, dir string) {
	data := noise(4 * mib)
	path := put(t, dir+"/f", data)
	for _, mode := range []client.Mode{client.Read, client.Private} {
		for _, offset := range []int64{1, 1032, 256} {
			buffer, err := client.AttachAligned(path, mode, offset)
			require.NoError(t, err)
			assert.Zero(t, buffer.Ptr().Add(offset)%256)
			requireBytes(t, data, peek(t, buffer))
			require.NoError(t, buffer.Close())
		}
	}
	requireFile(t, path, data)
}

func followsGrowth(t *testing.T, _ *mounttest.Mount, dir string) {
	path := put(t, dir+"/f", nil)
	buffer := attach(t, path, client.Read)
	at, file := buffer.Ptr(), open(t, path, os.O_WRONLY|os.O_APPEND)
	var want []byte
	for _, size := range []int{10, 3 * mib, 7 * mib} {
		_, err := file.Write(noise(size))
		require.NoError(t, err)
		want = append(want, noise(size)...)
		require.NoError(t, buffer.Refresh())
		require.Equal(t, at, buffer.Ptr())
		requireBytes(t, want, peek(t, buffer))
	}
}

func mapsManyChunks(t *testing.T, _ *mounttest.Mount, dir string) {
	const size = (fdpass.MaxFiles + 2) * device.Granularity
	path := put(t, dir+"/f", nil)
	first := attach(t, path, client.Write)
	for step := int64(device.Granularity); step <= size; step += device.Granularity {
		require.NoError(t, os.Truncate(path, step))
	}
	chunks := make([]byte, 64<<10)
	length, err := unix.Getxattr(path, "user.gpufs.chunks", chunks)
	require.NoError(t, err)
	require.Greater(t, len(bytes.Fields(chunks[:length])), fdpass.MaxFiles)
	require.NoError(t, first.Refresh())
	upload(t, first.Device(), first.Ptr().Add(size-4), []byte("last"))
	second := attach(t, path, client.Read)
	assert.Equal(t, "last", string(download(t, second.Device(), second.Ptr().Add(size-4), 4)))
}

func pinsTheFile(t *testing.T, _ *mounttest.Mount, dir string) {
	path := put(t, dir+"/f", noise(3*mib))
	buffer := attach(t, path, client.Read)
	assert.ErrorIs(t, os.Truncate(path, 1), unix.EBUSY)
	assert.ErrorIs(t, os.WriteFile(path, nil, 0), unix.EBUSY)
	assert.ErrorIs(t, set(path, "backend", "um"), unix.EBUSY)
	assert.ErrorIs(t, set(path, "prefetch", "cpu"), unix.EBUSY)
	requireBytes(t, noise(3*mib), peek(t, buffer))

	require.NoError(t, buffer.Close())
	assert.NoError(t, os.Truncate(path, 1), "Close returns once the file is free")
	assert.ErrorIs(t, buffer.Refresh(), os.ErrClosed)
}

func outlivesItsName(t *testing.T, m *mounttest.Mount, dir string) {
	data := noise(4 * mib)
	removed, replaced := attach(t, put(t, dir+"/a", data), client.Read), attach(t, put(t, dir+"/b", data), client.Read)
	require.NoError(t, os.Remove(dir+"/a"))
	require.NoError(t, os.Rename(put(t, dir+"/new", make([]byte, 4*mib)), dir+"/b"))
	m.AwaitUsed(t, 12*mib)
	for _, buffer := range []*client.Buffer{removed, replaced} {
		require.NoError(t, buffer.Refresh())
		requireBytes(t, data, peek(t, buffer))
		require.NoError(t, buffer.Close())
	}
	m.AwaitUsed(t, 4*mib)
}

func sharesWrites(t *testing.T, _ *mounttest.Mount, dir string) {
	path := put(t, dir+"/f", []byte("one"))
	reader := open(t, path, os.O_RDONLY)
	mapped, err := unix.Mmap(int(reader.Fd()), 0, 3, unix.PROT_READ, unix.MAP_SHARED)
	require.NoError(t, err)
	defer func() { assert.NoError(t, unix.Munmap(mapped)) }()
	requireSeen := func(want string) {
		t.Helper()
		got := make([]byte, 3)
		_, err := reader.ReadAt(got, 0)
		require.NoError(t, err)
		require.Equal(t, want, string(got))
		require.Equal(t, want, string(bytes.Clone(mapped)))
	}
	requireSeen("one")

	buffer := attach(t, path, client.Write)
	poke(t, buffer, []byte("two"))
	require.NoError(t, buffer.Sync())
	requireSeen("two")

	poke(t, buffer, []byte("six"))
	requireFile(t, path, []byte("six")) // a new open needs no sync

	writer := open(t, path, os.O_WRONLY)
	_, err = writer.WriteString("ten")
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	require.Equal(t, "ten", string(peek(t, buffer)))
	requireSeen("ten")

	poke(t, buffer, []byte("end"))
	require.NoError(t, buffer.Close())
	requireSeen("end")
}

func copiesPrivately(t *testing.T, m *mounttest.Mount, dir string) {
	data := noise(4 * mib)
	path := put(t, dir+"/f", data)
	buffer := attach(t, path, client.Private)
	poke(t, buffer, []byte("mine"))
	require.NoError(t, buffer.Sync())
	requireFile(t, path, data)

	require.NoError(t, os.Truncate(path, 0))
	requireBytes(t, slices.Concat([]byte("mine"), data[4:]), peek(t, buffer))
	m.AwaitUsed(t, 4*mib)
}

func survivesKilledClients(t *testing.T, m *mounttest.Mount, dir string) {
	clients := 50
	if m.Kind.GPU {
		clients = 2 // each starts a context
	}
	path := put(t, dir+"/f", noise(4*mib))
	pipes := func(t require.TestingT, process mounttest.Process) (count int) {
		fds := fmt.Sprintf("/proc/%d/fd/", process)
		for _, fd := range list(t, fds) {
			if info, err := os.Stat(fds + fd); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
				count++
			}
		}
		return count
	}
	daemon, supervisor := m.Daemon(), m.Supervisor()
	before := pipes(t, daemon) + pipes(t, supervisor)
	var kills []func()
	for range clients {
		_, kill := startHolder(t, path)
		kills = append(kills, kill)
	}
	require.Len(t, m.Status(t).Attachments, clients)
	m.AwaitUsed(t, 4*mib)

	for _, kill := range kills {
		kill()
	}
	require.NoError(t, os.Remove(path))
	m.AwaitUsed(t, 0)
	eventually(t, func(t *assert.CollectT) { assert.LessOrEqual(t, pipes(t, daemon)+pipes(t, supervisor), before) })
}

func crossesNamespaces(t *testing.T, _ *mounttest.Mount, dir string) {
	// The CUDA driver needs a /proc that matches the pid namespace.
	unshare := []string{"unshare", "--map-user=1234", "--map-group=1234", "--pid", "--kill-child", "--mount-proc"}
	probe := mounttest.Command(t, unshare[0], append(unshare[1:], "true")...)
	if err := probe.Run(); err != nil {
		t.Skip("this system has no user namespaces:", err)
	}
	holder := holderCommand(t, put(t, dir+"/f", noise(77)))
	holder.Path, holder.Args = probe.Path, slices.Concat(unshare, holder.Args)
	assert.Equal(t, "attached 77\n", mounttest.Output(t, holder))
}

func findsTheSocket(t *testing.T, m *mounttest.Mount, dir string) {
	path, outside, socket := put(t, dir+"/f", noise(9)), mounttest.TempDir(t), socketOf(t, m)
	require.NoError(t, os.Symlink(path, outside+"/link"))
	assert.NoError(t, tryAttach(outside+"/link", client.Write))

	if unix.Mount(path, put(t, outside+"/bound", nil), "", unix.MS_BIND, "") == nil {
		assert.NoError(t, tryAttach(outside+"/bound", client.Write))
		require.NoError(t, unix.Unmount(outside+"/bound", unix.MNT_DETACH))
	}

	moved := filepath.Join(outside, filepath.Base(socket))
	for _, override := range []string{moved, outside} {
		t.Setenv("GPUFS_SOCKET", override)
		assert.ErrorIs(t, tryAttach(path, client.Read), protocol.ErrUnreachable)
		require.NoError(t, os.Symlink(socket, moved))
		assert.NoError(t, tryAttach(path, client.Read))
		require.NoError(t, os.Remove(moved))
	}
}

func explainsRefusals(t *testing.T, m *mounttest.Mount, dir string) {
	assert.ErrorIs(t, tryAttach(dir, client.Read), unix.EISDIR)
	assert.ErrorIs(t, tryAttach(dir+"/missing", client.Read), os.ErrNotExist)
	assert.ErrorIs(t, tryAttach(m.LogFile, client.Read), unix.ENODEV)
	path := put(t, dir+"/f", noise(9))
	assert.ErrorContains(t, tryAttach(path, "rw"), "read, write or private")

	if m.Kind.GPU {
		holder := holderCommand(t, path)
		holder.Env = append(holder.Env, "CUDA_VISIBLE_DEVICES=")
		assert.Contains(t, mounttest.Output(t, holder), "it is on GPU-")
	}
}

func TestManagedFilesAttachOnlyAsCopies(t *testing.T) {
	play(t, mounttest.UMKinds, map[string]scenario{
		"until converted": func(t *testing.T, _ *mounttest.Mount, dir string) {
			data := noise(3 * mib)
			path := put(t, dir+"/f", data)
			err := tryAttach(path, client.Read)
			assert.ErrorIs(t, err, unix.EOPNOTSUPP)
			assert.ErrorContains(t, err, "user.gpufs.backend -v vmm")
			requireBytes(t, data, peek(t, attach(t, path, client.Private)))

			require.NoError(t, set(path, "backend", "vmm"))
			requireBytes(t, data, peek(t, attach(t, path, client.Read)))
		},
	})
}

func TestUnmountRefusesWhileAttached(t *testing.T) {
	m := mounttest.HostVMM.Mount(t)
	socket := socketOf(t, m)
	pid, kill := startHolder(t, put(t, m.Path("f"), []byte("kept")))
	assert.Contains(t, mounttest.Refusal(t, m.Gpufs("unmount", m.Dir)), fmt.Sprintf("(pid %d)", pid))
	requireFile(t, m.Path("f"), []byte("kept"))
	kill()

	buffer := attach(t, m.Path("f"), client.Read)
	before, err := os.Stat(socket)
	require.NoError(t, err)
	m.Unmount("--force")
	assert.Equal(t, "kept", string(buffer.Bytes()))
	// A mount that another test has made since may have the same socket.
	after, err := os.Stat(socket)
	assert.True(t, err != nil || after.ModTime().After(before.ModTime()), "the socket was left behind")
}
