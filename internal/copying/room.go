package copying

import (
	"context"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/bytesize"
	"gpufs/internal/memory"
	"gpufs/internal/protocol"
)

// demand is the room that a plan takes.
type demand struct {
	total   int64 // if nothing were freed
	peak    int64 // a file that is replaced goes only once its successor is whole
	largest int64
	names   uint64
}

// checkRoom refuses a plan that does not fit the filesystem of a directory.
func (p *Plan) checkRoom(dir string) error {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil || fs.Blocks == 0 {
		return nil // it has no limit, or the copy will say what is wrong
	}
	socket, err := protocol.SocketOf(dir)
	isGpufs := err == nil
	need, room := p.demand(fs.Frsize, isGpufs), int64(fs.Bavail)*fs.Frsize
	p.tight = need.total > room
	if need.peak > room && isGpufs {
		room += spillRoom(socket, need.largest)
	}
	switch {
	case need.peak > room:
		return fmt.Errorf("no space in %q: the copy needs %s, and %s is free; nothing was copied", dir, bytesize.Format(need.peak), bytesize.Format(room))
	case fs.Files > 0 && need.names > fs.Ffree:
		return fmt.Errorf("no space in %q: the copy needs %d more files, and %d are allowed; nothing was copied", dir, need.names, fs.Ffree)
	}
	return nil
}

func (p *Plan) demand(block int64, isGpufs bool) demand {
	need := demand{names: uint64(len(p.dirs))}
	var freed int64
	for _, e := range p.files {
		if e.inPlace() {
			continue
		}
		size := device.RoundUp(e.info.Size(), block)
		if isGpufs && size > memory.MaxBlock {
			size = device.RoundUp(size, device.Granularity)
		}
		need.total += size
		need.peak, need.largest = max(need.peak, need.total-freed), max(need.largest, size)
		if e.old == nil {
			need.names++
		} else if old := e.old.Sys().(*syscall.Stat_t); old.Nlink == 1 {
			freed += old.Blocks * unix.S_BLKSIZE
		}
	}
	return need
}

// spillRoom is what a mount can gain by parking files. Each new file is whole on the GPU at first.
func spillRoom(socket string, largest int64) int64 {
	status, err := protocol.AskStatus(context.Background(), socket, true)
	if err != nil || !status.Host.Spill || largest > status.Memory.InFiles+status.Memory.Free {
		return 0
	}
	return status.Host.Limit - status.Host.Parked
}
