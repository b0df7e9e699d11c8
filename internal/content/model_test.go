package content_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/content"
	"gpufs/internal/hint"
	"gpufs/internal/layout"
	"gpufs/internal/memory"
	"gpufs/internal/tree"
	"gpufs/internal/volume"
	"gpufs/internal/volume/volumetest"
)

const (
	kib = int64(1) << 10
	mib = int64(1) << 20
)

type (
	options = volumetest.Options
	limits  = memory.Limits
)

// world is a mount, and a model of each of its files.
type world struct {
	*volumetest.Mount
	t     *testing.T
	files []*model
}

func newWorld(t *testing.T, o options) *world { return &world{Mount: volumetest.New(t, o), t: t} }

// model is a file and what it should hold. Its operations change that only if they succeed.
type model struct {
	*world
	id   tree.ID
	kind layout.Kind
	want []byte
	lost bool
	pins []*pin
}

var noise = sync.OnceValue(func() []byte {
	data := make([]byte, 9*mib)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
})

var payloads atomic.Int64

// payload returns up to 8 MiB that differ from the last.
func payload(size int64) []byte { return noise()[payloads.Add(4099)%mib:][:size] }

func (w *world) create(kind layout.Kind) *model {
	attr, err := w.Create(tree.Create{Parent: tree.Root, Name: fmt.Sprint(w.Tree.LastID() + 1), Mode: unix.S_IFREG | 0o644})
	require.NoError(w.t, err)
	m := &model{world: w, id: attr.ID}
	w.files = append(w.files, m)
	require.NoError(w.t, m.convert(kind))
	return m
}

// filled returns a synced file with one extent for each size, unless it is small or um.
func (w *world) filled(kind layout.Kind, sizes ...int64) *model {
	m := w.create(kind)
	for _, size := range sizes {
		require.NoError(w.t, m.write(m.size(), size))
	}
	require.NoError(w.t, m.file().Sync())
	return m
}

func (m *model) file() *content.File { return m.Store.File(uint64(m.id)) }
func (m *model) size() int64         { return int64(len(m.want)) }
func (m *model) grant() volume.Grant { return volume.Grant{Inode: m.id, Read: true, Write: true} }

func (m *model) remove() {
	require.NoError(m.t, m.Unname(tree.Remove{Parent: tree.Root, Name: fmt.Sprint(m.id)}))
	m.detachAll()
	m.Forgotten(m.id)
	m.files = slices.DeleteFunc(m.files, func(other *model) bool { return other == m })
}

func (m *model) resize(size int64) {
	kept := min(size, m.size())
	m.want = slices.Grow(m.want[:kept], int(size-kept))[:size]
	clear(m.want[kept:])
}

// ifDone changes the model if an operation has succeeded.
func ifDone(err error, change func()) error {
	if err == nil {
		change()
	}
	return err
}

func (m *model) write(offset, size int64) error {
	data, accepted := payload(size), false
	err := m.file().Write(offset, data, func() { accepted = true })
	assert.Equal(m.t, err == nil, accepted, "a write is accepted if and only if it succeeds")
	return ifDone(err, func() {
		m.resize(max(m.size(), offset+size))
		copy(m.want[offset:], data)
	})
}

func (m *model) truncate(size int64) error {
	return ifDone(m.file().Truncate(size), func() {
		m.resize(size)
		m.lost = false
	})
}

func (m *model) allocate(end int64, keepSize bool) error {
	return ifDone(m.file().Allocate(end, keepSize), func() {
		assert.GreaterOrEqual(m.t, m.file().Layout().Needed(), end)
		if !keepSize {
			m.resize(max(m.size(), end))
		}
	})
}

func (m *model) part(r hint.Range) []byte {
	return m.want[min(r.Offset, m.size()):min(r.End, m.size())]
}

func (m *model) zero(r hint.Range) error {
	return ifDone(m.file().Zero(r), func() { clear(m.part(r)) })
}

func (m *model) discard(r hint.Range) error {
	return ifDone(m.file().Discard(r), func() { clear(m.part(r)) })
}

func (m *model) set(name, value string) error {
	return m.SetXattr(m.id, hint.Prefix+name, &value, 0, volume.Caller{})
}

func (m *model) get(name string) string {
	value, err := m.GetXattr(m.id, hint.Prefix+name, volume.Caller{})
	require.NoError(m.t, err)
	return value
}

func (m *model) convert(kind layout.Kind) error {
	return ifDone(m.set("backend", kind.String()), func() { m.kind = kind })
}

func (m *model) park() error { return m.file().Prefetch(device.CPU, hint.All) }
func (m *model) wake() error { return m.file().Prefetch(0, hint.All) }

// outside is a file beyond the mount, from some offset on.
type outside struct {
	offset int64
	data   []byte
}

func (o outside) ReadAt(to []byte, at int64) (int, error) { return copy(to, o.data[at-o.offset:]), nil }
func (o outside) WriteAt(from []byte, at int64) (int, error) {
	return copy(o.data[at-o.offset:], from), nil
}

func (m *model) importData(offset int64, data []byte) error {
	err := m.Import(m.grant(), outside{offset, data}, offset, offset+int64(len(data)))
	return ifDone(err, func() { copy(m.want[offset:], data) })
}

func (m *model) checkExport(r hint.Range) error {
	got := outside{r.Offset, make([]byte, r.End-r.Offset)}
	return ifDone(m.Export(m.grant(), got, r.Offset, r.End), func() { sameBytes(m.t, m.part(r), got.data, r.Offset) })
}

func (m *model) copyFrom(source *model) error {
	return ifDone(m.Copy(m.grant(), source.grant()), func() { m.want = slices.Clone(source.want) })
}

// read passes a range on in pieces of some size.
func (m *model) read(r hint.Range, stride int64, deliver func(offset int64, got []byte)) error {
	for offset := r.Offset; offset < r.End; offset += stride {
		size := min(stride, r.End-offset)
		if err := m.file().Read(offset, int(size), func(got []byte) { deliver(offset, got) }); err != nil {
			return err
		}
	}
	return nil
}

func (m *model) checkRead(r hint.Range, stride int64) error {
	return m.read(r, stride, func(offset int64, got []byte) {
		sameBytes(m.t, m.part(hint.Range{Offset: offset, End: min(offset+stride, r.End)}), got, offset)
	})
}

func (m *model) checkAll() error { return m.checkRead(hint.Range{End: m.size() + 1}, content.MaxRead) }

// sameBytes reports the first difference, where assert.Equal would print megabytes.
func sameBytes(t *testing.T, want, got []byte, offset int64) {
	t.Helper()
	if bytes.Equal(want, got) || !assert.Equal(t, len(want), len(got), "the length from byte %d", offset) { //nolint:testifylint // Len prints the bytes
		return
	}
	i := 0
	for want[i] == got[i] {
		i++
	}
	t.Errorf("byte %d is %#x, not %#x", offset+int64(i), got[i], want[i])
}

// audit checks all that it can without touching any file's bytes.
func (w *world) audit() {
	w.t.Helper()
	if w.Store.Audit() != nil { // the books are out for a moment while the janitor moves a chunk
		require.EventuallyWithT(w.t, func(t *assert.CollectT) { assert.NoError(t, w.Store.Audit()) }, time.Second, 10*time.Millisecond)
	}
	require.Empty(w.t, w.Hostile.Faults())
	for _, m := range w.files {
		node, err := w.Tree.Inode(m.id)
		require.NoError(w.t, err)
		l := m.file().Layout()
		require.Equal(w.t, m.kind, l.Kind)
		require.Equal(w.t, []int64{m.size(), m.size()}, []int64{l.Size, node.Size})
		if !m.lost {
			require.Equal(w.t, l.Allocated(), node.Allocated)
			require.Equal(w.t, l.Save(nil), node.Data, "the recorded layout is out of date")
		}
	}
	if w.t.Failed() {
		w.t.FailNow()
	}
}

// verify audits, and reads every file.
func (w *world) verify() {
	w.t.Helper()
	w.audit()
	for _, m := range w.files {
		if m.lost {
			require.ErrorIs(w.t, m.checkAll(), unix.EIO)
		} else {
			require.NoError(w.t, m.checkAll())
		}
	}
	w.audit()
}

// restart kills the daemon, does something meanwhile, and starts the next.
func (w *world) restart(meanwhile ...func()) {
	w.Kill()
	for _, do := range meanwhile {
		do()
	}
	require.NoError(w.t, w.Start())
	for _, m := range w.files {
		m.reattach()
	}
	w.Reap()
}
