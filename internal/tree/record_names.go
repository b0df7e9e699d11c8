package tree

import "golang.org/x/sys/unix"

// Create makes an inode with the next ID, and gives it a name. With no Parent it makes an orphan.
type Create struct {
	_              struct{} `cbor:",toarray"`
	Parent         ID
	Name           string
	Mode, UID, GID uint32
	Rdev           uint32
	Data           string
	Xattrs         []Xattr
	Time           Time
}

func (r Create) plan(t *Tree) (func() *Inode, error) {
	node := &Inode{
		Attr: Attr{ID: t.lastID + 1, Mode: r.Mode, UID: r.UID, GID: r.GID, Rdev: r.Rdev, Atime: r.Time, Mtime: r.Time},
		Data: r.Data, Xattrs: r.Xattrs,
	}
	if node.ID <= Root { // only a damaged journal lacks a root, or has used every ID
		return nil, errInvalid
	}
	if r.Parent == 0 {
		return func() *Inode { return t.insert(node) }, nil
	}
	dir, err := t.vacancy(r.Parent, r.Name)
	if err != nil {
		return nil, err
	}
	if r.Mode&unix.S_IFMT == unix.S_IFLNK {
		node.Size = int64(len(r.Data))
	}
	if dir.Mode&unix.S_ISGID != 0 {
		node.GID = dir.GID
		if node.IsDir() {
			node.Mode |= unix.S_ISGID
		}
	}
	return func() *Inode { return t.addName(dir, r.Name, t.insert(node), r.Time) }, t.afford(budgetOf(node))
}

func (t *Tree) addName(dir *directory, name string, node *Inode, now Time) *Inode {
	t.link(dir, name, node, dir.lastCookie+1)
	dir.stamp(node, now)
	return node
}

// Link gives a file another name.
type Link struct {
	_      struct{} `cbor:",toarray"`
	Parent ID
	Name   string
	Inode  ID
	Time   Time
}

func (r Link) plan(t *Tree) (func() *Inode, error) {
	node, ok := t.inodes[r.Inode]
	switch {
	case !ok || node.Links == 0:
		return nil, ErrNotFound
	case node.IsDir():
		return nil, errIsDir
	}
	dir, err := t.vacancy(r.Parent, r.Name)
	return func() *Inode { return t.addName(dir, r.Name, node, r.Time) }, err
}

// Remove is unlink or rmdir.
type Remove struct {
	_      struct{} `cbor:",toarray"`
	Parent ID
	Name   string
	Dir    bool
	Time   Time
}

func (r Remove) plan(t *Tree) (func() *Inode, error) {
	dir, node, err := t.find(r.Parent, r.Name)
	if err != nil {
		return nil, err
	}
	return func() *Inode {
		t.unlink(dir, r.Name)
		dir.stamp(node, r.Time)
		return node
	}, t.removable(node, r.Dir)
}

// Rename moves a name. Its subject is the inode that it replaces, if any.
type Rename struct {
	_         struct{} `cbor:",toarray"`
	Parent    ID
	Name      string
	NewParent ID
	NewName   string
	Time      Time
}

func (r Rename) plan(t *Tree) (func() *Inode, error) {
	from, node, err := t.find(r.Parent, r.Name)
	if err != nil {
		return nil, err
	}
	to, replaced, err := t.slot(r.NewParent, r.NewName)
	switch {
	case err != nil:
		return nil, err
	case replaced == node:
		return func() *Inode { return nil }, nil
	case node.IsDir() && t.contains(node.ID, to):
		return nil, errInvalid
	case replaced != nil:
		err = t.removable(replaced, node.IsDir())
	}
	return func() *Inode {
		// A name keeps its place in listings when another file takes it over.
		cookie := to.lastCookie + 1
		if replaced != nil {
			cookie = t.unlink(to, r.NewName)
			to.stamp(replaced, r.Time)
		}
		t.unlink(from, r.Name)
		t.link(to, r.NewName, node, cookie)
		from.stamp(node, r.Time)
		to.stamp(node, r.Time)
		return replaced
	}, err
}

// Forget drops an orphan.
type Forget struct {
	_     struct{} `cbor:",toarray"`
	Inode ID
}

func (r Forget) plan(t *Tree) (func() *Inode, error) {
	node, err := t.inode(r.Inode)
	if err == nil && node.Links > 0 {
		err = errInvalid
	}
	return func() *Inode {
		t.spent -= budgetOf(node)
		delete(t.inodes, node.ID)
		delete(t.dirs, node.ID)
		return node
	}, err
}

// Name is a name in a directory.
type Name struct {
	Parent ID
	Name   string
}

// NamesOf returns the names that a record adds or removes.
func NamesOf(record Record) []Name {
	switch r := record.(type) {
	case Create:
		return []Name{{r.Parent, r.Name}}
	case Link:
		return []Name{{r.Parent, r.Name}}
	case Remove:
		return []Name{{r.Parent, r.Name}}
	case Rename:
		return []Name{{r.Parent, r.Name}, {r.NewParent, r.NewName}}
	}
	return nil
}
