package mounttest

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/internal/protocol"
)

// Space is what df shows.
type Space struct {
	Total, Used, Available int64 // bytes
	Files                  int64 // inodes in use
}

// Space returns what df shows now.
func (m *Mount) Space() Space {
	var stat unix.Statfs_t
	assert.NoError(m.t, unix.Statfs(m.Dir, &stat))
	return Space{
		Total:     int64(stat.Blocks) * stat.Frsize,
		Used:      int64(stat.Blocks-stat.Bfree) * stat.Frsize,
		Available: int64(stat.Bavail) * stat.Frsize,
		Files:     int64(stat.Files - stat.Ffree),
	}
}

// AwaitUsed waits for df to show this many bytes in use. Memory returns in the background, after the
// kernel has released a file.
func (m *Mount) AwaitUsed(t testing.TB, bytes int64) {
	t.Helper()
	Eventually(t, func(t *assert.CollectT) { assert.Equal(t, bytes, m.Space().Used, "bytes in use") })
}

// Status returns what gpufs status shows now.
func (m *Mount) Status(t testing.TB) (status protocol.Status) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(Output(t, m.Gpufs("status", "--json", m.Dir))), &status))
	return status
}
