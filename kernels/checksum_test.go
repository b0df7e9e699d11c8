package kernels_test

import (
	"hash/crc32"
	"testing"

	"github.com/stretchr/testify/require"

	"gpufs/kernels"
)

func TestChecksumEqualsZlibs(t *testing.T) {
	onEachDevice(t, func(t *testing.T, r *rig) {
		checksum := job("checksum", "f64", "") // a type changes nothing
		require.Equal(t, kernels.Result{Checksum: 0xcbf43926}, r.run(checksum, r.put(0, 0, []byte("123456789"))))

		check := func(skew int, data []byte) {
			require.Equal(t, crc32.ChecksumIEEE(data), r.run(checksum, r.put(0, skew, data)).Checksum,
				"%d bytes at skew %d", len(data), skew)
		}
		r.eachShape(check)
		check(3, randomBytes(20<<20))
	})
}
