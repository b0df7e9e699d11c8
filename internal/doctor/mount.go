package doctor

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/fs"
	"gpufs/internal/mounts"
)

var (
	fuseCheck = check{
		name:   "FUSE",
		remedy: "install fuse3, and let this user open /dev/fuse; a container needs --device /dev/fuse --cap-add SYS_ADMIN",
	}
	readAheadCheck = check{
		name: "read-ahead", optional: true,
		remedy: "mount as root with /sys writable, or after mounting: echo 4096 | sudo tee /sys/class/bdi/$(mountpoint -d DIR)/read_ahead_kb",
	}
	directMapCheck = check{
		name: "direct mmap", optional: true,
		remedy: "use Linux 6.6 or later; until then read-write handles go through the page cache, which is slower",
	}
)

// sample is what the checks store and expect back.
var sample = []byte("gpufs doctor")

// tryMount mounts host memory, so that what it finds does not depend on the GPU.
func (r *report) tryMount(program string) (cleanUp error) {
	dir, err := os.MkdirTemp("", "gpufs-doctor-")
	if err != nil {
		return err
	}
	defer os.Remove(dir)

	file := filepath.Join(dir, "sample")
	if err = run(program, "mount", "--device", device.HostUUID, "--keep-free", "0", dir); err == nil {
		defer func() { cleanUp = run(program, "unmount", "--force", dir) }()
		err = storeSample(file)
	}
	if !r.add(fuseCheck, "mounted a filesystem, wrote a file and read it back", err) {
		r.skip(fuseCheck, readAheadCheck, directMapCheck)
		return nil
	}
	r.add(readAheadCheck, "raised for a new mount", checkReadAhead(dir))
	r.add(directMapCheck, "mapped a file that bypasses the page cache", mapDirect(file))
	return nil
}

func run(program string, args ...string) error {
	output, err := exec.Command(program, args...).CombinedOutput()
	if err != nil && len(output) > 0 {
		return errors.New(strings.TrimPrefix(strings.TrimSpace(string(output)), "gpufs: "))
	}
	return err
}

func storeSample(path string) error {
	if err := os.WriteFile(path, sample, 0o600); err != nil {
		return err
	}
	stored, err := os.ReadFile(path)
	return cmp.Or(err, expectSample(stored))
}

func expectSample(got []byte) error {
	if !bytes.Equal(got, sample) {
		return fmt.Errorf("wrote %q and read back %q", sample, got)
	}
	return nil
}

func checkReadAhead(dir string) error {
	mount, err := mounts.At(dir)
	if err == nil && !(fs.Identity{Major: mount.Major, Minor: mount.Minor}).ReadsFarAhead() {
		return errors.New("a new mount cannot raise it, so reads through the page cache are slower")
	}
	return err
}

func mapDirect(path string) error {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECT, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	mapped, err := unix.Mmap(int(file.Fd()), 0, len(sample), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return fmt.Errorf("cannot map a file that bypasses the page cache: %w", err)
	}
	return errors.Join(expectSample(mapped), unix.Munmap(mapped))
}
