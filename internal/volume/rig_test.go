package volume_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/internal/content"
	"gpufs/internal/hint"
	"gpufs/internal/tree"
	"gpufs/internal/volume"
	"gpufs/internal/volume/volumetest"
)

const (
	mib   = int64(1) << 20
	owner = 1000
	other = 1001
)

// node is an inode, as one user sees it.
type node struct {
	*volumetest.Mount
	t      *testing.T
	id     tree.ID
	caller volume.Caller
}

func newRoot(t *testing.T, options volumetest.Options) node {
	return node{volumetest.New(t, options), t, tree.Root, volume.Caller{UID: owner, GID: owner}}
}

func (n node) as(uid uint32) node {
	n.caller = volume.Caller{UID: uid, GID: uid}
	return n
}

func (n node) create(name string, mode uint32) node {
	attr, err := n.Create(tree.Create{Parent: n.id, Name: name, Mode: mode, UID: n.caller.UID, GID: n.caller.GID})
	require.NoError(n.t, err)
	n.id = attr.ID
	return n
}

func (n node) mkdir(name string) node { return n.create(name, unix.S_IFDIR|0o755) }

func (n node) sized(name string, size int64) node {
	file := n.create(name, unix.S_IFREG|0o644)
	require.NoError(n.t, file.contents().Truncate(size))
	return file
}

func (n node) contents() *content.File {
	file, err := n.File(n.id)
	require.NoError(n.t, err)
	return file
}

func (n node) inode() tree.Inode {
	inode, err := n.Tree.Inode(n.id)
	require.NoError(n.t, err)
	return inode
}

func (n node) set(name, value string) error {
	return n.SetXattr(n.id, hint.Prefix+name, &value, 0, n.caller)
}

func (n node) unset(name string) error { return n.SetXattr(n.id, hint.Prefix+name, nil, 0, n.caller) }

func (n node) get(name string) string {
	value, err := n.GetXattr(n.id, hint.Prefix+name, n.caller)
	require.NoError(n.t, err)
	return value
}

func (n node) grant(write bool) volume.Grant {
	return volume.Grant{Inode: n.id, UID: n.caller.UID, Read: true, Write: write}
}
