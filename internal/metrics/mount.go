package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"gpufs/internal/volume"
)

// Mount is a prometheus.Collector. No figure has a label, so none can show a file's name.
type Mount struct {
	Volume      *volume.Volume
	Attachments func() int
}

// Describe implements prometheus.Collector.
func (m Mount) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(m, out) }

// Collect implements prometheus.Collector. It takes no file's lock, so it answers during a long move.
func (m Mount) Collect(out chan<- prometheus.Metric) {
	emit := func(kind prometheus.ValueType, name string, value float64, help string) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("gpufs_"+name, help, nil, nil), kind, value)
	}
	gauge := func(name string, value int64, help string) { emit(prometheus.GaugeValue, name, float64(value), help) }
	counter := func(name string, value int64, help string) { emit(prometheus.CounterValue, name, float64(value), help) }

	store, tree := m.Volume.Store, m.Volume.Tree
	limits := store.Ledger().Limits()
	books, err := store.Ledger().Stats()
	gauge("memory_limit_bytes", limits.Size, "The most device memory that files may take.")
	gauge("memory_used_bytes", books.InFiles, "Device memory that files hold.")
	gauge("memory_managed_bytes", books.Managed, "The part of the used memory that is in um files.")
	gauge("memory_cached_bytes", books.Cached, "Device memory kept for reuse.")
	if err == nil { // this one comes from the driver
		gauge("memory_free_bytes", books.Free, "Device memory that files could still get.")
	}
	gauge("host_limit_bytes", limits.HostSize, "The most host memory that parked files may take.")
	gauge("host_parked_bytes", books.Parked, "Host memory that parked files hold.")
	gauge("host_cached_bytes", books.HostCached, "Host memory kept for reuse.")

	files, maxFiles := tree.Files()
	gauge("files", files, "Files and directories.")
	gauge("files_limit", maxFiles, "The most files and directories.")
	gauge("attachments", int64(m.Attachments()), "Files mapped by clients, once for each mapping.")
	gauge("generation", int64(tree.Generation()), "Daemons that have served this mount, this one included.")

	counter("read_bytes_total", store.BytesRead.Load(), "Bytes read through the mount, or copied out by gpufs cp.")
	counter("written_bytes_total", store.BytesWritten.Load(), "Bytes written through the mount, or copied in by gpufs cp.")
	counter("waits_total", store.Waits(), "Times that a request waited for staging.")
	counter("faults_total", m.Volume.Faults.Load(), "Requests that failed through a fault of gpufs or its device.")
	emit(prometheus.CounterValue, "driver_seconds_total", books.DriverTime.Seconds(), "Time in the driver's memory management.")
}
