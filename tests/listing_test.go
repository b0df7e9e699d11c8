package tests

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

var listingCases = []posixCase{
	listingAgreesWithStat,
	listingIsRightWhileTheDirectoryChanges,
	removingWhileListingMissesNothing,
	listingResumesAndRewinds,
}

// dirent is a linux_dirent64. Package os hides the dot entries, the inode and the offset.
type dirent struct {
	name  string
	inode uint64
	next  int64
	kind  uint8
}

func openDir(t *testing.T, name string) *os.File {
	dir, err := os.Open(name)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, dir.Close()) })
	return dir
}

// entries reads a few entries with each system call, so that a change falls between two of them.
func entries(t *testing.T, dir *os.File) func(yield func(dirent) bool) {
	return func(yield func(dirent) bool) {
		buffer := make([]byte, 512)
		for {
			n, err := unix.Getdents(fd(dir), buffer)
			require.NoError(t, err)
			if n == 0 {
				return
			}
			for record := buffer[:n]; len(record) > 0; record = record[binary.NativeEndian.Uint16(record[16:]):] {
				if !yield(dirent{
					inode: binary.NativeEndian.Uint64(record),
					next:  int64(binary.NativeEndian.Uint64(record[8:])),
					kind:  record[18],
					name:  unix.ByteSliceToString(record[19:]),
				}) {
					return
				}
			}
		}
	}
}

// populate makes enough files that no single FUSE reply holds them all.
func populate(t *testing.T) (names []string) {
	for i := range 400 {
		names = append(names, fmt.Sprintf("%0100d", i))
		require.NoError(t, unix.Mknod(names[i], unix.S_IFREG|0o644, 0))
	}
	return names
}

func listingAgreesWithStat(t *testing.T) {
	mkdir(t, "before", "after", "before/dir", "before/dir/sub")
	require.NoError(t, os.Rename("before/dir", "after/dir")) // changes what .. is
	t.Chdir("after/dir")
	put(t, "file", nil)
	require.NoError(t, os.Symlink("file", "symlink"))
	require.NoError(t, unix.Mkfifo("fifo", 0o644))

	var names []string
	for entry := range entries(t, openDir(t, ".")) {
		stat := lstat(t, entry.name)
		assert.Equal(t, stat.Ino, entry.inode, entry.name)
		assert.EqualValues(t, stat.Mode>>12, entry.kind, entry.name)
		names = append(names, entry.name)
	}
	assert.ElementsMatch(t, []string{".", "..", "sub", "file", "symlink", "fifo"}, names)
}

// POSIX leaves open whether a name added or removed meanwhile is listed. Every other name is, once.
func listingIsRightWhileTheDirectoryChanges(t *testing.T) {
	var stable, doomed []string
	for pair := range slices.Chunk(populate(t), 2) {
		stable, doomed = append(stable, pair[0]), append(doomed, pair[1])
	}
	seen := map[string]int{}
	for entry := range entries(t, openDir(t, ".")) {
		seen[entry.name]++
		require.Equal(t, 1, seen[entry.name], "%s is listed twice", entry.name)
		if len(doomed) > 0 {
			require.NoError(t, os.Remove(doomed[0]))
			put(t, fmt.Sprint([]string{"+", "z"}[len(doomed)%2], len(doomed)), nil) // sorts first or last
			doomed = doomed[1:]
		}
	}
	for _, name := range stable {
		require.Contains(t, seen, name)
	}
}

func removingWhileListingMissesNothing(t *testing.T) {
	populate(t)
	for entry := range entries(t, openDir(t, ".")) {
		if entry.kind == unix.DT_REG {
			require.NoError(t, os.Remove(entry.name))
		}
	}
	assert.Empty(t, list(t, "."))
}

func listingResumesAndRewinds(t *testing.T) {
	populate(t)
	dir := openDir(t, ".")
	all := slices.Collect(entries(t, dir))
	for _, last := range []int{300, 0, 17, len(all) - 2} {
		require.NoError(t, errorOf(dir.Seek(all[last].next, io.SeekStart)))
		require.Equal(t, all[last+1:], slices.Collect(entries(t, dir)))
	}

	put(t, "new", nil)
	require.NoError(t, errorOf(dir.Seek(0, io.SeekStart)))
	assert.Len(t, slices.Collect(entries(t, dir)), len(all)+1)
}
