package bench

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gpufs/device"
	"gpufs/device/devicetest"
	"gpufs/tests/mounttest"
)

// quickOptions runs beside one peer, and fails the test if a mount point or a file is left behind.
func quickOptions(t *testing.T, deviceName string, only ...string) Options {
	executable, scratch := mounttest.Binary(t), mounttest.TempDir(t)
	t.Setenv("TMPDIR", scratch)
	t.Cleanup(func() {
		left, err := filepath.Glob(filepath.Join(scratch, scratchName+"*"))
		assert.NoError(t, err)
		assert.Empty(t, left)
	})
	return Options{Executable: executable, Device: deviceName, Against: []string{"plain=" + scratch}, Only: only, Quick: true}
}

// withGroups replaces the table of groups for one test.
func withGroups(t *testing.T, replacements ...group) {
	original := groups
	groups = replacements
	t.Cleanup(func() { groups = original })
}

func TestEveryGroupGivesFigures(t *testing.T) {
	test := func(t *testing.T, deviceName string) {
		var printed strings.Builder
		report, err := Run(t.Context(), quickOptions(t, deviceName), &printed)
		require.NoError(t, err, printed.String())

		var reported []string
		for _, row := range report.Rows {
			reported = append(reported, row.Group)
			assert.Contains(t, printed.String(), row.Work)
			assert.Empty(t, row.Cells[0].Error, row.Work)
			if row.Group == "stream" {
				require.Len(t, row.Cells, 2, row.Work)
				assert.Equal(t, "plain", row.Cells[1].Label)
				assert.Positive(t, row.Cells[1].Ratio, row.Work)
			}
		}
		assert.Equal(t, Groups(), slices.Compact(reported))
	}
	t.Run("host", func(t *testing.T) { test(t, device.HostUUID) })
	t.Run("gpu", func(t *testing.T) { test(t, devicetest.GPU(t)) })
}

func TestFailuresDoNotEndTheRun(t *testing.T) {
	withGroups(t,
		group{"fails", func(s *suite) error {
			s.add("bad", perSecond, measured(0, errors.New("no luck")))
			s.add("good", perSecond, measured(1, nil))
			return nil
		}, mounttest.Patience},
		group{"panics", func(*suite) error { panic("a bug") }, mounttest.Patience},
		group{"hangs", func(s *suite) error { <-s.ctx.Done(); return nil }, 0},
		group{"works", func(s *suite) error { s.add("last", perSecond, measured(1, nil)); return nil }, mounttest.Patience},
	)
	report, err := Run(t.Context(), Options{Device: device.HostUUID}, io.Discard)
	assert.EqualError(t, err, "3 of the measurements failed")
	var complaints []string
	for _, row := range report.Rows {
		complaints = append(complaints, row.Cells[0].Error)
	}
	assert.Equal(t, []string{"no luck", "", "panic: a bug", "not finished after 0s", ""}, complaints)
}

func TestInterruptLeavesNothingBehind(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	withGroups(t, group{"interrupted", func(s *suite) error {
		m, err := s.mount()
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(s.peers[0].dir, "stray"), nil, 0o600))
		interrupt()
		return m.unmount()
	}, mounttest.Patience}, group{"later", func(*suite) error { panic("ran after the interrupt") }, mounttest.Patience})

	report, err := Run(ctx, quickOptions(t, device.HostUUID), io.Discard)
	assert.ErrorIs(t, err, context.Canceled)
	require.Len(t, report.Rows, 1)
	assert.Equal(t, context.Canceled.Error(), report.Rows[0].Cells[0].Error)
}

func TestBadOptionsAreRefused(t *testing.T) {
	for complaint, options := range map[string]Options{
		`there is no group "steam"`: {Only: []string{"steam"}},
		"is not [LABEL=]DIR":        {Against: []string{"label="}},
		"cannot work in":            {Against: []string{filepath.Join(t.TempDir(), "missing")}},
	} {
		options.Device = device.HostUUID
		_, err := Run(t.Context(), options, io.Discard)
		assert.ErrorContains(t, err, complaint)
	}
}

func TestVerifyNoticesMisplacedData(t *testing.T) {
	path, all := filepath.Join(t.TempDir(), "data"), whole(2*period+1)
	_, err := all.write(t.Context(), path)
	require.NoError(t, err)
	require.NoError(t, all.verify(t.Context(), path))

	require.NoError(t, withFile(path, os.O_WRONLY, func(f file) error { return f.writeAt(1<<22, payload(0, pageSize)) }))
	assert.ErrorContains(t, all.verify(t.Context(), path), "are not those written")
}

func TestTable(t *testing.T) {
	var printed strings.Builder
	rows := table{out: &printed}
	rows.row(newRow("group", "speed", gigabytesPerSecond, measured(3e9, nil), []figure{measured(1.5e9, nil).as("peer")}))
	rows.row(newRow("group", "time", microseconds,
		samples{values: []float64{400e-6, 100e-6, 1, 200e-6}}.median(), []figure{measured(150e-6, nil).as("peer")}))
	rows.row(newRow("group", "broken", perSecond, measured(7, nil), []figure{measured(0, io.EOF).as("other")}))
	assert.Equal(t, `
group                                                      gpufs                     peer
  speed                                                     3.00 GB/s       1.50    2.00x
  time                                                       300 µs          150   0.500x

group                                                      gpufs                    other
  broken                                                    7.00 /s       failed
    other: EOF
`, printed.String())
}
