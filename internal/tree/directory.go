package tree

import (
	"strings"

	"github.com/tidwall/btree"
)

// directory lists its names in the order that they came. Each has a cookie that never changes,
// so a listing needs no state between calls.
type directory struct {
	*Inode
	parent     ID
	lastCookie uint64
	byName     map[string]link
	byCookie   btree.Map[uint64, string]
}

type link struct {
	*Inode
	cookie uint64
}

// dotCookies are taken by "." and "..".
const dotCookies = 2

func (t *Tree) insert(node *Inode) *Inode {
	t.inodes[node.ID] = node
	t.lastID = max(t.lastID, node.ID)
	t.spent += budgetOf(node)
	if node.IsDir() {
		t.dirs[node.ID] = &directory{Inode: node, parent: node.ID, lastCookie: dotCookies, byName: map[string]link{}}
	}
	return node
}

// directory returns a directory that has not been removed.
func (t *Tree) directory(id ID) (*directory, error) {
	dir, ok := t.dirs[id]
	switch {
	case !ok && t.inodes[id] != nil:
		return nil, errNotDir
	case !ok || dir.Links == 0:
		return nil, ErrNotFound
	}
	return dir, nil
}

// slot returns a directory and what a name means in it, which may be nothing.
func (t *Tree) slot(parent ID, name string) (*directory, *Inode, error) {
	dir, err := t.directory(parent)
	switch {
	case err != nil:
		return nil, nil, err
	case len(name) > MaxName:
		return nil, nil, errNameTooLong
	case name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/\x00"):
		return nil, nil, errInvalid
	}
	return dir, dir.byName[name].Inode, nil
}

func (t *Tree) find(parent ID, name string) (*directory, *Inode, error) {
	dir, node, err := t.slot(parent, name)
	if err == nil && node == nil {
		err = ErrNotFound
	}
	return dir, node, err
}

// vacancy returns a directory to which this name can be added.
func (t *Tree) vacancy(parent ID, name string) (*directory, error) {
	dir, node, err := t.slot(parent, name)
	switch {
	case err != nil:
		return nil, err
	case node != nil:
		return nil, errExists
	case t.names >= t.maxFiles:
		return nil, errTooMany
	}
	return dir, nil
}

// removable checks that an inode can lose its name to rmdir, or else to unlink.
func (t *Tree) removable(node *Inode, asDir bool) error {
	switch {
	case asDir && !node.IsDir():
		return errNotDir
	case !asDir && node.IsDir():
		return errIsDir
	case asDir && len(t.dirs[node.ID].byName) > 0:
		return errNotEmpty
	}
	return nil
}

// contains reports whether dir is the ancestor or lies below it.
func (t *Tree) contains(ancestor ID, dir *directory) bool {
	for dir.ID != ancestor && dir.parent != dir.ID {
		dir = t.dirs[dir.parent]
	}
	return dir.ID == ancestor
}

// link adds a name and keeps the link counts. A directory's name brings "." and ".." with it.
func (t *Tree) link(dir *directory, name string, node *Inode, cookie uint64) {
	dir.byName[name] = link{node, cookie}
	dir.byCookie.Set(cookie, name)
	dir.lastCookie = max(dir.lastCookie, cookie)
	t.names++
	node.Links++
	if node.IsDir() {
		node.Links++
		dir.Links++
		t.dirs[node.ID].parent = dir.ID
	}
}

// unlink undoes link, and returns the name's cookie.
func (t *Tree) unlink(dir *directory, name string) uint64 {
	old := dir.byName[name]
	delete(dir.byName, name)
	dir.byCookie.Delete(old.cookie)
	t.names--
	old.Links--
	if old.IsDir() {
		old.Links--
		dir.Links--
	}
	return old.cookie
}

// stamp notes that an inode's name in this directory has come or gone.
func (dir *directory) stamp(node *Inode, now Time) {
	dir.Mtime, dir.Ctime, node.Ctime = now, now, now
}
