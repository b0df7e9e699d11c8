package kernels_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

var compare = job("compare", "", "")

func TestCompareFindsTheFirstDifferenceAtAnyShape(t *testing.T) {
	onEachDevice(t, func(t *testing.T, r *rig) {
		r.eachShape(func(skew int, data []byte) {
			a := r.put(0, skew, data)
			for _, otherSkew := range []int{skew, skew + 4, skew + 7} {
				// Each round adds an earlier difference. The first has none.
				other, want := bytes.Clone(data), -1
				for _, next := range []int{len(data) - 1, len(data) * 2 / 3, len(data) / 5, 0, -1} {
					require.EqualValues(t, want, r.run(compare, a, r.put(1, otherSkew, other)).Difference,
						"%d bytes at skews %d and %d", len(data), skew, otherSkew)
					if 0 <= next && next < len(data) {
						other[next], want = data[next]^0x80, next
					}
				}
			}
		})
	})
}

func TestCompareStopsAtTheShorterBuffer(t *testing.T) {
	onEachDevice(t, func(t *testing.T, r *rig) {
		long, short := r.put(0, 0, []byte("prefix and more")), r.put(1, 0, []byte("prefix"))
		require.EqualValues(t, -1, r.run(compare, long, short).Difference)
		require.EqualValues(t, -1, r.run(compare, short, long).Difference)
	})
}

func TestCompareMissesNothingBetweenStretches(t *testing.T) {
	onEachDevice(t, func(t *testing.T, r *rig) {
		data := randomBytes(17 << 20)
		a, b := r.put(0, 1, data), r.put(1, 1, data)
		require.EqualValues(t, -1, r.run(compare, a, b).Difference)
		for _, at := range []int64{b.Size - 1, 16 << 20, 16<<20 - 1} {
			r.write(b.Ptr.Add(at), []byte{^data[at]})
			require.Equal(t, at, r.run(compare, a, b).Difference)
		}
	})
}
