package content_test

import (
	"errors"
	"math/rand/v2"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/content"
	"gpufs/internal/hint"
	"gpufs/internal/layout"
)

// within runs tasks at once. If they deadlock, no cleanup could end either, so it panics with every stack.
func within(t *testing.T, limit time.Duration, tasks ...func()) {
	watchdog := time.AfterFunc(limit, func() {
		debug.SetTraceback("all")
		panic(t.Name() + " is stuck")
	})
	defer watchdog.Stop()
	var running sync.WaitGroup
	for _, task := range tasks {
		running.Go(task)
	}
	running.Wait()
}

// Each writer has a file of its own, whose bytes it knows. The others move all files about, which
// changes no byte. The device holds the files that can be busy at once, but not all of them.
func TestWritersAndReadersBesideMovesAndSpills(t *testing.T) {
	const writers, sleepers, steps = 3, 8, 60
	for seed := range *seeds {
		w := newWorld(t, options{Limits: limits{Size: 48 * mib, HostSize: 128 * mib}, Spill: true})
		for range sleepers {
			chunked(w)
		}
		var tasks []func()
		repeat := func(step func(*trial) error) {
			tr := &trial{world: w, rand: rand.New(rand.NewPCG(seed, uint64(len(tasks)))), scales: []int64{256, 100 * kib, mib, 2 * mib, 3 * mib}}
			tasks = append(tasks, func() {
				for range steps {
					if err := step(tr); !errors.Is(err, unix.EBUSY) {
						assert.NoError(t, err)
					}
				}
			})
		}
		for range writers {
			m := empty(w)
			m.file().Open()
			repeat(func(tr *trial) error {
				if tr.rand.IntN(3) == 0 {
					return m.truncate(tr.offset())
				}
				if err := m.write(tr.offset(), 1+tr.rand.Int64N(200*kib)); err != nil {
					return err
				}
				return m.checkRead(tr.within(m.size()), 128*kib)
			})
		}
		repeat(func(tr *trial) error {
			m := pick(tr, w.files[:sleepers])
			return m.checkRead(tr.within(m.size()), 128*kib)
		})
		for range 2 {
			repeat(func(tr *trial) error { return move(tr, pick(tr, w.files).file()) })
		}
		private := &world{Mount: w.Mount, t: t}
		repeat(func(tr *trial) error {
			m := empty(private)
			defer m.remove()
			return errors.Join(m.write(tr.offset(), kib), m.convert(pick(tr, []layout.Kind{layout.VMM, layout.UM})), m.checkAll())
		})
		within(t, 2*time.Minute, tasks...)
		w.verify()
	}
}

func move(tr *trial, file *content.File) error {
	switch tr.rand.IntN(6) {
	case 0:
		return file.Prefetch(device.CPU, tr.span())
	case 1:
		attachment, err := file.Attach(content.Terms{Align: tr.alignment()})
		return ifDone(err, func() { attachment.Detach() })
	case 2:
		tr.Store.Compact()
		return file.Advise(pick(tr, []string{"read-mostly", "none"}), func(hint.Advice) error { return nil })
	case 3:
		return tr.Store.Compute([]*content.File{file, pick(tr, tr.files).file()}, false, func(content.Workspace, []content.Range) error { return nil })
	}
	return file.Prefetch(0, hint.All)
}

func TestFilesThatFitTogetherAllGetTheirSpace(t *testing.T) {
	const writers, size, piece = 4, 6 * mib, 512 * kib
	w := newWorld(t, options{Limits: limits{Size: writers * size}})
	var tasks []func()
	for range writers {
		m := empty(w)
		tasks = append(tasks, func() {
			for range 5 {
				assert.NoError(t, m.truncate(0))
				m.file().Open()
				for range size / piece {
					assert.NoError(t, m.write(m.size(), piece))
				}
				m.file().Close()
			}
		})
	}
	within(t, 2*time.Minute, tasks...)
	w.verify()
}

func TestMoreActiveFilesThanStagingBuffers(t *testing.T) {
	const files, piece = 150, 4 * kib
	w := newWorld(t, options{})
	var tasks []func()
	for range files {
		m := w.filled(layout.VMM, 16*piece)
		tasks = append(tasks, func() {
			for offset := int64(0); offset < m.size(); offset += piece {
				assert.NoError(t, m.write(offset, piece))
			}
			assert.NoError(t, m.checkRead(hint.Range{End: m.size() / 2}, piece))
		})
	}
	within(t, 2*time.Minute, tasks...)
	for _, m := range w.files {
		require.NoError(t, m.write(5, 5))
	}
	w.verify()
}
