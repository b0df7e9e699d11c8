package control_test

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gpufs/tests/mounttest"
)

func TestRun(t *testing.T) {
	play(t, mounttest.Kinds, map[string]scenario{
		"fill, scale and stats": computes,
		"checksum":              checksums,
		"compare":               compares,
		"mistakes":              explainsMistakes,
	})
}

func computes(t *testing.T, m *mounttest.Mount, dir string) {
	path := put(t, dir+"/f", bytes.Repeat([]byte{7}, 4002))
	reader, first := open(t, path, os.O_RDONLY), make([]byte, 4)
	_, err := reader.ReadAt(first, 0)
	require.NoError(t, err)

	filled := mounttest.Run(t, m.Gpufs("run", "fill", path, "-1", "--dtype", "i32"))
	assert.Empty(t, filled.Stdout)
	assert.Regexp(t, `^fill: .* ms; the last 2 byte`, filled.Stderr)
	_, err = reader.ReadAt(first, 0)
	require.NoError(t, err)
	assert.Equal(t, []byte{0xff, 0xff, 0xff, 0xff}, first)
	requireFile(t, path, append(bytes.Repeat([]byte{0xff}, 4000), 7, 7))

	mounttest.Output(t, m.Gpufs("run", "--dtype=f32", "fill", path, "1.5"))
	mounttest.Output(t, m.Gpufs("run", "scale", path, "-.5"))
	assert.Equal(t, "count=1000 min=-0.75 max=-0.75 mean=-0.75 nan=0 inf=0\n", mounttest.Output(t, m.Gpufs("run", "stats", path)))
}

func checksums(t *testing.T, m *mounttest.Mount, dir string) {
	data := noise(3*mib + 1)
	large, empty := put(t, dir+"/large", data), put(t, dir+"/em\npty", nil)
	require.NoError(t, set(large, "prefetch", "cpu"))
	result := mounttest.Run(t, m.Gpufs("run", "checksum", large, dir+"/missing", empty))
	assert.Equal(t, fmt.Sprintf("%08x  %s\n00000000  %q\n", crc32.ChecksumIEEE(data), large, empty), result.Stdout)
	assert.Equal(t, 1, result.Status)
}

func compares(t *testing.T, m *mounttest.Mount, dir string) {
	data := noise(3 * mib)
	a, same, short := put(t, dir+"/a", data), put(t, dir+"/same", data), put(t, dir+"/short", data[:77])
	data[2*mib+1]++
	changed := put(t, dir+"/changed", data)
	for b, want := range map[string]mounttest.Result{
		a:                {},
		same:             {},
		changed:          {Status: 1, Stdout: fmt.Sprintf("%s %s differ: offset %d\n", a, changed, 2*mib+1)},
		short:            {Status: 1, Stdout: fmt.Sprintf("%s %s differ: offset 77, where %[2]s ends\n", a, short)},
		dir + "/missing": {Status: 2},
	} {
		got := mounttest.Run(t, m.Gpufs("run", "compare", a, b))
		got.Stderr = ""
		assert.Equal(t, want, got, b)
	}
}

func explainsMistakes(t *testing.T, m *mounttest.Mount, dir string) {
	path := put(t, dir+"/f", noise(9))
	for want, args := range map[string][]string{
		"expected a kernel": {},
		"no kernel":         {"sort", path},
		"needs a value":     {"fill", path},
		"does not fit u8":   {"fill", path, "256"},
		"no dtype":          {"stats", path, "--dtype", "f7"},
		"expected 2":        {"compare", path},
		"unknown flag":      {"stats", path, "--fast"},
		"is a directory":    {"stats", dir},
		"on a gpufs mount":  {"stats", m.LogFile},
	} {
		assert.Contains(t, mounttest.Refusal(t, m.Gpufs(append([]string{"run"}, args...)...)), want)
	}
	requireFile(t, path, noise(9))
}
