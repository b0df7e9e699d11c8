package content_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/device/devicetest"
	"gpufs/internal/hint"
	"gpufs/internal/layout"
	"gpufs/internal/refusal"
)

var seeds = flag.Uint64("seeds", 1, "how many seeds each variant of the random tests takes")

// trial takes random steps in a world.
type trial struct {
	*world
	rand     *rand.Rand
	scales   []int64 // the sizes round which files lie
	actions  []action
	failures bool // one step in four has a failing device call
	history  []string
}

// action is a kind of step.
type action struct {
	name   string
	weight int
	run    func(*trial, *model) error
}

var (
	smallScales = []int64{0, 256, 256, 4 * kib, 100 * kib, mib, mib, 2 * mib, 2 * mib, 4 * mib, 6 * mib}
	largeScales = []int64{mib, 2 * mib, 62 * mib, 64 * mib, 66 * mib}
)

func TestRandomOperationsMatchTheModel(t *testing.T) {
	full := limits{Size: 24 * mib, HostSize: 16 * mib}
	for _, variant := range []struct {
		name     string
		options  options
		scales   []int64
		steps    int
		failures bool
	}{
		{name: "nearly full", options: options{Limits: full}},
		{name: "spill", options: options{Limits: limits{Size: 16 * mib}, Spill: true}},
		{name: "no cache", options: options{Limits: limits{Size: 24 * mib, NoCache: true}, Spill: true}},
		{name: "reserve", options: options{Limits: limits{Size: 32 * mib, Reserve: 16 * mib}}},
		{name: "failing calls", options: options{Limits: full, Spill: true}, failures: true},
		{name: "large", options: options{Limits: limits{Size: 150 * mib, HostSize: 100 * mib}, Spill: true}, scales: largeScales, steps: 30},
	} {
		for seed := range *seeds {
			t.Run(fmt.Sprint(variant.name, " ", seed), func(t *testing.T) {
				t.Parallel()
				tr := &trial{world: newWorld(t, variant.options), scales: smallScales, failures: variant.failures}
				tr.actions = slices.Concat(actions, restarts)
				steps := 400
				if variant.scales != nil {
					tr.scales, steps = variant.scales, variant.steps
				}
				tr.run(seed, steps)
			})
		}
	}
}

func TestRandomOperationsOnRealDevices(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, dev device.Device) {
		w := newWorld(t, options{Limits: limits{Size: 32 * mib}, Spill: true, Device: dev})
		(&trial{world: w, scales: smallScales, actions: actions}).run(0, 300)
	})
}

func (tr *trial) run(seed uint64, steps int) {
	var stream uint64
	for _, letter := range tr.t.Name() {
		stream = stream*31 + uint64(letter)
	}
	tr.rand = rand.New(rand.NewPCG(seed, stream))
	defer func() {
		if tr.t.Failed() {
			for _, line := range tr.history[max(0, len(tr.history)-30):] {
				tr.t.Log(line)
			}
		}
	}()
	var deck []action
	for _, a := range tr.actions {
		deck = append(deck, slices.Repeat([]action{a}, a.weight)...)
	}
	for range steps {
		for len(tr.files) < 8 {
			tr.create(layout.VMM)
		}
		tr.step(pick(tr, deck), pick(tr, tr.files))
	}
	for _, m := range slices.Clone(tr.files) {
		tr.step(action{name: "read all", run: func(_ *trial, m *model) error { return m.checkAll() }}, m)
		m.remove()
	}
	require.Zero(tr.t, tr.Stats().InFiles)
}

func (tr *trial) step(a action, m *model) {
	tr.note("%s on file %d: %v, %d bytes, %d pins, %+v", a.name, m.id, m.kind, m.size(), len(m.pins), m.file().Layout().Extents)
	before, wasLost, attached := tr.Stats(), slices.ContainsFunc(tr.files, func(m *model) bool { return m.lost }), len(m.pins) > 0
	hostile := tr.Hostile
	if tr.failures && tr.rand.IntN(4) == 0 {
		hostile.FailCall(1 + tr.rand.IntN(12))
	}
	err := a.run(tr, m)
	failed := hostile.FailedCall()
	hostile.FailCall(0)
	tr.note("\tgave %v, with %q failed", err, failed)

	errno, refused := refusal.Errno(err)
	switch {
	case err == nil || failed != "":
	case errno == unix.EBUSY:
		require.True(tr.t, attached, "%v", err)
	case errno == unix.EIO && refused:
		require.True(tr.t, wasLost, "%v", err)
	case errno == unix.ENOSPC:
		// No step needs more than two of the largest file.
		require.Less(tr.t, min(before.Free, tr.Options.HostSize-before.Parked), 2*(slices.Max(tr.scales)+device.Granularity), "%v", err)
	default:
		require.NoError(tr.t, err)
	}
	tr.audit()
	require.LessOrEqual(tr.t, tr.Stats().InFiles, tr.Options.Size+device.Granularity, "the mount passed its size by more than an overdraft")
}

func (tr *trial) note(format string, args ...any) {
	tr.history = append(tr.history, fmt.Sprintf(format, args...))
}

func pick[T any](tr *trial, items []T) T { return items[tr.rand.IntN(len(items))] }

func (tr *trial) flip() bool { return tr.rand.IntN(2) == 0 }

// offset lies on or near a size at which layouts change.
func (tr *trial) offset() int64 {
	offset := max(0, pick(tr, tr.scales)+pick(tr, []int64{0, 0, -1, 1, -256, 256, tr.rand.Int64N(600) - 300, -tr.rand.Int64N(mib)}))
	tr.note("\toffset %d", offset)
	return offset
}

func (tr *trial) span() hint.Range {
	a, b := tr.offset(), tr.offset()
	return pick(tr, []hint.Range{hint.All, {Offset: min(a, b), End: max(a, b) + 1}, {Offset: a, End: a + 300}})
}

// within is a range of at most 8 MiB.
func (tr *trial) within(size int64) hint.Range {
	r := tr.span()
	return hint.Range{Offset: min(r.Offset, size), End: min(r.End, r.Offset+8*mib, size)}
}

func (tr *trial) alignment() *int64 { return pick(tr, []*int64{nil, new(tr.rand.Int64N(1000))}) }

var actions = []action{
	{"write", 8, func(tr *trial, m *model) error {
		end := max(1, tr.offset())
		size := min(end, pick(tr, []int64{1, 300, 128 * kib, 3 * mib}))
		return m.write(end-size, size)
	}},
	{"append", 4, func(tr *trial, m *model) error {
		file, size := m.file(), pick(tr, []int64{100, 128 * kib, 700 * kib})
		file.Open()
		var err error
		for i := 0; i < 4 && err == nil && m.size()+size <= slices.Max(tr.scales); i++ {
			err = m.write(m.size(), size)
		}
		if tr.flip() { // otherwise the file stays open, and keeps its slack
			err = errors.Join(err, file.Flush())
			file.Close()
		}
		return err
	}},
	{"read", 8, func(tr *trial, m *model) error {
		r, stride := tr.within(m.size()+1), pick(tr, []int64{1000, 128 * kib, 2 * mib})
		r.End = min(r.End, r.Offset+40*stride)
		return m.checkRead(r, stride)
	}},
	{"read all", 4, func(_ *trial, m *model) error { return m.checkAll() }},
	{"sync", 1, func(_ *trial, m *model) error { return m.file().Sync() }},
	{"truncate", 8, func(tr *trial, m *model) error { return m.truncate(tr.offset()) }},
	{"empty", 1, func(_ *trial, m *model) error { return m.truncate(0) }},
	{"allocate", 2, func(tr *trial, m *model) error { return m.allocate(tr.offset(), tr.flip()) }},
	{"zero", 1, func(tr *trial, m *model) error { return m.zero(tr.span()) }},
	{"discard", 3, func(tr *trial, m *model) error { return m.discard(tr.span()) }},
	{"convert", 3, func(tr *trial, m *model) error {
		return m.convert(pick(tr, []layout.Kind{layout.VMM, layout.VMM, layout.UM}))
	}},
	{"advise", 3, func(tr *trial, m *model) error {
		advice := pick(tr, []string{"read-mostly", "read-mostly", "preferred-location=cpu", "preferred-location=gpu", "none"})
		return m.set("advise", advice+pick(tr, []string{"", "", fmt.Sprintf(" offset=%d length=1M", tr.offset())}))
	}},
	{"park", 4, func(tr *trial, m *model) error { return m.file().Prefetch(device.CPU, tr.span()) }},
	{"wake", 3, func(tr *trial, m *model) error {
		return m.file().Prefetch(tr.Store.Ledger().Device().Info().Place, tr.span())
	}},
	{"attach", 5, func(tr *trial, m *model) error {
		if err := m.attach(tr.flip(), tr.alignment()); err != nil {
			return err
		}
		_, err := m.checkPin(m.pins[len(m.pins)-1])
		if tr.flip() {
			m.detach(len(m.pins) - 1)
		}
		return err
	}},
	{"use an attachment", 6, func(tr *trial, m *model) error {
		if len(m.pins) == 0 {
			return nil
		}
		p := pick(tr, m.pins)
		capacity, err := m.checkPin(p)
		if err != nil || !p.Writes {
			return err
		}
		offset := min(tr.offset(), m.size())
		r := hint.Range{Offset: offset, End: min(offset+300, capacity)}
		err = m.writeThrough(p, r)
		if r.End > m.size() { // no client may count on zeros where one of them has written
			m.detachAll()
		}
		return err
	}},
	{"detach", 6, func(_ *trial, m *model) error {
		m.detachAll()
		return nil
	}},
	{"private copy", 1, func(tr *trial, m *model) error { return m.checkPrivateCopy(tr.alignment()) }},
	{"import", 2, func(tr *trial, m *model) error {
		tr.Hostile.FailCall(0) // a failed import leaves its range half written
		r := tr.within(m.size())
		return m.importData(r.Offset, payload(r.End-r.Offset))
	}},
	{"export", 2, func(tr *trial, m *model) error { return m.checkExport(tr.within(m.size())) }},
	{"copy", 2, func(tr *trial, m *model) error {
		source := pick(tr, tr.files)
		return m.copyFrom(source)
	}},
	{"remove", 2, func(_ *trial, m *model) error {
		m.remove()
		return nil
	}},
	{"compact", 1, func(tr *trial, _ *model) error {
		tr.Store.Compact()
		tr.Store.Ledger().Shed()
		return nil
	}},
}

var restarts = []action{
	{"crash", 1, func(tr *trial, _ *model) error {
		tr.Hostile.FailCall(0)
		wiped := tr.rand.IntN(4) == 0
		tr.crash(wiped, tr.driver)
		return nil
	}},
	{"hand over", 1, func(tr *trial, _ *model) error {
		for _, m := range tr.files {
			if m.kind == layout.UM {
				m.detachAll()
			}
		}
		return ifDone(tr.Store.HandOver(), func() { tr.restart(tr.driver) })
	}},
}

// driver gives the next daemon an old driver or a new one.
func (tr *trial) driver() {
	if tr.flip() {
		tr.Hostile.WithoutDiscard()
	}
}

// crash restarts without warning, once all writes are synced. A file survives if each of its extents does.
func (w *world) crash(wiped bool, meanwhile ...func()) {
	w.audit()
	for _, m := range w.files {
		if !m.lost {
			require.NoError(w.t, m.file().Sync())
		}
		onDeviceOnly := slices.ContainsFunc(m.file().Layout().Extents, func(e layout.Extent) bool { return e.Host == nil })
		m.lost = m.lost || m.size() > 0 && onDeviceOnly && (wiped || m.kind == layout.UM)
		if wiped {
			m.detachAll()
		}
	}
	if wiped {
		meanwhile = append(meanwhile, w.Wipe)
	}
	w.restart(meanwhile...)
}
