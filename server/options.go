package server

import (
	"cmp"
	"fmt"
	"os"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/device/host"
	"gpufs/internal/bytesize"
	"gpufs/internal/memory"
)

// Amount is a size, or a share of the device (of RAM, for HostSize). The zero Amount means the default.
type Amount = bytesize.Amount

// Bytes and Percent make Amounts.
var (
	Bytes   = bytesize.Bytes
	Percent = bytesize.Percent
)

// Options are the flags of gpufs mount. The zero value of each is its default.
type Options struct {
	Size, KeepFree, Reserve, HostSize Amount

	Backend    string // "vmm" or "um"
	NoCache    bool
	Spill      bool
	MaxFiles   int64
	AllowOther bool
	// MetricsAddr is the host:port on which to serve Prometheus metrics.
	MetricsAddr string
	// Root is the root directory's owner and permissions. Nil is this user, and 0755.
	Root *Root
	Log  logrus.FieldLogger
}

// Root describes the root directory.
type Root struct{ UID, GID, Mode uint32 }

// DefaultRoot is as in tmpfs, but for the mode.
func DefaultRoot() Root { return Root{uint32(os.Getuid()), uint32(os.Getgid()), 0o755} }

const (
	// ramPerFile sets the default for MaxFiles as tmpfs does. A file takes far less.
	ramPerFile = 8 << 10
	// spareDescriptors are for the driver, connections in progress and the like.
	spareDescriptors = 512
)

func (o Options) maxFiles() int64 { return cmp.Or(o.MaxFiles, host.RAM()/ramPerFile) }

func (o Options) limits(dev device.Info) (memory.Limits, error) {
	size, keepFree := Percent(100), Bytes(bytesize.GiB)
	if dev.UUID == device.HostUUID {
		size = Percent(50)
	}
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return memory.Limits{}, err
	}
	allowed := int64(min(files.Cur, 1<<30))
	limits := memory.Limits{
		Size:        device.RoundUp(min(o.Size.Or(size).Of(dev.Total), dev.Total), device.Granularity),
		KeepFree:    o.KeepFree.Or(keepFree).Of(dev.Total),
		Reserve:     device.RoundUp(o.Reserve.Of(dev.Total), device.Granularity),
		HostSize:    o.HostSize.Or(Percent(50)).Of(host.RAM()),
		Descriptors: allowed - min(spareDescriptors, allowed/2),
		NoCache:     o.NoCache,
	}
	switch {
	case limits.Size == 0:
		return limits, fmt.Errorf("--size %v leaves no room for files; leave it out to use the whole device", o.Size)
	case limits.KeepFree >= dev.Total:
		return limits, fmt.Errorf("--keep-free %s is all of the device's %s; lower it", bytesize.Format(limits.KeepFree), bytesize.Format(dev.Total))
	case limits.Reserve > limits.Size:
		return limits, fmt.Errorf("--reserve %v is more than the mount's size, %s; lower it", o.Reserve, bytesize.Format(limits.Size))
	case limits.Reserve > 0 && o.NoCache:
		return limits, fmt.Errorf("--reserve %v is a cache, which --no-cache forbids; use one of them", o.Reserve)
	}
	return limits, nil
}
