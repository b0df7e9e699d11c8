package tree

import (
	"slices"

	"golang.org/x/sys/unix"
)

// SetAttr changes the attributes that are not nil, and always the ctime.
type SetAttr struct {
	_            struct{} `cbor:",toarray"`
	Inode        ID
	Permissions  *uint32
	UID, GID     *uint32
	Atime, Mtime *Time
	// DropSetID clears the set-id bits, as a write or a change of owner does.
	DropSetID bool
	Time      Time
}

// SetIDBits returns the bits that DropSetID clears. Without group execute, set-gid grants nothing.
func (a *Attr) SetIDBits() uint32 {
	switch {
	case a.IsDir():
		return 0
	case a.Mode&unix.S_IXGRP != 0:
		return a.Mode & (unix.S_ISUID | unix.S_ISGID)
	}
	return a.Mode & unix.S_ISUID
}

func (r SetAttr) plan(t *Tree) (func() *Inode, error) {
	node, err := t.inode(r.Inode)
	return func() *Inode {
		if r.Permissions != nil {
			node.Mode = node.Mode&unix.S_IFMT | *r.Permissions&^unix.S_IFMT
		}
		if r.DropSetID {
			node.Mode &^= node.SetIDBits()
		}
		assign(&node.UID, r.UID)
		assign(&node.GID, r.GID)
		assign(&node.Atime, r.Atime)
		assign(&node.Mtime, r.Mtime)
		node.Ctime = r.Time
		return node
	}, err
}

func assign[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

// SetXattr sets an extended attribute, or removes it if Value is nil.
type SetXattr struct {
	_     struct{} `cbor:",toarray"`
	Inode ID
	Name  string
	Value *string
	Flags uint32 // XATTR_CREATE or XATTR_REPLACE
	Time  Time
}

func (r SetXattr) plan(t *Tree) (func() *Inode, error) {
	node, err := t.inode(r.Inode)
	if err != nil {
		return nil, err
	}
	xattrs := slices.DeleteFunc(slices.Clone(node.Xattrs), func(x Xattr) bool { return x.Name == r.Name })
	existed := len(xattrs) < len(node.Xattrs)
	if r.Value != nil {
		xattrs = append(xattrs, Xattr{Name: r.Name, Value: *r.Value})
	}
	growth := xattrBytes(xattrs) - xattrBytes(node.Xattrs)
	switch {
	case existed && r.Flags&unix.XATTR_CREATE != 0:
		return nil, errExists
	case !existed && r.Flags&unix.XATTR_REPLACE != 0:
		return nil, ErrNoXattr
	case xattrBytes(xattrs) > MaxXattrBytes:
		return nil, errXattrsFull
	}
	return func() *Inode {
		node.Xattrs, node.Ctime = xattrs, r.Time
		t.spent += growth
		return node
	}, t.afford(growth)
}

// SetContents notes a change to a regular file's bytes, or to where they lie.
type SetContents struct {
	_               struct{} `cbor:",toarray"`
	Inode           ID
	Size, Allocated int64
	Layout          string // empty if it is as before
	Unsynced        bool
	Modified        *Time // nil if the bytes only moved
}

func (r SetContents) plan(t *Tree) (func() *Inode, error) {
	node, err := t.inode(r.Inode)
	if err == nil && !node.IsRegular() {
		err = errInvalid
	}
	return func() *Inode {
		node.Size, node.Allocated, node.Unsynced = r.Size, r.Allocated, r.Unsynced
		if r.Layout != "" {
			node.Data = r.Layout
		}
		assign(&node.Mtime, r.Modified)
		assign(&node.Ctime, r.Modified)
		return node
	}, err
}
