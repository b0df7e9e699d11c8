package fs

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"gpufs/internal/fdpass"
)

// Type is how a mount shows in the mount table.
const Type = "fuse.gpufs"

// Connection is the kernel's end of a mount. It lasts while any process holds File or a clone of it.
type Connection struct {
	File *os.File
	Identity
}

// Identity is what a process that inherits a connection must be told.
type Identity struct {
	Major, Minor int // the mount's device number
	// MapsDirect is whether the kernel can mmap a handle that bypasses the page cache.
	MapsDirect bool
}

// keyFormat names a connection among kept descriptors. It is part of the saved format.
const keyFormat = "fuse %d:%d %t"

// Key names the connection among kept descriptors.
func (id Identity) Key() string { return fmt.Sprintf(keyFormat, id.Major, id.Minor, id.MapsDirect) }

// Inherit finds the connection among kept descriptors, or returns nil.
func Inherit(files map[string]*os.File) *Connection {
	for key, file := range files {
		c := Connection{File: file}
		if _, err := fmt.Sscanf(key, keyFormat, &c.Major, &c.Minor, &c.MapsDirect); err == nil {
			return &c
		}
	}
	return nil
}

// Mount mounts on a directory, whose path must be absolute and free of symbolic links.
// Calls on the mount wait until the connection is served.
func Mount(dir string, allowOther bool) (*Connection, error) {
	// The handshake's limit is in pages, and does not bind a read into the kernel's own memory.
	options := fmt.Sprintf("fsname=gpufs,subtype=gpufs,default_permissions,noatime,max_read=%d", maxRead)
	if allowOther {
		options += ",allow_other"
	}
	file, err := receiveDevice(options, dir)
	if err != nil {
		return nil, err
	}
	c := &Connection{File: file}
	c.MapsDirect, err = handshake(int(file.Fd()))
	mount, errFind := MountAt(dir)
	if err == nil && mount == nil {
		err = errors.Join(errors.New("the mount is gone"), errFind)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close(), Unmount(dir, true))
	}
	c.Major, c.Minor = mount.Major, mount.Minor
	c.raiseReadAhead()
	return c, nil
}

// receiveDevice has fusermount3 mount, and send back its descriptor of /dev/fuse.
func receiveDevice(options, dir string) (*os.File, error) {
	ours, theirs, err := fdpass.Pair()
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	if err := errors.Join(fusermount(theirs, "-o", options, "--", dir), theirs.Close()); err != nil {
		return nil, err
	}
	_, files, err := fdpass.Receive(ours, make([]byte, 1), 1)
	if len(files) == 0 {
		return nil, errors.Join(errors.New("fusermount3 sent no descriptor"), err, Unmount(dir, true))
	}
	return files[0], nil
}

func fusermount(socket *os.File, args ...string) error {
	helper := exec.Command("fusermount3", args...)
	if socket != nil {
		helper.ExtraFiles, helper.Env = []*os.File{socket}, append(os.Environ(), "_FUSE_COMMFD=3")
	}
	output, err := helper.CombinedOutput()
	switch said := string(bytes.TrimSpace(output)); {
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("fusermount3 is not on the PATH; install the fuse3 package")
	case err != nil && strings.Contains(said, "/dev/fuse"):
		return fmt.Errorf("%s; make /dev/fuse usable (modprobe fuse, chmod 666 /dev/fuse, or --device /dev/fuse for a container)", said)
	case err != nil && said != "":
		return errors.New(said)
	}
	return err
}

// Unmount fails while the mount is in use, unless it is lazy: then the mount leaves the directory at
// once, and lasts until its last user is done.
func Unmount(dir string, lazy bool) error {
	if lazy {
		return fusermount(nil, "-u", "-z", "--", dir)
	}
	return fusermount(nil, "-u", "--", dir)
}

// MountAt returns the topmost mount of any type on a directory, or nil. It makes no call on the mount.
func MountAt(dir string) (*mountinfo.Info, error) {
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != dir, false })
	if len(mounts) == 0 {
		return nil, err
	}
	return mounts[len(mounts)-1], nil
}

// Detach takes this mount off a directory, even if it is in use, unless it is there no longer.
func (id Identity) Detach(dir string) error {
	mount, err := MountAt(dir)
	if mount == nil || mount.Major != id.Major || mount.Minor != id.Minor {
		return err
	}
	return Unmount(dir, true)
}

// clone returns another descriptor of the connection. When that is closed, or its process dies, the
// kernel fails the requests that were read from it, and keeps the rest.
func (c *Connection) clone() (*os.File, error) {
	const devIoctlClone = 0x8004e500
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot open /dev/fuse: %w", err)
	}
	// Wrapped while it still blocks, so that Go keeps it out of its poller and leaves its mode alone.
	file := os.NewFile(uintptr(fd), "/dev/fuse")
	if err := errors.Join(unix.IoctlSetPointerInt(fd, devIoctlClone, int(c.File.Fd())), unix.SetNonblock(fd, true)); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot clone the FUSE connection: %w", err), file.Close())
	}
	return file, nil
}
