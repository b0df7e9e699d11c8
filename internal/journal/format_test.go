package journal

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gpufs/internal/tree"
)

// The files in testdata stand for mounts that are running. They hold every kind of record, and must
// never be written again: a change that this test refuses needs a new Version, and a reader for the old.

func golden(t testing.TB, name string) []byte {
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return data
}

func listing(names *tree.Tree) string {
	text := fmt.Sprintf("generation %d, last inode %d\n", names.Generation(), names.LastID())
	for id := tree.Root; id <= names.LastID(); id++ {
		if n, err := names.Inode(id); err == nil {
			text += fmt.Sprintf("%d: mode %o, owner %d:%d, rdev %d, links %d, size %d in %d, unsynced %t, lost in %d\n\tdata %q\n",
				id, n.Mode, n.UID, n.GID, n.Rdev, n.Links, n.Size, n.Allocated, n.Unsynced, n.LostIn, n.Data)
			for _, stamp := range []tree.Time{n.Atime, n.Mtime, n.Ctime} {
				text += fmt.Sprintf("\ttime %d.%09d\n", stamp.Sec, stamp.Nsec)
			}
			for _, xattr := range n.Xattrs {
				text += fmt.Sprintf("\t%s=%q\n", xattr.Name, xattr.Value)
			}
		}
	}
	names.Walk(tree.Root, func(parent string, entry tree.Entry) bool {
		text += fmt.Sprintf("%q in %q is %d, at %d\n", entry.Name, parent, entry.ID, entry.Cookie)
		return true
	})
	return text
}

func TestVersion1StillReplays(t *testing.T) {
	data := golden(t, "version1.journal")
	names, end, err := replay(data)
	require.NoError(t, err)
	assert.Len(t, data, int(end))
	assert.Equal(t, string(golden(t, "version1.txt")), listing(names))
}

func FuzzReplay(f *testing.F) {
	f.Add(golden(f, "version1.journal"))
	f.Fuzz(func(t *testing.T, data []byte) {
		names, end, _ := replay(data)
		require.LessOrEqual(t, end, int64(len(data)))
		// Whatever was accepted must be a tree that a snapshot rebuilds.
		rebuilt := tree.New(maxFiles)
		for record := range names.Snapshot {
			_, err := rebuilt.Apply(record)
			require.NoError(t, err)
		}
		require.Equal(t, contents(names), contents(rebuilt))
	})
}
