package load

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	noteName    = "user.note"
	backendName = "user.gpufs.backend"
)

// errStaleName means that the kernel remembers a name otherwise than the daemon lists it.
var errStaleName = errors.New("a lookup disagrees with the listing")

// observe returns a record of what a client's directory really holds.
func observe(dir string) (record, error) {
	var listed []string
	for _, parent := range []string{".", "sub"} {
		entries, err := os.ReadDir(filepath.Join(dir, parent))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			name := filepath.Join(parent, entry.Name())
			if listed = append(listed, name); name != "sub" && !slices.Contains(names, name) {
				return nil, fmt.Errorf("%w: nobody made %q", errWrong, name)
			}
		}
	}

	found, byInode := record{}, map[uint64]*file{}
	for _, name := range names {
		path := filepath.Join(dir, name)
		var stat unix.Statx_t
		err := unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_FORCE_SYNC, unix.STATX_BASIC_STATS, &stat)
		switch absent := errors.Is(err, unix.ENOENT); {
		case err != nil && !absent:
			return nil, err
		case absent == slices.Contains(listed, name) || !absent && stat.Nlink == 0:
			return nil, fmt.Errorf("%s: %w", name, errStaleName)
		case absent:
			continue
		case byInode[stat.Ino] == nil:
			if byInode[stat.Ino], err = observeFile(path, uint32(stat.Mode)); err != nil {
				return nil, err
			}
		}
		found[name] = byInode[stat.Ino]
	}
	return found, nil
}

func observeFile(path string, mode uint32) (*file, error) {
	data, errData := os.ReadFile(path)
	note, errNote := getxattr(path, noteName)
	backend, err := getxattr(path, backendName)
	return &file{data, attributes{mode: mode & 0o777, note: note, managed: backend == "um"}}, errors.Join(errData, errNote, err)
}

// getxattr returns nothing for an attribute that is not set.
func getxattr(path, name string) (string, error) {
	var value [64]byte
	size, err := unix.Getxattr(path, name, value[:])
	if errors.Is(err, unix.ENODATA) {
		return "", nil
	}
	return string(value[:max(size, 0)]), err
}
