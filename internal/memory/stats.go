package memory

import "time"

// Stats is a view of the books, in bytes.
type Stats struct {
	InFiles     int64 // device memory that files hold
	Free        int64 // what files could still get, by way of the reclaimers if need be
	Cached      int64
	Managed     int64 // part of InFiles
	Parked      int64
	HostCached  int64
	Unpinned    int64 // host memory that is yet to be pinned
	Descriptors int64
	DriverTime  time.Duration
}

// Stats asks the driver what is free.
func (l *Ledger) Stats() (Stats, error) {
	available, err := l.Available()
	l.mu.Lock()
	defer l.mu.Unlock()
	scattered := l.regionBytes - l.blockBytes
	return Stats{
		InFiles:     l.onDevice.held - l.onDevice.idle - scattered,
		Free:        available + scattered,
		Cached:      l.onDevice.idle,
		Managed:     l.managed,
		Parked:      l.onHost.held - l.onHost.idle,
		HostCached:  l.onHost.idle,
		Unpinned:    l.unpinned.Load(),
		Descriptors: l.descriptors,
		DriverTime:  time.Duration(l.driverTime.Load()),
	}, err
}
