package tree

import (
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// describe lists everything that can be learned of a tree, or that decides its future.
func describe(tree *Tree) []string {
	lines := []string{fmt.Sprint(tree.lastID, tree.generation, tree.names, tree.spent)}
	for _, id := range slices.Sorted(maps.Keys(tree.inodes)) {
		lines = append(lines, fmt.Sprintf("%+v", *tree.inodes[id]))
		err := tree.List(id, 0, func(entry Entry) bool {
			lines = append(lines, fmt.Sprintf("\t%q %d %d", entry.Name, entry.Cookie, entry.ID))
			return true
		})
		if err == nil {
			lines = append(lines, fmt.Sprint("\tup to ", tree.dirs[id].lastCookie))
		}
	}
	return lines
}

// checkCounts counts again all that the tree keeps count of.
func checkCounts(t *testing.T, tree *Tree) {
	links := map[ID]uint32{Root: 2}
	var names, spent int64
	parents := map[string]ID{"": Root}
	tree.Walk(Root, func(parent string, entry Entry) bool {
		names++
		if links[entry.ID]++; entry.IsDir() {
			links[entry.ID]++
			links[parents[parent]]++
			parents[path.Join(parent, entry.Name)] = entry.ID
			require.Equal(t, parents[parent], tree.dirs[entry.ID].parent)
		}
		return true
	})
	for node := range tree.Inodes {
		spent += budgetOf(&node)
		require.Equal(t, links[node.ID], node.Links, "the links of %d", node.ID)
	}
	require.Equal(t, []int64{names, spent}, []int64{tree.names, tree.spent})
}

type encodedLog [][]byte

func (l *encodedLog) Append(record Record, _ int64, _ iter.Seq[Record]) error {
	*l = append(*l, AppendRecord(nil, record))
	return nil
}

func (l *encodedLog) replay(t *testing.T, maxFiles int64) *Tree {
	tree := New(maxFiles)
	for _, data := range *l {
		record, err := DecodeRecord(data)
		require.NoError(t, err)
		apply(t, tree, record)
	}
	return tree
}

func pick[T any](random *rand.Rand, items ...T) T { return items[random.IntN(len(items))] }

func randomRecord(random *rand.Rand, tree *Tree) Record {
	inode := pick(random, slices.Sorted(maps.Keys(tree.inodes))...)
	dir := func() ID { return pick(random, slices.Sorted(maps.Keys(tree.dirs))...) }
	name := func() string { return pick(random, "a", "b", "c", "not \xff UTF-8") }
	now := Time{Sec: random.Int64() - 1<<62, Nsec: random.Uint32N(1e9)}
	move := Rename{Parent: dir(), Name: name(), NewParent: dir(), NewName: name(), Time: now}
	return pick[Record](random,
		Create{Parent: dir(), Name: name(), Mode: dirMode, UID: random.Uint32(), Time: now},
		Create{Parent: pick(random, 0, dir(), dir()), Name: name(), Mode: fileMode, Xattrs: []Xattr{{Name: "a", Value: name()}}, Time: now},
		Create{Parent: dir(), Name: name(), Mode: linkMode, Data: name(), Time: now},
		Link{Parent: dir(), Name: name(), Inode: inode, Time: now},
		Remove{Parent: dir(), Name: name(), Dir: true, Time: now},
		Remove{Parent: dir(), Name: name(), Time: now},
		move, move,
		Forget{Inode: inode}, Forget{Inode: inode},
		SetAttr{Inode: inode, Permissions: new(random.Uint32N(0o10000)), GID: pick(random, nil, new(uint32(0))), Atime: &now, Time: now},
		SetXattr{Inode: inode, Name: name(), Value: pick(random, nil, new(""), new(name())), Time: now},
		SetContents{Inode: inode, Size: random.Int64(), Layout: pick(random, "", name()), Unsynced: true, Modified: pick(random, nil, &now)},
		Begin{Generation: tree.generation + 1},
	)
}

func TestRecordsAndSnapshotsRebuildTheTree(t *testing.T) {
	const maxFiles = 30
	for seed := range uint64(4) {
		random, tree, history := rand.New(rand.NewPCG(seed, 0)), New(maxFiles), new(encodedLog)
		tree.KeepIn(history)
		apply(t, tree, newRoot)
		for range 10 {
			for range 200 {
				_, _ = tree.Apply(randomRecord(random, tree)) // a refusal must leave no trace, as the replay shows
				checkCounts(t, tree)
			}
			snapshot := new(encodedLog)
			for record := range tree.Snapshot {
				require.NoError(t, snapshot.Append(record, 0, nil))
			}
			require.Equal(t, describe(tree), describe(history.replay(t, maxFiles)))
			require.Equal(t, describe(tree), describe(snapshot.replay(t, maxFiles)))
		}
		require.Greater(t, len(*history), 500, "too few records were valid")
	}
}

func TestAListingShowsEachLastingNameOnce(t *testing.T) {
	const lasting = 100
	random, tree := rand.New(rand.NewPCG(1, 0)), rooted(t, 1000)
	want := map[string]int{".": 1, "..": 1}
	passing := func() string { return fmt.Sprint("passing ", random.IntN(50)) }
	for i := range lasting {
		want[fmt.Sprint(i)] = 1
		apply(t, tree, Create{Parent: Root, Name: fmt.Sprint(i), Mode: fileMode})
		_, _ = tree.Apply(Create{Parent: Root, Name: passing(), Mode: fileMode})
	}

	seen := map[string]int{}
	for cookie, more := uint64(0), true; more; {
		more = false
		room := 3
		require.NoError(t, tree.List(Root, cookie, func(entry Entry) bool {
			if more = room == 0; !more {
				seen[entry.Name]++
				cookie, room = entry.Cookie, room-1
			}
			return !more
		}))
		_, _ = tree.Apply(Create{Parent: Root, Name: passing(), Mode: fileMode})
		_, _ = tree.Apply(Remove{Parent: Root, Name: passing()})
		_, _ = tree.Apply(Rename{Parent: Root, Name: passing(), NewParent: Root, NewName: fmt.Sprint(random.IntN(lasting))})
	}
	maps.DeleteFunc(seen, func(name string, _ int) bool { return want[name] == 0 })
	assert.Equal(t, want, seen)
}
