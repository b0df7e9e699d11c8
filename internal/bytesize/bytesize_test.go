package bytesize

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

var sizes = map[string]int64{
	"0": 0, "4096": 4096, "7b": 7, "1k": KiB, ".5K": 512, "64M": 64 * MiB, "64MB": 64 * MiB,
	"1.5g": 3 * GiB / 2, "2GiB": 2 * GiB, "2 GiB": 2 * GiB, "1T": TiB, "1024P": Largest,
	"512Mi": 512 * MiB, "1Gi": GiB, "1.5gi": 3 * GiB / 2, "2 Ki": 2 * KiB, "2  G": 2 * GiB, "2\u00a0GiB": 2 * GiB,
	"0.0": 0, "512.0": 512, "751619276.8": 751619276,
}

var notSizes = []string{
	"", "M", "-1", "-0", "+1", "1X", "1i", "1iB", "1Mii", "1 0M", "1,5G", "1.2.3", "50%", "0x1p4", "1e3",
	"NaN", "NaN K", "Inf", "inf b", "1025P", "9223372036854775808", "99999999999999999999P",
	"0.5", ".9", "1.5", "1.000", "65.536", "1.000.000",
}

func TestParse(t *testing.T) {
	for text, want := range sizes {
		size, err := Parse(" " + text + "\n")
		require.NoError(t, err)
		require.Equal(t, want, size, text)
	}
	for _, text := range notSizes {
		_, err := Parse(text)
		require.ErrorContains(t, err, strconv.Quote(text))
	}
}

func TestFormat(t *testing.T) {
	for size, want := range map[int64]string{0: "0B", 1023: "1023B", 1536: "1.5KiB", 80*GiB + 1: "80GiB"} {
		require.Equal(t, want, Format(size))
	}
}

func TestAmountIsASizeOrAShare(t *testing.T) {
	for text, want := range map[string]int64{"1K": KiB, "0": 0, "50%": 500, "12.5 %": 125, "100%": 1000} {
		var amount Amount
		require.NoError(t, amount.Set(text))
		require.Equal(t, want, amount.Or(Bytes(7)).Of(1000), text)
	}
	require.EqualValues(t, 7, Amount{}.Or(Bytes(7)).Of(1000))
}

func TestBadTextLeavesAnAmountAlone(t *testing.T) {
	for _, text := range []string{"", "lots", "%", "-1%", "101%", "NaN%", "Inf%", "1K%"} {
		amount := Bytes(MiB)
		require.ErrorContains(t, amount.Set(text), strconv.Quote(text))
		require.Equal(t, Bytes(MiB), amount)
	}
}

func TestAnAmountWithoutItsUnitCanStillBeSet(t *testing.T) {
	var amount Amount
	require.NoError(t, amount.Set("0.5"))
	require.ErrorContains(t, amount.CheckUnit(), "no unit")
	for _, good := range []Amount{{}, Bytes(1536), Percent(0.5)} {
		require.NoError(t, good.CheckUnit())
	}
}

func FuzzAmountSurvivesItsOwnText(f *testing.F) {
	for text := range sizes {
		f.Add(text)
	}
	f.Add("1234567")
	f.Add("33.3%")
	f.Fuzz(func(t *testing.T, text string) {
		var amount Amount
		if amount.Set(text) != nil {
			require.Zero(t, amount)
			return
		}
		size := amount.Of(TiB)
		require.True(t, 0 <= size && size <= Largest, size)
		for _, written := range []Amount{amount, Bytes(size)} {
			var read Amount
			require.NoError(t, read.Set(written.String()))
			require.Equal(t, size, read.Of(TiB))
		}
	})
}
