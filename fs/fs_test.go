package fs

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"bazil.org/fuse"
	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/device/devicetest"
	"gpufs/device/host"
	"gpufs/internal/memory"
	"gpufs/internal/tree"
	"gpufs/internal/volume"
)

// rig is a mount in this process, on the hostile device, whose requests a test can watch.
// Tests use bare system calls on it, since Go's poller must not wait for its own process.
type rig struct {
	*Server
	t    *testing.T
	dir  string
	dev  *devicetest.Hostile
	loop *Loop

	notifications atomic.Int32

	mu     sync.Mutex
	counts map[string]int
	before func(fuse.Request)

	beforeNotification map[int32]func()
}

func newRig(t *testing.T, adjust func(*Identity)) *rig {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	r := &rig{t: t, dir: dir, dev: devicetest.NewHostile(host.New(256 << 20)), counts: map[string]int{}, beforeNotification: map[int32]func(){}}
	connection, err := Mount(dir, false)
	require.NoError(t, err)
	adjust(&connection.Identity)
	kernel, err := connection.Open(Succession{Notify: func(message []byte) {
		r.aboutToNotify()
		connection.Notify(message)
	}})
	require.NoError(t, err)

	names, log := tree.New(100), logrus.New()
	log.Level = logrus.FatalLevel
	_, err = names.Apply(tree.Restore{Inode: tree.Inode{Attr: tree.Attr{ID: tree.Root, Mode: unix.S_IFDIR | 0o777}}})
	require.NoError(t, err)
	ledger := memory.New(r.dev, memory.Limits{Size: 256 << 20, Descriptors: 100}, memory.NoKeeper{}, log)
	v, err := volume.Open(volume.Config{Tree: names, Ledger: ledger, Estate: ledger.Inherit(nil), Kernel: kernel, Log: log})
	require.NoError(t, err)
	r.Server = NewServer(kernel, v)
	r.loop, err = startLoop(kernel, r.watch)
	require.NoError(t, err)

	deadline := time.AfterFunc(time.Minute, func() { _ = unix.Unmount(dir, unix.MNT_FORCE) })
	t.Cleanup(func() {
		deadline.Stop()
		require.NoError(t, Unmount(dir, false))
		require.NoError(t, r.loop.Err())
		r.loop.Stop()
		require.NoError(t, kernel.Close())
		require.NoError(t, connection.File.Close())
		require.NoError(t, v.Store.Close())
		r.dev.RequireClean(t)
	})
	return r
}

func thisKernel(*Identity) {}

func (r *rig) watch(request fuse.Request) {
	r.mu.Lock()
	r.counts[operationOf(request)]++
	before := r.before
	r.mu.Unlock()
	if before != nil {
		before(request)
	}
	r.handle(request)
}

func (r *rig) count(operation string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts[operation]
}

func (r *rig) open(name string, flags int) int {
	fd, err := unix.Open(filepath.Join(r.dir, name), flags|unix.O_CREAT|unix.O_CLOEXEC, 0o644)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = unix.Close(fd) })
	return fd
}

func (r *rig) write(fd int, data string, offset int64) {
	_, err := unix.Pwrite(fd, []byte(data), offset)
	require.NoError(r.t, err)
}

func (r *rig) read(fd, size int, offset int64) string {
	data := make([]byte, size)
	n, err := unix.Pread(fd, data, offset)
	require.NoError(r.t, err)
	return string(data[:n])
}

func (r *rig) mmap(name string, size int) []byte {
	mapped, err := unix.Mmap(r.open(name, unix.O_RDWR), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { require.NoError(r.t, unix.Munmap(mapped)) })
	return mapped
}

// transfer has the kernel touch a mapping, because a fault in Go code would stall the collector, and so the server.
func (r *rig) transfer(to, from []byte) {
	pipe := make([]int, 2)
	assert.NoError(r.t, unix.Pipe2(pipe, unix.O_CLOEXEC))
	defer unix.Close(pipe[0])
	defer unix.Close(pipe[1])
	_, err := unix.Write(pipe[1], from)
	assert.NoError(r.t, err)
	_, err = unix.Read(pipe[0], to)
	assert.NoError(r.t, err)
}

// atNotification runs something once, ahead of a later notification: 1 is the next.
func (r *rig) atNotification(number int32, do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.beforeNotification[r.notifications.Load()+number] = do
}

func (r *rig) aboutToNotify() {
	r.mu.Lock()
	before := r.beforeNotification[r.notifications.Add(1)]
	r.mu.Unlock()
	if before != nil {
		before()
	}
}

func eachKernel(t *testing.T, test func(*testing.T, *rig)) {
	t.Run("this kernel", func(t *testing.T) { test(t, newRig(t, thisKernel)) })
	t.Run("the policy for kernels before 6.6", func(t *testing.T) {
		test(t, newRig(t, func(id *Identity) { id.MapsDirect = false }))
	})
}

func TestAdoptReachesBazilsFields(t *testing.T) {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer reader.Close()
	conn := adopt(writer)
	require.Equal(t, protocol, conn.Protocol())

	require.NoError(t, conn.InvalidateNode(7, 0, 0))
	message := make([]byte, 64)
	_, err = reader.Read(message)
	require.NoError(t, err)
	require.EqualValues(t, 7, wire.Uint64(message[headerSize:]))
	require.NoError(t, conn.Close())
}

func TestSmallWritesNeedNoXattrRoundTrips(t *testing.T) {
	eachKernel(t, func(t *testing.T, r *rig) {
		for _, flags := range []int{unix.O_WRONLY, unix.O_RDWR} {
			fd := r.open("f", flags)
			for i := range int64(100) {
				r.write(fd, "12345678", 8*i)
			}
		}
		require.Equal(t, 200, r.count("WriteRequest"))
		require.LessOrEqual(t, r.count("GetxattrRequest"), 2)
	})
}

func TestDirectAndCachedHandlesAgree(t *testing.T) {
	eachKernel(t, func(t *testing.T, r *rig) {
		direct := r.open("f", unix.O_RDWR|unix.O_DIRECT)
		r.write(direct, string(bytes.Repeat([]byte("a"), 8192)), 0)
		cached := r.open("f", unix.O_RDONLY)
		mapped := r.mmap("f", 8192)

		require.Equal(t, "aaa", r.read(cached, 3, 0))
		r.transfer(mapped[:1], []byte("m"))
		r.write(direct, "d", 1)
		require.Equal(t, "mda", r.read(cached, 3, 0))
		r.transfer(mapped[2:3], []byte("m"))
		require.Equal(t, "mdm", r.read(direct, 3, 0))
		r.write(direct, "D", 1)
		seen := make([]byte, 3)
		r.transfer(seen, mapped[:3])
		require.Equal(t, "mDm", string(seen))
	})
}

// forgetHandles does what a restart would to the daemon's knowledge of the kernel.
func (r *rig) forgetHandles() {
	r.opens.mu.Lock()
	defer r.opens.mu.Unlock()
	clear(r.opens.byID)
}

// inheritingRig takes every file to be older than the daemon.
func inheritingRig(t *testing.T) *rig {
	r := newRig(t, thisKernel)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Inherited = math.MaxInt32
	return r
}

func TestAMappingThatRacesADirectWriteLosesNeither(t *testing.T) {
	t.Run("under one daemon", func(t *testing.T) { raceAMapping(t, newRig(t, thisKernel), func() {}) })
	t.Run("across a restart", func(t *testing.T) {
		r := inheritingRig(t)
		raceAMapping(t, r, r.forgetHandles)
	})
}

func raceAMapping(t *testing.T, r *rig, beforeTheWrite func()) {
	if !r.MapsDirect {
		t.Skip("this kernel's policy drops the pages before the write too")
	}
	const page = 4096
	fd := r.open("f", unix.O_RDWR)
	r.write(fd, strings.Repeat(".", 3*page), 0)
	mapped := r.mmap("f", 3*page)
	require.NoError(t, unix.Madvise(mapped, unix.MADV_RANDOM))

	// The first page is fetched before the write lands, and the second after.
	r.mu.Lock()
	r.before = func(request fuse.Request) {
		if write, ok := request.(*fuse.WriteRequest); ok && write.Flags&fuse.WriteCache == 0 {
			r.transfer(mapped[page-4:page-3], []byte("m"))
			beforeTheWrite()
		}
	}
	r.mu.Unlock()
	r.atNotification(1, func() { r.transfer(mapped[page+1:page+2], []byte("M")) })
	r.write(fd, "wwwww", page-2)
	assert.Equal(t, "m.wwwMw.", r.read(fd, 8, page-4))
}

func TestWritersKeepTheCacheRightOnlyWhileItHasReaders(t *testing.T) {
	eachKernel(t, func(t *testing.T, r *rig) {
		writer := r.open("f", unix.O_WRONLY)
		writeIsQuiet := func(data string) bool {
			before := r.notifications.Load()
			r.write(writer, data, 0)
			return r.notifications.Load() == before
		}
		for range 2 {
			require.True(t, writeIsQuiet("old"))
			reader, err := unix.Open(filepath.Join(r.dir, "f"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
			require.NoError(t, err)
			assert.Equal(t, "old", r.read(reader, 3, 0))
			assert.False(t, writeIsQuiet("new"))
			assert.Equal(t, "new", r.read(reader, 3, 0))
			require.NoError(t, unix.Close(reader))
			// The kernel does not wait for the release.
			require.Eventually(t, func() bool { return writeIsQuiet("new") }, 30*time.Second, time.Millisecond)
			r.open("f", unix.O_WRONLY) // waits until the release is over
		}
	})
}

func TestWritersOfAnOlderFileSweepItsCacheOnce(t *testing.T) {
	r := inheritingRig(t)
	if !r.MapsDirect {
		t.Skip("on this kernel an unknown handle can add pages by writing")
	}
	writer := r.open("f", unix.O_WRONLY)
	r.write(writer, "first", 0)
	swept := r.notifications.Load()
	assert.Positive(t, swept)
	r.write(writer, "second", 0)
	assert.Equal(t, swept, r.notifications.Load())
}

func TestALostWriteFailsEverythingAfterIt(t *testing.T) {
	r := newRig(t, thisKernel)
	fd := r.open("f", unix.O_WRONLY)
	r.write(fd, "first", 0)
	r.dev.FailAll(devicetest.ErrInjected)
	r.write(fd, "acknowledged", 0)
	require.ErrorIs(t, unix.Fsync(fd), unix.EIO)
	r.dev.FailAll(nil)

	_, err := unix.Pwrite(fd, []byte("x"), 0)
	require.ErrorIs(t, err, unix.EIO)
	duplicate, err := unix.Dup(fd)
	require.NoError(t, err)
	require.ErrorIs(t, unix.Close(duplicate), unix.EIO)

	require.NoError(t, unix.Ftruncate(fd, 0))
	r.write(fd, "again", 0)
	require.NoError(t, unix.Fsync(fd))
}

func TestBlockedRequestsDoNotHoldUpOthers(t *testing.T) {
	const blocked = 20 // more than the readers that a backlog calls for
	r := newRig(t, thisKernel)
	fd := r.open("f", unix.O_RDWR)
	var arrived, finished sync.WaitGroup
	arrived.Add(blocked)
	release := make(chan struct{})
	r.mu.Lock()
	r.before = func(request fuse.Request) {
		if _, ok := request.(*fuse.StatfsRequest); ok {
			arrived.Done()
			<-release
		}
	}
	r.mu.Unlock()
	for range blocked {
		finished.Go(func() { _ = unix.Fstatfs(fd, &unix.Statfs_t{}) })
	}
	arrived.Wait()
	defer finished.Wait()
	defer close(release)

	r.write(fd, "served", 0)
	require.Equal(t, "served", r.read(fd, 10, 0))
}

func TestOpenHandlesFollowAResizingAttribute(t *testing.T) {
	eachKernel(t, func(t *testing.T, r *rig) {
		for name, flags := range map[string]int{"write-only": unix.O_WRONLY, "read-write": unix.O_RDWR} {
			fd := r.open(name, flags|unix.O_APPEND)
			for _, rows := range []int64{64, 1} {
				require.NoError(t, unix.Fsetxattr(fd, "user.gpufs.matrix", fmt.Appendf(nil, "%dx256", rows), 0))
				r.write(fd, "one", 0)
				r.write(fd, "two", 0)
				assert.Equal(t, "onetwo", r.read(r.open(name, unix.O_RDONLY), 10, rows*256), "%s, %d rows", name, rows)
			}
		}

		fd := r.open("mapped", unix.O_RDWR)
		require.NoError(t, unix.Fsetxattr(fd, "user.gpufs.matrix", []byte("16x256"), 0))
		mapped, err := unix.Mmap(fd, 0, 4096, unix.PROT_READ, unix.MAP_SHARED)
		require.NoError(t, err)
		defer func() { require.NoError(t, unix.Munmap(mapped)) }()
		_, err = unix.Write(r.open("copy", unix.O_WRONLY), mapped)
		require.NoError(t, err, "touching the mapping")
	})
}

func TestACachedReaderStopsWhereAnAttributeCutTheFile(t *testing.T) {
	const before, rows = 8 << 20, 6027
	r := newRig(t, thisKernel)
	// The request that holds the new end is answered last.
	r.mu.Lock()
	r.before = func(request fuse.Request) {
		if read, ok := request.(*fuse.ReadRequest); ok && read.Offset < rows*256 {
			time.Sleep(10 * stallAfter)
		}
	}
	r.mu.Unlock()
	for _, from := range []int64{0, rows*256 - 5000, before / 2, before/4 + 1} {
		require.NoError(t, unix.Ftruncate(r.open("f", unix.O_WRONLY), before))
		reader := r.open("f", unix.O_RDONLY)
		require.NoError(t, unix.Fsetxattr(reader, "user.gpufs.matrix", fmt.Appendf(nil, "%dx256", rows), 0))
		got := len(r.read(reader, before/2, from))
		assert.EqualValues(t, max(0, rows*256-from), got, "from %d", from)
	}
}

func TestSlowRequestsCannotKeepALoopFromStopping(t *testing.T) {
	r := newRig(t, thisKernel)
	fd := r.open("f", unix.O_RDWR)
	r.mu.Lock()
	r.before = func(fuse.Request) { time.Sleep(50 * stallAfter) }
	r.mu.Unlock()
	var callers sync.WaitGroup
	var enough atomic.Bool
	for range 8 {
		callers.Go(func() {
			for !enough.Load() {
				_ = unix.Fstatfs(fd, &unix.Statfs_t{})
			}
		})
	}
	require.Eventually(t, func() bool { return r.count("StatfsRequest") > 8 }, 10*time.Second, stallAfter)

	giveUp := time.AfterFunc(5*time.Second, func() { enough.Store(true) })
	r.loop.Stop()
	assert.True(t, giveUp.Stop(), "it stopped only when the callers did")

	enough.Store(true)
	var err error
	r.loop, err = r.Serve()
	require.NoError(t, err)
	callers.Wait()
}
