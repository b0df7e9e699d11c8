package devicetest_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"gpufs/device"
	"gpufs/device/devicetest"
	"gpufs/device/host"
)

const (
	unit  = device.Granularity
	total = 8 * unit
	page  = device.PageSize
)

func newHostile() *devicetest.Hostile { return devicetest.NewHostile(host.New(total)) }

// newCleanHostile returns a device that must be clean once the test has tidied up.
func newCleanHostile(t *testing.T) *devicetest.Hostile {
	dev := newHostile()
	t.Cleanup(func() { dev.RequireClean(t) })
	return dev
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestWorkWaitsForItsOwnStreamsSync(t *testing.T) {
	dev := newCleanHostile(t)
	at, pinned := devicetest.Mapped(t, dev, unit), devicetest.Pinned(t, dev, page)
	stream, other := devicetest.Stream(t, dev), devicetest.Stream(t, dev)

	copy(pinned, "early")
	require.NoError(t, stream.Upload(at, pinned))
	copy(pinned, "later")
	require.NoError(t, other.Sync())
	require.NotContains(t, host.Bytes(at, page), byte(0), "nothing has replaced the garbage")
	require.NoError(t, stream.Sync())
	require.Equal(t, "later", string(host.Bytes(at, 5)))
}

func TestConcurrentSyncsEachSeeTheirOwnWork(t *testing.T) {
	dev := newCleanHostile(t)
	const writers, bytesEach = 8, 100
	at, stream := devicetest.Mapped(t, dev, unit), devicetest.Stream(t, dev)
	seen := make([]byte, writers*bytesEach)
	var group errgroup.Group
	group.SetLimit(writers)
	for i := range seen {
		group.Go(func() error {
			if err := stream.Zero(at.Add(int64(i)), 1); err != nil {
				return err
			}
			err := stream.Sync()
			seen[i] = host.Bytes(at, unit)[i]
			return err
		})
	}
	require.NoError(t, group.Wait())
	require.Equal(t, make([]byte, len(seen)), seen)
}

func TestManagedMemoryIsDirtyWhenFreshOrDiscarded(t *testing.T) {
	dev := newCleanHostile(t)
	stream, at := devicetest.Stream(t, dev), must(dev.AllocManaged(2*page))
	memory := host.Bytes(at, 2*page)
	require.NotContains(t, memory, byte(0))

	require.NoError(t, stream.Zero(at, 2*page))
	require.NoError(t, stream.Discard(at.Add(page), page))
	require.NoError(t, stream.Sync())
	require.Equal(t, make([]byte, page), memory[:page])
	require.NotContains(t, memory[page:], byte(0))

	dev.WithoutDiscard()
	require.ErrorIs(t, stream.Discard(at, page), device.ErrUnsupported)
	require.NoError(t, dev.FreeManaged(at))
}

func TestMisuseIsAFault(t *testing.T) {
	type scene struct {
		*devicetest.Hostile
		stream          device.Stream
		mapped, managed device.Ptr
		pinned          []byte
	}
	for fault, misuse := range map[string]func(scene) error{
		"Unmap .* under a queued Upload":       func(s scene) error { return s.Unmap(s.mapped, unit) },
		"Unpin .* under a queued Upload":       func(s scene) error { return s.Unpin(s.pinned) },
		"FreeManaged .* under a queued Launch": func(s scene) error { return s.FreeManaged(s.managed) },
		"Close .* under a queued Upload":       func(s scene) error { return s.stream.Close() },
		"AllocManaged .* with only": func(s scene) error {
			_, err := s.AllocManaged(total - unit)
			return err
		},
	} {
		t.Run(fault, func(t *testing.T) {
			dev := newHostile()
			s := scene{dev, must(dev.NewStream()), must(dev.Reserve(unit)), must(dev.AllocManaged(page)), make([]byte, page)}
			require.NoError(t, dev.Map(s.mapped, unit, must(dev.Create(unit)), device.ReadWrite))
			require.NoError(t, dev.Pin(s.pinned))
			require.NoError(t, s.stream.Upload(s.mapped, s.pinned))
			require.NoError(t, s.stream.Launch(&device.Kernel{}, 1, 1, uint64(s.managed)))
			require.Equal(t, devicetest.Held{
				ChunkBytes: unit, ManagedBytes: page, Mappings: 1, Reservations: 1, Pinned: 1, Streams: 1,
			}, dev.Held())
			require.Empty(t, dev.Faults())

			require.NoError(t, misuse(s))
			require.Len(t, dev.Faults(), 1)
			require.Regexp(t, fault, dev.Faults()[0])
		})
	}
}

func TestFailCallFailsOneCall(t *testing.T) {
	dev := newCleanHostile(t)
	at, stream := devicetest.Mapped(t, dev, unit), devicetest.Stream(t, dev)

	dev.FailCall(2)
	require.NoError(t, stream.Zero(at, page))
	require.False(t, dev.Failed())
	require.ErrorIs(t, stream.Sync(), devicetest.ErrInjected)
	require.True(t, dev.Failed())
	require.Equal(t, "Sync", dev.FailedCall())

	require.NoError(t, stream.Sync())
	require.NotContains(t, host.Bytes(at, page), byte(0), "the failed Sync dropped the work")
	require.Equal(t, 2, dev.Count("Sync"))
}

func TestFailingCallsTakeNothingButGiveBack(t *testing.T) {
	dev := newCleanHostile(t)
	chunk := must(dev.Create(unit))

	dev.FailAll(device.ErrPoisoned)
	_, err := dev.Create(unit)
	require.ErrorIs(t, err, device.ErrPoisoned)
	require.ErrorIs(t, dev.Release(chunk), device.ErrPoisoned)

	dev.FailAll(nil)
	require.EqualValues(t, total, must(dev.Free(0)))
}

func TestOccupyLeavesLessFree(t *testing.T) {
	dev := newCleanHostile(t)
	dev.Occupy(total - unit)
	require.EqualValues(t, unit, must(dev.Free(0)))
	_, err := dev.Create(2 * unit)
	require.ErrorIs(t, err, device.ErrNoMemory)

	dev.Occupy(0)
	require.NoError(t, dev.Release(must(dev.Create(total))))
}
