package bench

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"gpufs/fs"
)

// userGroup repeats the reads with the read-ahead of an ordinary user, who cannot raise it.
func userGroup(s *suite) error {
	m, err := s.mount()
	if err != nil {
		return err
	}
	if err := resetReadAhead(m.root); err != nil {
		return err
	}
	newStream(s, m).reads()
	return nil
}

func resetReadAhead(root string) error {
	const kernelDefault = "128"
	var stat unix.Stat_t
	if err := unix.Stat(root, &stat); err != nil {
		return pathError("stat", root, err)
	}
	setting := fs.Identity{Major: int(unix.Major(stat.Dev)), Minor: int(unix.Minor(stat.Dev))}.ReadAheadFile()
	current, err := os.ReadFile(setting)
	if errors.Is(err, os.ErrNotExist) || strings.TrimSpace(string(current)) == kernelDefault {
		return nil // the daemon could not raise it either
	}
	return os.WriteFile(setting, []byte(kernelDefault), 0)
}
