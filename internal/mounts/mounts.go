// Package mounts finds and ends gpufs mounts from outside. It makes no call on a mount, so it works on
// one that is dead, hung or someone else's.
package mounts

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"gpufs/fs"
	"gpufs/internal/rundir"
)

// Mount is a gpufs mount.
type Mount struct {
	*mountinfo.Info
	Owner int
}

// RealPath is a path as the mount table would show it.
func RealPath(path string) (string, error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", &os.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	return os.Readlink(fmt.Sprintf("/proc/self/fd/%d", fd))
}

// Within reports whether one real path is at or below another.
func Within(dir, path string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }

// At returns the mount on a directory.
func At(dir string) (*Mount, error) {
	path, err := RealPath(dir)
	if err != nil {
		return nil, err
	}
	info, err := fs.MountAt(path)
	if err != nil {
		return nil, err
	}
	if info == nil || info.FSType != fs.Type {
		return nil, fmt.Errorf("%q is not a gpufs mount point; findmnt -t %s lists them", dir, fs.Type)
	}
	mount := &Mount{Info: info}
	for option := range strings.SplitSeq(info.VFSOptions, ",") {
		if uid, ok := strings.CutPrefix(option, "user_id="); ok {
			mount.Owner, err = strconv.Atoi(uid)
		}
	}
	return mount, err
}

// ControlSocket is where the daemon listens.
func (m *Mount) ControlSocket() string { return rundir.Control(m.Owner, m.Major, m.Minor) }

// SupervisorSocket is where the supervisor listens.
func (m *Mount) SupervisorSocket() string { return rundir.Supervisor(m.Owner, m.Major, m.Minor) }

// CheckPoint returns a directory's real path, or says why nothing should be mounted on it.
func CheckPoint(dir string) (string, error) {
	path, err := RealPath(dir)
	if errors.Is(err, os.ErrNotExist) {
		return "", fmt.Errorf("the mount point %q does not exist; make it with mkdir", dir)
	} else if err != nil {
		return "", err
	}
	if mount, err := fs.MountAt(path); err != nil {
		return "", err
	} else if mount != nil && mount.FSType == fs.Type {
		return "", fmt.Errorf("%q is busy: gpufs is already mounted there; use another directory, or gpufs unmount it", dir)
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, unix.ENOTCONN):
		return "", fmt.Errorf("%q is busy with a dead mount; clear it with fusermount3 -u", dir)
	case err == nil && !info.IsDir():
		return "", fmt.Errorf("the mount point %q is not a directory", dir)
	}
	return path, err
}
