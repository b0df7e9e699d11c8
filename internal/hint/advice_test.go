package hint

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"gpufs/device"
)

const page = device.PageSize

var (
	noPolicy   = device.Policy{}
	readMostly = device.Policy{ReadMostly: true}
)

func advice(t *testing.T, text string) Advice {
	t.Helper()
	a, err := Advice(nil).With(text, self)
	require.NoError(t, err)
	return a
}

var adviceTests = []struct{ before, text, after string }{
	{"none", "Read_Mostly\n", "read-mostly"},
	{"none", "cudaMemAdviseSetReadMostly\x00", "read-mostly"},
	{"none", "read-mostly read-mostly;\n", "read-mostly"},
	{"none", "accessed-by = GPU2, accessed-by=cpu preferred_location =gpu1", "preferred-location=gpu,accessed-by=cpu,accessed-by=gpu2"},
	{"none", "CU_MEM_ADVISE_SET_PREFERRED_LOCATION=CU_DEVICE_CPU", "preferred-location=cpu"},
	{"none", "read-mostly; no-read-mostly", "none"},
	{"read-mostly", "preferred-location=gpu", "read-mostly,preferred-location=gpu"},
	{"read-mostly,accessed-by=cpu", "none", "none"},
	{"read-mostly,accessed-by=cpu", "cudaMemAdviseUnsetReadMostly", "accessed-by=cpu"},
	{"preferred-location=cpu", "preferred-location=gpu0", "preferred-location=gpu0"},
	{"preferred-location=cpu", "no-preferred-location", "none"},
	{"preferred-location=cpu", "no-preferred-location=gpu", "none"},
	{"accessed-by=cpu,accessed-by=gpu", "CU_MEM_ADVISE_UNSET_ACCESSED_BY=gpu", "accessed-by=cpu"},
	{"accessed-by=cpu,accessed-by=gpu", "no-accessed-by", "none"},
	{"accessed-by=cpu", "no-accessed-by=cpu,accessed-by=gpu", "accessed-by=gpu"},
	{"none", "read-mostly length=1", "read-mostly offset=0 length=4096"},
	{"none", "read-mostly offset=8191 length=2", "read-mostly offset=4096 length=8192"},
	{"read-mostly", "none offset=4K length=4K", "read-mostly offset=0 length=4096; read-mostly offset=8192"},
	{"read-mostly length=4K; read-mostly offset=8K", "read-mostly offset=4K length=4K", "read-mostly"},
	{"read-mostly length=8K", "accessed-by=cpu offset=4K",
		"read-mostly offset=0 length=4096; read-mostly,accessed-by=cpu offset=4096 length=4096; accessed-by=cpu offset=8192"},
}

func TestWith(t *testing.T) {
	for _, test := range adviceTests {
		after, err := advice(t, test.before).With(test.text, self)
		require.NoError(t, err)
		require.Equal(t, test.after, after.Format(self), "%q after %q", test.text, test.before)
	}
}

func TestBadAdviceIsRefused(t *testing.T) {
	requireRefusals(t, func(text string) error { _, err := Advice(nil).With(text, self); return err }, []refusal{
		{"", ""},
		{";", ";"},
		{"offset=4K", "offset=4K"},
		{"read-mostly; Write_Mostly", "Write_Mostly"},
		{"read-mostly=gpu", "read-mostly=gpu"},
		{"read-mostly length=lots", "lots"},
		{"preferred-location", "preferred-location"},
		{"accessed-by=moon", "moon"},
		{"no-accessed-by=", ""},
		{"read-mostly,no-read-mostly", "no-read-mostly"},
		{"none,read-mostly", "none"},
		{"preferred-location=cpu,preferred-location=gpu", "preferred-location=gpu"},
		{"no-preferred-location,preferred-location=gpu", "preferred-location=gpu"},
		{"accessed-by=gpu1,no-accessed-by=gpu", "no-accessed-by=gpu"},
	})
}

func TestSpansAreLimited(t *testing.T) {
	var a Advice
	for i := range maxSpans {
		a = advice(t, fmt.Sprintf("%s; read-mostly offset=%dM length=1", a.Format(self), i))
	}
	require.Len(t, a, maxSpans)
	_, err := a.With("read-mostly offset=1G", self)
	require.ErrorContains(t, err, "at most 64")
}

func TestPiecesCoverTheFile(t *testing.T) {
	a := advice(t, "read-mostly offset=4K length=4K; read-mostly offset=12K")
	require.Empty(t, slices.Collect(a.Pieces(0)))
	require.Equal(t, []Span{
		{Range{0, page}, noPolicy},
		{Range{page, 2 * page}, readMostly},
		{Range{2 * page, 3 * page}, noPolicy},
		{Range{3 * page, 3*page + 1}, readMostly},
	}, slices.Collect(a.Pieces(3*page+1)))
}

func TestChangesSkipWhatStays(t *testing.T) {
	from, to := advice(t, "read-mostly length=8K"), advice(t, "read-mostly offset=4K")
	require.Empty(t, slices.Collect(Changes(from, from, ToEnd)))
	require.Equal(t, []Change{
		{Range{0, page}, readMostly, noPolicy},
		{Range{2 * page, 10_000}, noPolicy, readMostly},
	}, slices.Collect(Changes(from, to, 10_000)))
}

func FuzzAdviceRoundTrips(f *testing.F) {
	for _, test := range adviceTests {
		f.Add(test.before, test.text)
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		before, _ := Advice(nil).With(first, self)
		original := slices.Clone(before)
		after, err := before.With(second, self)
		require.Equal(t, original, before, "advice is immutable")
		if err == nil {
			requireWellFormed(t, after)
			require.Equal(t, after, advice(t, after.Format(self)))
		}
	})
}

func requireWellFormed(t *testing.T, a Advice) {
	var previous Span
	for _, span := range a {
		require.False(t, span.isEmpty())
		require.Equal(t, span.pages(), span.Range)
		require.NotZero(t, span.Policy)
		require.LessOrEqual(t, len(span.Policy.Preferred.List()), 1)
		require.True(t, previous.End < span.Offset || previous.End == span.Offset && previous.Policy != span.Policy, a)
		previous = span
	}
}
