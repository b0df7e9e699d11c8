package hint

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"gpufs/device"
	"gpufs/internal/bytesize"
)

const self device.Place = 1

// refusal is a bad value, and the word that its error must quote.
type refusal struct{ text, word string }

func requireRefusals(t *testing.T, parse func(string) error, refusals []refusal) {
	t.Helper()
	for _, r := range refusals {
		require.ErrorContains(t, parse(r.text), strconv.Quote(r.word), r.text)
	}
}

func TestWord(t *testing.T) {
	require.Equal(t, "vmm", Word(" VMM\n\x00"))
	require.Equal(t, "read-mostly", Word("Read_Mostly"))
}

func TestParsePrefetch(t *testing.T) {
	for _, test := range []struct {
		text  string
		place device.Place
		r     Range
	}{
		{"gpu", self, All},
		{"CPU\n", device.CPU, All},
		{"gpu0\x00", 0, All},
		{"cudaCpuDeviceId", device.CPU, All},
		{"CU_MEM_LOCATION_TYPE_DEVICE", self, All},
		{"gpu62 offset=1", 62, Range{1, ToEnd}},
		{"offset=1 MiB length = 2 Ki gpu", self, Range{1 << 20, 1<<20 + 2048}},
		{"offset=1 gpu", self, Range{1, ToEnd}},
		{"Length = 1k,cpu, OFFSET= 1.5K", device.CPU, Range{1536, 2560}},
	} {
		place, r, err := ParsePrefetch(test.text, self)
		require.NoError(t, err)
		require.Equal(t, test.place, place, test.text)
		require.Equal(t, test.r, r, test.text)
	}
	requireRefusals(t, func(text string) error { _, _, err := ParsePrefetch(text, self); return err }, []refusal{
		{"\n", ""}, {"offset=1", "offset=1"}, {"Moon", "Moon"}, {"0", "0"}, {"gpu63", "gpu63"}, {"gpu-1", "gpu-1"},
		{"gpu cpu", "cpu"}, {"gpu=1", "gpu=1"}, {"gpu offset", "offset"}, {"gpu offset=-1", "-1"},
	})
}

func TestParseDiscard(t *testing.T) {
	for text, want := range map[string]Range{
		"ALL\x00": All, "offset=0": All, "length=7": {0, 7}, "offset=1M length=1": {1 << 20, 1<<20 + 1},
	} {
		r, err := ParseDiscard(text)
		require.NoError(t, err)
		require.Equal(t, want, r, text)
	}
	requireRefusals(t, func(text string) error { _, err := ParseDiscard(text); return err }, []refusal{
		{"", ""}, {",", ","}, {"some", "some"}, {"all=1", "all=1"}, {"all offset=1", "all"}, {"length=0", "length=0"},
		{"offset=1.5", "1.5"}, {"length=1 M M", "M"},
		{"length=1 ofset=1", "ofset=1"}, {"offset=1 offset=2", "offset=2"}, {"offset=1024P length=1", "length=1"},
	})
}

func TestParseMatrix(t *testing.T) {
	for _, text := range []string{"3x2048", "3X2K\n", " 3 x 2 KiB\x00"} {
		rows, rowBytes, err := ParseMatrix(text)
		require.NoError(t, err)
		require.Equal(t, [2]int64{3, 2048}, [2]int64{rows, rowBytes}, text)
	}
	for _, text := range []string{"", "3", "3x", "x3", "0x3", "3x0", "-1x3", "1.5x3", "1x2x3", "2x1024P", "1000000000000000000x1"} {
		_, _, err := ParseMatrix(text)
		require.ErrorContains(t, err, strconv.Quote(text))
	}
}

func FuzzValuesRoundTrip(f *testing.F) {
	for _, seed := range []string{"gpu3 offset=1M length=5", "all", "length=1k", "1080x7.5K"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if place, r, err := ParsePrefetch(text, self); err == nil {
			placeAgain, rangeAgain, err := ParsePrefetch(FormatPlace(place, self)+r.suffix(), self)
			require.NoError(t, err)
			require.Equal(t, place, placeAgain)
			require.Equal(t, r, rangeAgain)
		}
		if r, err := ParseDiscard(text); err == nil {
			require.True(t, 0 <= r.Offset && r.Offset < r.End, r)
		}
		if rows, rowBytes, err := ParseMatrix(text); err == nil {
			require.LessOrEqual(t, rows, bytesize.Largest/rowBytes)
			rowsAgain, rowBytesAgain, err := ParseMatrix(fmt.Sprintf("%dx%d", rows, rowBytes))
			require.NoError(t, err)
			require.Equal(t, [2]int64{rows, rowBytes}, [2]int64{rowsAgain, rowBytesAgain})
		}
	})
}
