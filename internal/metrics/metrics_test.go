package metrics_test

import (
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/client"
	"gpufs/tests/mounttest"
)

func listen(t *testing.T, address string) net.Listener {
	listener, err := net.Listen("tcp", address)
	require.NoError(t, err)
	return listener
}

func mountWithMetrics(t *testing.T) (m *mounttest.Mount, address string) {
	free := listen(t, "127.0.0.1:0")
	require.NoError(t, free.Close())
	address = free.Addr().String()
	return mounttest.HostVMM.Mount(t, "--size", "64M", "--metrics-addr", address), address
}

func scrape(t *testing.T, address string) map[string]float64 {
	scraper := http.Client{Timeout: mounttest.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := scraper.Get("http://" + address + "/metrics")
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	text := string(body)
	problems, err := promlint.New(strings.NewReader(text)).Lint()
	require.NoError(t, err)
	assert.Empty(t, problems)
	assert.NotContains(t, text, "{", "a label")

	figures := map[string]float64{}
	for line := range strings.Lines(text) {
		if name, value, _ := strings.Cut(strings.TrimSpace(line), " "); name != "#" {
			figures[name], err = strconv.ParseFloat(value, 64)
			require.NoError(t, err)
		}
	}
	return figures
}

func TestFigures(t *testing.T) {
	const size = 4 << 20
	m, address := mountWithMetrics(t)
	require.NoError(t, os.WriteFile(m.Path("file"), make([]byte, size), 0o644))
	mounttest.Output(t, m.Gpufs("cp", m.Path("file"), t.TempDir()))
	_, err := os.ReadFile(m.Path("file"))
	require.NoError(t, err)
	buffer, err := client.Attach(m.Path("file"), client.Read)
	require.NoError(t, err)
	defer buffer.Close()

	figures := scrape(t, address)
	assert.Subset(t, figures, map[string]float64{
		"gpufs_memory_limit_bytes": 64 << 20, "gpufs_files": 1, "gpufs_attachments": 1, "gpufs_generation": 1,
		"gpufs_written_bytes_total": size, "gpufs_read_bytes_total": 2 * size, "gpufs_faults_total": 0,
	})
	assert.GreaterOrEqual(t, figures["gpufs_memory_used_bytes"], float64(size))
	assert.Positive(t, figures["gpufs_driver_seconds_total"])
	assert.Positive(t, figures["process_open_fds"])
	assert.Empty(t, m.Log(), "the default level is quiet")
}

func TestAddressLastsAsLongAsTheMount(t *testing.T) {
	m, address := mountWithMetrics(t)
	mounttest.Output(t, m.Gpufs("restart", m.Dir))
	assert.Equal(t, 2.0, scrape(t, address)["gpufs_generation"])
	m.Daemon().End(t, unix.SIGKILL)
	assert.Equal(t, 3.0, scrape(t, address)["gpufs_generation"], "the scrape waits for the next daemon")
	m.Unmount()
	assert.NoError(t, listen(t, address).Close())
}

func TestUnusableAddress(t *testing.T) {
	taken := listen(t, "127.0.0.1:0")
	defer taken.Close()
	for _, address := range []string{taken.Addr().String(), "9400", "127.0.0.1:99999", "two\nlines"} {
		m := mounttest.New(t)
		assert.Contains(t, mounttest.Refusal(t, m.MountCommand("--device", "host", "--metrics-addr", address)), "--metrics-addr")
		assert.False(t, m.Mounted())
	}
}
