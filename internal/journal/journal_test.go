package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/internal/memory/memorytest"
	"gpufs/internal/tree"
)

const maxFiles = 1 << 20

// daemon is a tree and its journal.
type daemon struct {
	t       testing.TB
	tree    *tree.Tree
	keeper  *memorytest.Keeper
	journal *Journal
	doubt   Doubt
}

func start(t testing.TB) *daemon {
	d := &daemon{t: t, tree: tree.New(maxFiles), keeper: memorytest.NewKeeper(t)}
	d.apply(tree.Restore{Inode: tree.Inode{Attr: tree.Attr{ID: tree.Root, Mode: unix.S_IFDIR}}})
	var err error
	d.journal, err = Start(d.tree, d.keeper)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.journal.Close()) })
	return d
}

func (d *daemon) apply(record tree.Record) tree.ID {
	attr, err := d.tree.Apply(record)
	require.NoError(d.t, err)
	return attr.ID
}

// create makes a file whose record is at least this long.
func (d *daemon) create(name string, size int) tree.ID {
	return d.apply(tree.Create{Parent: tree.Root, Name: name, Mode: unix.S_IFLNK, Data: strings.Repeat("x", size)})
}

func (d *daemon) remove(name string) {
	d.apply(tree.Forget{Inode: d.apply(tree.Remove{Parent: tree.Root, Name: name})})
}

func (d *daemon) restart() {
	require.NoError(d.t, d.journal.Close())
	var kept map[string]*os.File
	var err error
	d.keeper, kept = d.keeper.Succeed()
	d.tree = tree.New(maxFiles)
	d.journal, d.doubt, err = Resume(d.tree, d.keeper, kept)
	require.NoError(d.t, err)
	require.Empty(d.t, kept)
	require.Len(d.t, d.keeper.Keys(), 1)
}

func (d *daemon) requireReplays() {
	before := contents(d.tree)
	d.restart()
	require.Equal(d.t, before, contents(d.tree))
}

func (d *daemon) bytes() []byte {
	data, err := io.ReadAll(io.NewSectionReader(d.journal.file, 0, 1<<40))
	require.NoError(d.t, err)
	return data
}

func contents(t *tree.Tree) (records []string) {
	for record := range t.Snapshot {
		records = append(records, string(tree.AppendRecord(nil, record)))
	}
	slices.Sort(records)
	return records
}

func TestItsSizeFollowsTheTree(t *testing.T) {
	const size, files = 16 << 10, 1000
	d := start(t)
	for range files {
		d.create("passing", size)
		d.remove("passing")
		require.Less(t, d.journal.size, int64(leastGrowth+4*size), "history should not pile up")
	}
	d.requireReplays()

	before := d.journal.number
	for i := range files {
		d.create(fmt.Sprint(i), size)
	}
	assert.LessOrEqual(t, d.journal.number-before, uint64(3), "a growing tree should seldom be rewritten")
	d.requireReplays()

	for i := range files {
		d.remove(fmt.Sprint(i))
	}
	assert.LessOrEqual(t, len(d.bytes()), leastGrowth, "it should shrink with the tree")
	d.requireReplays()
}

func TestTheOldJournalServesWhileANewOneCannotBeKept(t *testing.T) {
	d := start(t)
	churn := func(bytes int) {
		for range bytes / (64 << 10) {
			d.create("passing", 64<<10)
			d.remove("passing")
		}
	}
	d.keeper.Refuse(errors.New("full"))
	churn(2 * leastGrowth)
	d.create("lasting", 1)
	assert.Greater(t, len(d.bytes()), 2*leastGrowth)

	d.keeper.Refuse(nil)
	churn(3 * leastGrowth / 2)
	assert.Less(t, len(d.bytes()), leastGrowth)
	d.requireReplays()
}

func TestOfTwoJournalsTheNewerCounts(t *testing.T) {
	d := start(t)
	older, err := os.Open(os.DevNull)
	require.NoError(t, err)
	defer older.Close()
	require.NoError(t, d.keeper.Keep("records 0", older))
	d.create("a", 1)
	d.requireReplays()
}

func TestATornLastRecordIsDropped(t *testing.T) {
	d := start(t)
	d.create("whole", 1)
	before, whole := contents(d.tree), d.journal.size
	for written := range int64(200) {
		d.create("torn", 200)
		require.NoError(t, d.journal.file.Truncate(whole+written))
		d.restart()
		require.Equal(t, before, contents(d.tree))
	}
	d.create("next", 1) // shorter than what was torn
	d.requireReplays()
}

func TestTheLastChangesAreInDoubt(t *testing.T) {
	d := start(t)
	var last tree.ID
	for i := range 2 * inDoubt {
		last = d.create(fmt.Sprint(i), 1)
	}
	d.apply(tree.Rename{Parent: tree.Root, Name: "0", NewParent: tree.Root, NewName: "moved"})
	d.restart()
	require.Len(t, d.doubt.Names, inDoubt)
	assert.Equal(t, []tree.Name{{Parent: tree.Root, Name: "0"}, {Parent: tree.Root, Name: "moved"}}, d.doubt.Names[inDoubt-2:])
	assert.Contains(t, d.doubt.Inodes, last)
}

func replay(data []byte) (*tree.Tree, int64, error) {
	names := tree.New(maxFiles)
	end, _, err := Replay(names, bytes.NewReader(data), int64(len(data)))
	return names, end, err
}

func TestWhatCannotBeReadIsRefused(t *testing.T) {
	for data, reason := range map[string]string{
		"":                            "no header",
		"gpufs state 1":               "no header",
		"gpufs state 2\n":             "has version 2, and this gpufs reads version 1",
		"gpufs state 1\n\x01\xff":     "at byte 14: a record of an unknown kind",
		"gpufs state 1\n\x02\x03\xff": "a damaged Create record",
	} {
		_, _, err := replay([]byte(data))
		assert.ErrorContains(t, err, reason)
	}
}
