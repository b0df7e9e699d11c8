package content_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/device/devicetest"
	"gpufs/internal/hint"
	"gpufs/internal/layout"
)

// States in which a file may meet an operation.
func empty(w *world) *model      { return w.create(layout.VMM) }
func packed(w *world) *model     { return w.filled(layout.VMM, 5000) }
func chunked(w *world) *model    { return w.filled(layout.VMM, 4*mib, 300) }
func manyChunks(w *world) *model { return w.filled(layout.VMM, 2*mib, 2*mib, 2*mib, 2*mib, 300) }
func managed(w *world) *model    { return w.filled(layout.UM, 2*mib+300) }

func then(state func(*world) *model, operations ...func(*model) error) func(*world) *model {
	return func(w *world) *model {
		m := state(w)
		for _, operate := range operations {
			require.NoError(w.t, operate(m))
		}
		return m
	}
}

func readMostly(m *model) error { return m.set("advise", "read-mostly") }
func aligned(m *model) error    { return m.attach(true, new(int64(8))) }
func handOver(m *model) error   { return ifDone(m.Store.HandOver(), func() { m.restart() }) }

func resized(size int64) func(*model) error {
	return func(m *model) error { return m.truncate(size) }
}

func converted(kind layout.Kind) func(*model) error {
	return func(m *model) error { return m.convert(kind) }
}

func oldDriver(m *model) error {
	m.Hostile.WithoutDiscard()
	return nil
}

var (
	parked = then(chunked, (*model).park)
	copied = then(chunked, readMostly, (*model).park, (*model).wake)
)

// failEachCall runs an operation again and again, failing its first device call, then its second, and so on.
func failEachCall(t *testing.T, o options, state func(*world) *model, operate func(*model) error) {
	for call := 1; ; call++ {
		require.Less(t, call, 100, "the operation makes too many calls")
		w := newWorld(t, o)
		m := state(w)
		w.Store.Ledger().Shed()
		w.Hostile.FailCall(call)
		err := operate(m)
		failed := w.Hostile.FailedCall()
		w.Hostile.FailCall(0)
		t.Logf("call %d, %s: %v", call, failed, err)
		if failed == "" {
			require.NoError(t, err)
			require.Greater(t, call, 1, "the operation does not use the device")
		}
		if !o.Spill {
			require.NotErrorIs(t, err, unix.ENOSPC)
		}
		w.verify()
		if err != nil {
			require.NoError(t, operate(m), "the operation should work the next time")
			w.verify()
		}
		for _, p := range m.pins {
			_, err := m.checkPin(p)
			require.NoError(t, err)
		}
		w.Close()
		if failed == "" {
			return
		}
	}
}

func TestFailingEachDeviceCallLeavesFilesWhole(t *testing.T) {
	write := func(offset int64) func(*model) error {
		return func(m *model) error { return errors.Join(m.write(offset, 9000), m.file().Sync()) }
	}
	discard := func(m *model) error { return m.discard(hint.Range{Offset: 100, End: hint.ToEnd}) }
	private := func(m *model) error { return m.checkPrivateCopy(new(int64(8))) }
	for name, c := range map[string]struct {
		state   func(*world) *model
		operate func(*model) error
	}{
		"first write":            {empty, write(0)},
		"grow a block":           {packed, write(5000)},
		"outgrow a block":        {packed, write(mib)},
		"overwrite":              {chunked, write(7)},
		"write to a copied file": {copied, write(7)},
		"read":                   {chunked, func(m *model) error { return m.checkRead(hint.Range{End: m.size()}, mib) }},
		"read after a restart":   {then(chunked, handOver), (*model).checkAll},
		"grow":                   {chunked, resized(7 * mib)},
		"grow while attached":    {then(packed, aligned), resized(3 * mib)},
		"grow over a stale tail": {then(chunked, resized(3*mib)), resized(4 * mib)},
		"shrink":                 {chunked, resized(mib + 1)},
		"shrink to a block":      {chunked, resized(5)},
		"shrink while parked":    {then(parked, handOver), resized(mib + 1)},
		"empty":                  {chunked, resized(0)},
		"allocate":               {packed, func(m *model) error { return m.allocate(3*mib, true) }},
		"zero":                   {chunked, func(m *model) error { return m.zero(hint.Range{Offset: 9, End: 4*mib + 9}) }},
		"discard while parked":   {parked, discard},
		"park":                   {chunked, (*model).park},
		"park many chunks":       {manyChunks, (*model).park},
		"park a block":           {packed, (*model).park},
		"wake":                   {parked, (*model).wake},
		"wake a block":           {then(packed, (*model).park), (*model).wake},
		"align":                  {chunked, aligned},
		"align a block":          {packed, aligned},
		"private copy":           {packed, private},
		"export":                 {chunked, func(m *model) error { return m.checkExport(hint.Range{End: m.size()}) }},
		"to um":                  {then(packed, readMostly), converted(layout.UM)},
		"from um":                {managed, converted(layout.VMM)},
		"grow um":                {then(managed, readMostly), resized(5 * mib)},
		"shrink um":              {managed, resized(5)},
		"advise um":              {managed, func(m *model) error { return m.set("advise", "read-mostly length=4k; accessed-by=cpu offset=1M") }},
		"prefetch um":            {managed, (*model).park},
		"discard um":             {managed, discard},
		"discard um, old driver": {then(managed, oldDriver), discard},
		"hand um over":           {managed, func(m *model) error { return m.Store.HandOver() }},
		"wake um":                {then(managed, handOver), (*model).checkAll},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			failEachCall(t, options{}, c.state, c.operate)
		})
	}
	t.Run("spill", func(t *testing.T) {
		t.Parallel()
		crowded := func(w *world) *model {
			m := then(func(w *world) *model { return w.filled(layout.VMM, 2*mib) }, (*model).park)(w)
			w.filled(layout.VMM, 2*mib)
			return m
		}
		failEachCall(t, options{Limits: limits{Size: 2 * mib}, Spill: true}, crowded, (*model).wake)
	})
	t.Run("copy in batches", func(t *testing.T) {
		t.Parallel()
		var source *model
		withSource := func(w *world) *model {
			source = w.filled(layout.UM, 6*mib)
			return w.filled(layout.VMM, 8*mib)
		}
		// A reserve is held in chunks of many sizes, so that a small file is made of several.
		failEachCall(t, options{Limits: limits{Reserve: 32 * mib}}, withSource, func(m *model) error {
			return ifDone(m.copyFrom(source), func() { assert.Contains(t, m.get("chunks"), " ") })
		})
	})
}

func TestALostWriteFailsEverythingUntilTheFileIsEmptied(t *testing.T) {
	for _, handedOver := range []bool{false, true} {
		w := newWorld(t, options{})
		m, bystander := chunked(w), packed(w)
		w.Hostile.FailAll(devicetest.ErrInjected)
		require.NoError(t, m.write(0, 100))
		require.ErrorIs(t, m.file().Sync(), devicetest.ErrInjected)
		w.Hostile.FailAll(nil)
		if handedOver {
			require.NoError(t, handOver(m))
		}

		for _, err := range []error{m.file().Sync(), m.file().Flush(), m.checkAll(), m.write(0, 1), m.truncate(1), m.attach(false, nil)} {
			assert.ErrorIs(t, err, unix.EIO)
		}
		assert.Contains(t, m.get("error"), devicetest.ErrInjected.Error())
		assert.Equal(t, []uint64{uint64(m.id)}, w.Store.Displaced())
		assert.NoError(t, bystander.checkAll())

		require.NoError(t, m.truncate(0))
		require.NoError(t, m.write(3, 100))
		require.NoError(t, m.file().Sync())
		w.verify()
	}
}

func TestAFailingKeeperRefusesTheChange(t *testing.T) {
	w := newWorld(t, options{})
	m, before := chunked(w), w.Stats()
	refused := errors.New("the supervisor is full")
	w.Keeper.Refuse(refused)
	for _, err := range []error{m.truncate(9 * mib), m.park(), aligned(m), empty(w).write(0, 1)} {
		assert.ErrorIs(t, err, refused)
	}
	assert.Equal(t, before.Descriptors, w.Stats().Descriptors)
	assert.Equal(t, before.InFiles, w.Hostile.Held().ChunkBytes-device.Granularity, "only the canary is not in files")
	w.verify()

	w.Keeper.Refuse(nil)
	require.NoError(t, m.truncate(9*mib))
}

func TestALowDescriptorLimitSaysHowToRaiseIt(t *testing.T) {
	w := newWorld(t, options{Limits: limits{Descriptors: 6}}) // the canary, and two chunks
	m := chunked(w)
	for _, err := range []error{m.truncate(9 * mib), m.park(), empty(w).write(0, 1)} {
		assert.ErrorIs(t, err, unix.ENFILE)
		assert.ErrorContains(t, err, "ulimit -n")
	}
	w.verify()

	require.NoError(t, m.truncate(4*mib))
	require.NoError(t, m.truncate(9*mib), "a cached chunk should give up its descriptors")
	require.NoError(t, m.truncate(0))
	require.NoError(t, m.write(0, 5000))
	require.NoError(t, m.truncate(2*mib))
	require.NoError(t, m.park(), "cached device memory should give up its descriptors too")
}
