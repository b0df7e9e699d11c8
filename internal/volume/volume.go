// Package volume joins names to bytes. It is the filesystem as its two edges, FUSE and the control
// socket, see it.
package volume

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/content"
	"gpufs/internal/hint"
	"gpufs/internal/layout"
	"gpufs/internal/memory"
	"gpufs/internal/refusal"
	"gpufs/internal/tree"
)

// Kernel is what the kernel has cached of the volume.
type Kernel interface {
	// DropAttributes never waits. It reports whether the kernel has the inode at all.
	DropAttributes(id tree.ID) (known bool)
	// AwaitEviction waits while the pages of a closed file are dropped, which may take a lease on it.
	AwaitEviction(id tree.ID)
	// DropPages writes dirty pages back first, so the caller must hold no lease on the file.
	DropPages(id tree.ID)
	// Resized keeps appends through open handles at the end of a file whose size changes unseen.
	Resized(id tree.ID)
}

// Config is what a Volume is made of.
type Config struct {
	Tree    *tree.Tree // has a root, and whatever an earlier daemon left
	Ledger  *memory.Ledger
	Estate  *memory.Estate
	Kernel  Kernel
	Backend layout.Kind // for new files
	Spill   bool
	Socket  string // the control socket's path, to publish
	Log     logrus.FieldLogger
}

// Volume is safe for concurrent use.
//
// Lock order: reaping, then the content's locks, then the tree's. mu is held only around its own maps.
type Volume struct {
	Tree  *tree.Tree
	Store *content.Store
	// Faults counts the errors given to Errno that were no refusal.
	Faults atomic.Int64

	kernel   Kernel
	backend  layout.Kind
	socket   string
	gpu      device.Place
	log      logrus.FieldLogger
	tickets  tickets
	poisoned chan error

	reaping sync.Mutex // held until an orphan's memory is free, so that Reap can vouch for it

	mu       sync.Mutex
	orphans  map[tree.ID]struct{}
	holds    map[tree.ID]int
	failures map[tree.ID]string // why the last setfattr failed
}

// Open gives each regular file in the tree its contents, and frees the rest of the estate.
// Orphans stay until the first Reap, so attachments can be restored before that.
func Open(c Config) (*Volume, error) {
	v := &Volume{
		Tree: c.Tree, kernel: c.Kernel, backend: c.Backend, socket: c.Socket, log: c.Log,
		gpu: c.Ledger.Device().Info().Place, poisoned: make(chan error, 1),
		orphans: map[tree.ID]struct{}{}, holds: map[tree.ID]int{}, failures: map[tree.ID]string{},
	}
	var err error
	v.Store, err = content.NewStore(c.Ledger, c.Estate, content.Options{Spill: c.Spill, Record: v.record, Reap: v.Reap, Log: c.Log})
	if err != nil {
		return nil, err
	}
	if err := v.restore(c.Estate); err != nil {
		c.Estate.Abandon()
		return nil, errors.Join(err, v.Store.Close())
	}
	return v, nil
}

func (v *Volume) restore(estate *memory.Estate) error {
	var files []tree.Inode
	for node := range v.Tree.Inodes {
		if node.Links == 0 {
			v.orphans[node.ID] = struct{}{}
		}
		if node.IsRegular() {
			files = append(files, node)
		}
	}
	for _, node := range files {
		if err := v.Store.Restore(uint64(node.ID), node.Size, node.Data, v.storedAdvice(&node), estate); err != nil {
			return err
		}
	}
	estate.Settle()
	return v.Store.Begin()
}

func (v *Volume) record(id uint64, state content.State) error {
	record := tree.SetContents{
		Inode: tree.ID(id), Size: state.Size, Allocated: state.Allocated, Layout: state.Layout, Unsynced: state.Unsynced,
	}
	if state.Modified {
		record.Modified = new(tree.Now())
	}
	_, err := v.Tree.Apply(record)
	if state.Layout != "" && !state.Modified { // the kernel expects no change, but du must see it
		v.kernel.DropAttributes(record.Inode)
	}
	return err
}

// Errno returns the errno for an error. It logs one that is no refusal, which is a fault.
func (v *Volume) Errno(operation string, err error) unix.Errno {
	errno, refused := refusal.Errno(err)
	switch {
	case !refused:
		v.Faults.Add(1)
		v.log.WithError(err).WithField("operation", operation).Error("fault")
	case errno == unix.ENFILE:
		v.log.WithError(err).WithField("operation", operation).Warn("refused")
	}
	if errors.Is(err, device.ErrPoisoned) {
		select {
		case v.poisoned <- err:
		default:
		}
	}
	return errno
}

// Poisoned yields an error after which this process can no longer use the device.
func (v *Volume) Poisoned() <-chan error { return v.poisoned }

var errNotRegular = refusal.New(unix.EINVAL, "not a regular file")

// File returns the contents of a regular file.
func (v *Volume) File(id tree.ID) (*content.File, error) {
	if file := v.Store.File(uint64(id)); file != nil {
		return file, nil
	}
	node, err := v.Tree.Inode(id)
	switch {
	case err != nil:
		return nil, err
	case node.IsDir():
		return nil, refusal.New(unix.EISDIR, "is a directory")
	}
	return nil, errNotRegular
}

// Create makes an inode of any type, with the settings of its directory.
func (v *Volume) Create(record tree.Create) (tree.Attr, error) {
	parent, err := v.Tree.Inode(record.Parent)
	if err != nil {
		return tree.Attr{}, err
	}
	record.Time = tree.Now()
	switch record.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		record.Xattrs = inherit(&parent, backendName, adviseName, shareName)
	case unix.S_IFREG:
		record.Xattrs = inherit(&parent, adviseName, shareName)
		return v.createFile(record, v.storedBackend(&parent), v.storedAdvice(&parent))
	}
	return v.Tree.Apply(record)
}

func (v *Volume) createFile(record tree.Create, kind layout.Kind, advice hint.Advice) (tree.Attr, error) {
	record.Data = content.Empty(kind)
	attr, err := v.Tree.Apply(record)
	if err == nil {
		v.Store.Create(uint64(attr.ID), kind, advice)
	}
	return attr, err
}

// DropSetID clears the set-id bits of a file that an unprivileged user is changing.
func (v *Volume) DropSetID(id tree.ID) error {
	node, err := v.Tree.Inode(id)
	if err != nil || node.SetIDBits() == 0 {
		return err
	}
	_, err = v.Tree.Apply(tree.SetAttr{Inode: id, DropSetID: true, Time: tree.Now()})
	v.kernel.DropAttributes(id)
	return err
}

// Usage is the memory's books, once removed files are freed.
func (v *Volume) Usage() (memory.Stats, error) {
	v.Reap()
	return v.Store.Ledger().Stats()
}
