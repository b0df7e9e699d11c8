package fs

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"bazil.org/fuse"
	"golang.org/x/sys/unix"
)

const (
	// readAheadKB keeps several requests in flight for a reader of the page cache.
	readAheadKB = 4096
	// A small file is read in a request or two, whatever the read-ahead.
	smallFile = maxRead
	// A second copy of a huge file in host memory costs more than small reads of it gain.
	hugeFile = 4 << 30
)

// bypassesCache is the page-cache policy. Direct I/O saves a copy and keeps the data out of host memory,
// but every call is a round trip. So readers get the cache where read-ahead makes it as fast.
func (k *Kernel) bypassesCache(flags fuse.OpenFlags, size int64) bool {
	switch {
	case flags.IsWriteOnly() || flags&unix.O_DIRECT != 0:
		return true
	case !k.MapsDirect: // any other handle might be mapped
		return false
	case !flags.IsReadOnly() || size >= hugeFile:
		return true
	}
	return size > smallFile && !k.ReadsFarAhead()
}

// ReadAheadFile sets the mount's read-ahead, in KiB. Only root may write it.
func (id Identity) ReadAheadFile() string {
	return fmt.Sprintf("/sys/class/bdi/%d:%d/read_ahead_kb", id.Major, id.Minor)
}

func (id Identity) raiseReadAhead() {
	_ = os.WriteFile(id.ReadAheadFile(), []byte(strconv.Itoa(readAheadKB)), 0)
}

// ReadsFarAhead looks each time, because root may raise it for another user's mount.
func (id Identity) ReadsFarAhead() bool {
	setting, _ := os.ReadFile(id.ReadAheadFile())
	kb, _ := strconv.Atoi(strings.TrimSpace(string(setting)))
	return kb<<10 >= maxRead
}
