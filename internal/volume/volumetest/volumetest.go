// Package volumetest runs a volume as a daemon does, but without FUSE, and can kill and restart it.
package volumetest

import (
	"cmp"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/device/devicetest"
	"gpufs/device/host"
	"gpufs/internal/journal"
	"gpufs/internal/memory"
	"gpufs/internal/memory/memorytest"
	"gpufs/internal/tree"
	"gpufs/internal/volume"
)

// Options describe a mount. Size and HostSize are 32 MiB unless set, and descriptors are plentiful.
type Options struct {
	memory.Limits
	Spill bool
	// Device takes the place of the hostile one that each daemon would get.
	Device device.Device
}

// Spare is the memory that the hostile device has beyond Size and KeepFree, the daemon's own included.
const Spare = 256 << 20

// Mount is a volume and its surroundings. When the test ends, it must leak nothing.
type Mount struct {
	*volume.Volume // nil between daemons
	Options        Options
	Hostile        *devicetest.Hostile // this daemon's, or the next one's
	Keeper         *memorytest.Keeper
	Kernel         *Kernel
	Journal        *journal.Journal

	t    testing.TB
	kept map[string]*os.File // for the next daemon
}

// New starts a mount with an empty root.
func New(t testing.TB, options Options) *Mount {
	options.Size, options.HostSize = cmp.Or(options.Size, 32<<20), cmp.Or(options.HostSize, 32<<20)
	options.Descriptors = cmp.Or(options.Descriptors, 1<<20)
	m := &Mount{Options: options, Keeper: memorytest.NewKeeper(t), Kernel: newKernel(), t: t}
	m.replaceHostile()
	require.NoError(t, m.Start())
	t.Cleanup(m.Close)
	return m
}

func (m *Mount) replaceHostile() {
	m.Hostile = devicetest.NewHostile(host.New(m.Options.Size + m.Options.KeepFree + Spare))
}

// Start starts a daemon on what the last one left. Even after an error, Kill must come before the next.
func (m *Mount) Start() (err error) {
	names := m.openTree()
	log := logrus.New()
	log.SetOutput(io.Discard)
	ledger := memory.New(cmp.Or[device.Device](m.Options.Device, m.Hostile), m.Options.Limits, m.Keeper, log)
	opened, err := volume.Open(volume.Config{
		Tree: names, Ledger: ledger, Estate: ledger.Inherit(m.kept), Kernel: m.Kernel, Spill: m.Options.Spill, Log: log,
	})
	if err != nil {
		return err
	}
	m.Volume = opened
	return ledger.FillReserve()
}

func (m *Mount) openTree() *tree.Tree {
	names := tree.New(1 << 20)
	var err error
	m.Journal, _, err = journal.Resume(names, m.Keeper, m.kept)
	require.NoError(m.t, err)
	if m.Journal == nil {
		_, err = names.Apply(tree.Restore{Inode: tree.Inode{Attr: tree.Attr{ID: tree.Root, Mode: unix.S_IFDIR | 0o755}}})
		require.NoError(m.t, err)
		m.Journal, err = journal.Start(names, m.Keeper)
		require.NoError(m.t, err)
	}
	_, err = names.Apply(tree.Begin{Generation: names.Generation() + 1})
	require.NoError(m.t, err)
	return names
}

// Kill ends the daemon as a signal would: queued copies never land, and the keeper is told nothing.
func (m *Mount) Kill() {
	m.Hostile.FailAll(device.ErrPoisoned)
	m.Keeper, m.kept = m.Keeper.Succeed()
	_ = m.stop() // every call fails
	m.replaceHostile()
}

// Wipe plays a reset of the GPU.
func (m *Mount) Wipe() {
	for _, key := range m.Keeper.Keys() {
		if strings.HasPrefix(key, "chunk") || strings.HasPrefix(key, "overhead") {
			fd := int(m.Keeper.File(key).Fd())
			require.NoError(m.t, unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, memory.MaxChunk))
		}
	}
}

// Close unmounts, and requires that all memory has come back.
func (m *Mount) Close() {
	if m.Volume == nil {
		return
	}
	ledger := m.Store.Ledger()
	require.NoError(m.t, m.stop())
	require.Len(m.t, m.Keeper.Keys(), 1, "the keeper should have only the records")
	stats, err := ledger.Stats()
	require.NoError(m.t, err)
	require.Equal(m.t, memory.Stats{Free: stats.Free, Unpinned: stats.Unpinned, DriverTime: stats.DriverTime}, stats)
}

func (m *Mount) stop() (err error) {
	if m.Volume != nil {
		err = m.Store.Close()
		m.Volume = nil
	}
	_ = m.Journal.Close() // a test may have done that, to make records fail
	m.Hostile.RequireClean(m.t)
	return err
}

// Stats returns the books.
func (m *Mount) Stats() memory.Stats {
	stats, err := m.Store.Ledger().Stats()
	require.NoError(m.t, err)
	return stats
}
