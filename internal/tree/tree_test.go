package tree

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const (
	dirMode  = unix.S_IFDIR | 0o755
	fileMode = unix.S_IFREG | 0o644
	linkMode = unix.S_IFLNK | 0o777
)

var newRoot = Restore{Inode: Inode{Attr: Attr{ID: Root, Mode: dirMode}}}

func apply(t *testing.T, tree *Tree, records ...Record) (last Attr) {
	t.Helper()
	for _, record := range records {
		var err error
		last, err = tree.Apply(record)
		require.NoError(t, err, "%+v", record)
	}
	return last
}

func rooted(t *testing.T, maxFiles int64) *Tree {
	tree := New(maxFiles)
	apply(t, tree, newRoot)
	return tree
}

func TestRefusals(t *testing.T) {
	const dir, file, sub, removed, missing = 2, 3, 4, 5, 99
	tree := rooted(t, 100)
	apply(t, tree,
		Create{Parent: Root, Name: "dir", Mode: dirMode},
		Create{Parent: Root, Name: "file", Mode: fileMode},
		Create{Parent: dir, Name: "sub", Mode: dirMode},
		Create{Parent: Root, Name: "removed", Mode: dirMode},
		Remove{Parent: Root, Name: "removed", Dir: true},
		Create{Parent: Root, Name: strings.Repeat("n", MaxName), Mode: fileMode},
		SetXattr{Inode: file, Name: "user.a", Value: new("")},
	)
	before := describe(tree)
	for errno, records := range map[unix.Errno][]Record{
		unix.EEXIST: {
			Create{Parent: Root, Name: "file"},
			Link{Parent: Root, Name: "dir", Inode: file},
			SetXattr{Inode: file, Name: "user.a", Value: new("b"), Flags: unix.XATTR_CREATE},
		},
		unix.ENOENT: {
			Create{Parent: missing, Name: "a"},
			Create{Parent: removed, Name: "a"},
			Link{Parent: Root, Name: "a", Inode: removed},
			Remove{Parent: Root, Name: "a"},
			Rename{Parent: Root, Name: "file", NewParent: removed, NewName: "a"},
			SetAttr{Inode: missing},
			SetContents{Inode: missing},
			Forget{Inode: missing},
		},
		unix.ENOTDIR: {
			Create{Parent: file, Name: "a"},
			Remove{Parent: Root, Name: "file", Dir: true},
			Rename{Parent: Root, Name: "dir", NewParent: Root, NewName: "file"},
		},
		unix.EISDIR: {
			Remove{Parent: dir, Name: "sub"},
			Rename{Parent: Root, Name: "file", NewParent: dir, NewName: "sub"},
			Link{Parent: Root, Name: "a", Inode: dir},
		},
		unix.ENOTEMPTY: {
			Remove{Parent: Root, Name: "dir", Dir: true},
			Rename{Parent: dir, Name: "sub", NewParent: Root, NewName: "dir"},
		},
		unix.EINVAL: {
			Create{Parent: Root, Name: ".."},
			Create{Parent: Root, Name: "a/b"},
			Rename{Parent: Root, Name: "dir", NewParent: sub, NewName: "a"},
			SetContents{Inode: dir},
			Forget{Inode: file},
			newRoot,
		},
		unix.ENAMETOOLONG: {Create{Parent: Root, Name: strings.Repeat("n", MaxName+1)}},
		unix.ENODATA:      {SetXattr{Inode: file, Name: "user.b", Value: new(""), Flags: unix.XATTR_REPLACE}},
		unix.ENOSPC:       {SetXattr{Inode: file, Name: "user.b", Value: new(strings.Repeat("v", MaxXattrBytes))}},
	} {
		for _, record := range records {
			_, err := tree.Apply(record)
			assert.ErrorIs(t, err, errno, "%.200v", record)
		}
	}
	assert.Equal(t, before, describe(tree))
}

func TestNoIDIsUsedTwice(t *testing.T) {
	exhausted := rooted(t, 100)
	apply(t, exhausted, Begin{LastID: math.MaxUint64})
	for _, tree := range []*Tree{exhausted, New(100)} {
		_, err := tree.Apply(Create{})
		assert.ErrorIs(t, err, unix.EINVAL)
	}
}

func TestMaxFilesCountsNames(t *testing.T) {
	tree := rooted(t, 2)
	file := apply(t, tree, Create{Parent: Root, Name: "a", Mode: fileMode}).ID
	apply(t, tree, Link{Parent: Root, Name: "b", Inode: file})
	for _, record := range []Record{Create{Parent: Root, Name: "c"}, Link{Parent: Root, Name: "c", Inode: file}} {
		_, err := tree.Apply(record)
		assert.ErrorIs(t, err, unix.ENOSPC)
	}
	apply(t, tree,
		Rename{Parent: Root, Name: "a", NewParent: Root, NewName: "c"},
		Remove{Parent: Root, Name: "c"},
		Create{Parent: Root, Name: "d"},
	)
}

func TestAttributesAndLinksShareABudget(t *testing.T) {
	tree, target := rooted(t, 1000), strings.Repeat("t", 4096)
	var last ID
	for i := range leastBudget / len(target) {
		last = apply(t, tree, Create{Parent: Root, Name: fmt.Sprint(i), Mode: linkMode, Data: target}).ID
	}
	xattr := SetXattr{Inode: Root, Name: "user.a", Value: new("")}
	for _, record := range []Record{xattr, Create{Parent: Root, Name: "a", Mode: linkMode, Data: "t"}} {
		_, err := tree.Apply(record)
		assert.ErrorIs(t, err, unix.ENOSPC)
	}
	apply(t, tree, Remove{Parent: Root, Name: fmt.Sprint(last - 2)}, Forget{Inode: last}, xattr)
}

func TestTheLargestLimitOnFilesLeavesALargeBudget(t *testing.T) {
	apply(t, rooted(t, math.MaxInt64), Create{Parent: Root, Name: "a", Mode: linkMode, Data: strings.Repeat("t", 2*leastBudget)})
}

func TestSetIDRules(t *testing.T) {
	const setID = unix.S_ISUID | unix.S_ISGID
	tree := rooted(t, 100)
	apply(t, tree, SetAttr{Inode: Root, Permissions: new(uint32(unix.S_ISGID | 0o775)), GID: new(uint32(7))})
	dir := apply(t, tree, Create{Parent: Root, Name: "dir", Mode: dirMode, GID: 1})
	assert.Equal(t, []uint32{7, dirMode | unix.S_ISGID}, []uint32{dir.GID, dir.Mode})

	for before, after := range map[uint32]uint32{
		unix.S_IFREG | setID | 0o755: unix.S_IFREG | 0o755,
		fileMode | setID:             fileMode | unix.S_ISGID,
		dirMode | setID:              dirMode | setID,
	} {
		node := apply(t, tree, Create{Parent: Root, Name: fmt.Sprint(before), Mode: before})
		assert.Equal(t, after, apply(t, tree, SetAttr{Inode: node.ID, DropSetID: true}).Mode)
	}
}

type failingLog struct{ error }

func (l failingLog) Append(Record, int64, iter.Seq[Record]) error { return l.error }

func TestAChangeThatCannotBeLoggedIsNotMade(t *testing.T) {
	tree, full := rooted(t, 100), errors.New("full")
	before := describe(tree)
	tree.KeepIn(failingLog{full})
	_, err := tree.Apply(Create{Parent: Root, Name: "a"})
	assert.ErrorIs(t, err, full)
	assert.Equal(t, before, describe(tree))
}
