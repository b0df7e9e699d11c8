package volume_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gpufs/device"
	"gpufs/device/devicetest"
	"gpufs/device/host"
	"gpufs/internal/content"
	"gpufs/internal/tree"
	"gpufs/internal/volume/volumetest"
)

// stallingDevice holds up the first call of one method: it closes stalled, and waits for resumed.
type stallingDevice struct {
	device.Device
	method           string
	called           atomic.Bool
	stalled, resumed chan struct{}
}

func (d *stallingDevice) enter(method string) {
	if method == d.method && !d.called.Swap(true) {
		close(d.stalled)
		<-d.resumed
	}
}

func (d *stallingDevice) Unmap(at device.Ptr, size int64) error {
	d.enter("Unmap")
	return d.Device.Unmap(at, size)
}

func (d *stallingDevice) Release(chunk device.Chunk) error {
	d.enter("Release")
	return d.Device.Release(chunk)
}

// stallFreeing makes the files "large" and "small", and removes a third. It returns once freeing that one
// is stuck in a method of the device, where it stays until the test ends.
func stallFreeing(t *testing.T, method string) (root node, others []node) {
	hostile := devicetest.NewHostile(host.New(volumetest.Spare))
	t.Cleanup(func() { hostile.RequireClean(t) })
	dev := &stallingDevice{Device: hostile, method: method, stalled: make(chan struct{}), resumed: make(chan struct{})}
	root = newRoot(t, volumetest.Options{Device: dev})

	var freeing sync.WaitGroup
	resume := sync.OnceFunc(func() { close(dev.resumed) })
	watchdog := time.AfterFunc(time.Minute, func() {
		t.Errorf("the test hangs while %s is held up", method)
		resume()
	})
	t.Cleanup(func() {
		watchdog.Stop()
		resume()
		freeing.Wait()
	})

	removed := root.sized("removed", 16*mib)
	others = []node{root.sized("large", 4*mib), root.sized("small", 4)}
	require.NoError(t, root.Unname(tree.Remove{Parent: tree.Root, Name: "removed"}))
	freeing.Go(func() { root.Forgotten(removed.id) })
	select {
	case <-dev.stalled:
	case <-dev.resumed:
		t.Fatalf("removing a file led to no %s", method)
	}
	return root, others
}

func TestOtherFilesDoNotWaitWhileOneIsFreed(t *testing.T) {
	for _, method := range []string{"Unmap", "Release"} {
		t.Run(method, func(t *testing.T) {
			root, others := stallFreeing(t, method)
			var names []string
			require.NoError(t, root.Tree.List(tree.Root, 0, func(entry tree.Entry) bool {
				names = append(names, entry.Name)
				return true
			}))
			assert.ElementsMatch(t, []string{".", "..", "large", "small"}, names)
			assert.Len(t, root.Survey(root.caller, nil).Largest, len(others))

			for _, file := range others {
				require.NoError(t, file.contents().Write(0, []byte("data"), func() {}))
				attachment, err := file.Attach(file.grant(true), content.Terms{Exports: true})
				require.NoError(t, err)
				view, err := attachment.View(true)
				require.NoError(t, err)
				assert.Len(t, view.Chunks, 1, "even a small file gets a chunk of its own")
				attachment.Detach()

				var got string
				require.NoError(t, file.contents().Read(0, 4, func(data []byte) { got = string(data) }))
				assert.Equal(t, "data", got)
			}
		})
	}
}

func TestUsageDoesNotWaitWhileMemoryIsReleased(t *testing.T) {
	root, _ := stallFreeing(t, "Release")
	usage, err := root.Usage()
	require.NoError(t, err)
	assert.Equal(t, 4*mib+256, usage.InFiles)
	assert.Equal(t, root.Options.Size, usage.InFiles+usage.Free, "memory on its way back counts as free")
}
