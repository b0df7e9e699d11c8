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
	// A second copy of a huge file in host memory costs more than small reads of it gain.
	hugeFile = 4 << 30
)

// bypassesCache is the page-cache policy. Direct I/O saves a copy and keeps the data out of host memory,
// but every call is a round trip. So readers get the cache: it is six times faster in small blocks,
// and one who reads large blocks can ask for O_DIRECT.
func (k *Kernel) bypassesCache(flags fuse.OpenFlags, size int64) bool {
	switch {
	case flags.IsWriteOnly() || flags&unix.O_DIRECT != 0:
		return true
	case !k.MapsDirect: // any other handle might be mapped
		return false
	}
	return !flags.IsReadOnly() || size >= hugeFile
}

// ReadAheadFile sets the mount's read-ahead, in KiB. Only root may write it.
func (id Identity) ReadAheadFile() string {
	return fmt.Sprintf("/sys/class/bdi/%d:%d/read_ahead_kb", id.Major, id.Minor)
}

func (id Identity) raiseReadAhead() {
	_ = os.WriteFile(id.ReadAheadFile(), []byte(strconv.Itoa(readAheadKB)), 0)
}

// ReadsFarAhead reports whether the read-ahead has been raised.
func (id Identity) ReadsFarAhead() bool {
	setting, _ := os.ReadFile(id.ReadAheadFile())
	kb, _ := strconv.Atoi(strings.TrimSpace(string(setting)))
	return kb<<10 >= maxRead
}
