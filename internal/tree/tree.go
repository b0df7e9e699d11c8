// Package tree holds the names, inodes and stored attributes of a filesystem.
// It changes only when a Record is given to Apply, so replaying the records rebuilds it.
package tree

import (
	"iter"
	"math"
	"path"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"gpufs/internal/refusal"
)

// ID is an inode number. None is ever used twice.
type ID uint64

// Root is the root directory.
const Root ID = 1

// Limits on one name and on one inode's extended attributes, names included.
const (
	MaxName       = 255
	MaxXattrBytes = 64 << 10
)

// bytesPerFile sizes the budget that all extended attributes and symbolic links share.
const (
	bytesPerFile = 1 << 10
	leastBudget  = 1 << 20
)

// Refusals.
var (
	ErrNotFound    = refusal.New(unix.ENOENT, "no such file or directory")
	ErrNoXattr     = refusal.New(unix.ENODATA, "no such attribute")
	errExists      = refusal.New(unix.EEXIST, "the name exists")
	errNotDir      = refusal.New(unix.ENOTDIR, "not a directory")
	errIsDir       = refusal.New(unix.EISDIR, "is a directory")
	errNotEmpty    = refusal.New(unix.ENOTEMPTY, "the directory is not empty")
	errInvalid     = refusal.New(unix.EINVAL, "the change would break the tree")
	errNameTooLong = refusal.New(unix.ENAMETOOLONG, "a name has at most %d bytes", MaxName)
	errTooMany     = refusal.New(unix.ENOSPC, "the mount has as many files as --max-files allows")
	errXattrsFull  = refusal.New(unix.ENOSPC, "a file has at most %d bytes of attributes", MaxXattrBytes)
	errBudgetSpent = refusal.New(unix.ENOSPC, "attributes and symbolic links fill the room that --max-files allows")
)

// Time is a timestamp with the kernel's full range.
type Time struct {
	_    struct{} `cbor:",toarray"`
	Sec  int64
	Nsec uint32
}

// TimeOf converts a time.
func TimeOf(t time.Time) Time { return Time{Sec: t.Unix(), Nsec: uint32(t.Nanosecond())} }

// Now is the current time.
func Now() Time { return TimeOf(time.Now()) }

// Attr is what stat reports.
type Attr struct {
	_                   struct{} `cbor:",toarray"`
	ID                  ID
	Mode                uint32 // type and permissions, as in stat(2)
	UID, GID            uint32
	Rdev                uint32
	Links               uint32
	Size, Allocated     int64
	Atime, Mtime, Ctime Time
}

// IsDir reports whether the inode is a directory.
func (a *Attr) IsDir() bool { return a.Mode&unix.S_IFMT == unix.S_IFDIR }

// IsRegular reports whether the inode is a regular file.
func (a *Attr) IsRegular() bool { return a.Mode&unix.S_IFMT == unix.S_IFREG }

// Xattr is an extended attribute.
type Xattr struct {
	_           struct{} `cbor:",toarray"`
	Name, Value string
}

// Inode is everything known of a file but its names. With no links it is an orphan, and lasts
// until a Forget.
type Inode struct {
	_ struct{} `cbor:",toarray"`
	Attr
	Data   string  // a symbolic link's target, or a regular file's layout, which the tree does not read
	Xattrs []Xattr // replaced, never changed in place
	// Unsynced is set while acknowledged writes may not have reached the device.
	Unsynced bool
	// LostIn is the last generation that ended with the inode Unsynced.
	LostIn uint32
}

// Xattr returns the value of an extended attribute.
func (n *Inode) Xattr(name string) (value string, ok bool) {
	for _, xattr := range n.Xattrs {
		if xattr.Name == name {
			return xattr.Value, true
		}
	}
	return "", false
}

const bytesPerRecord = 64 // roughly

// Log keeps records. Append is called in order, under the tree's lock, before each takes effect.
type Log interface {
	// Append may use the snapshot, whose size follows the weight, to replace all that went before.
	Append(record Record, weight int64, snapshot iter.Seq[Record]) error
}

// Tree is safe for concurrent use. Its lock is the last in the lock order.
type Tree struct {
	maxFiles int64

	mu         sync.RWMutex
	log        Log // nil while nothing keeps the records
	inodes     map[ID]*Inode
	dirs       map[ID]*directory
	lastID     ID
	generation uint32
	names      int64 // entries in all directories
	spent      int64 // the sum of budgetOf over all inodes
}

// New returns a tree that lacks even a root, which a Restore record gives it.
func New(maxFiles int64) *Tree {
	return &Tree{maxFiles: maxFiles, inodes: map[ID]*Inode{}, dirs: map[ID]*directory{}}
}

// KeepIn sends all later records to a log.
func (t *Tree) KeepIn(log Log) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.log = log
}

// Apply makes a change whole, or refuses it and changes nothing.
// It returns the attributes of the inode that the record is about.
func (t *Tree) Apply(record Record) (Attr, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change, err := record.plan(t)
	if err == nil && t.log != nil {
		err = t.log.Append(record, int64(len(t.inodes))+t.names+t.spent/bytesPerRecord, t.snapshot)
	}
	if err != nil {
		return Attr{}, err
	}
	if subject := change(); subject != nil {
		return subject.Attr, nil
	}
	return Attr{}, nil
}

// Inode returns a copy of an inode.
func (t *Tree) Inode(id ID) (Inode, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	node, err := t.inode(id)
	if err != nil {
		return Inode{}, err
	}
	return *node, nil
}

// Inodes yields every inode, orphans too, in no order. The loop must not use the tree.
func (t *Tree) Inodes(yield func(Inode) bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, node := range t.inodes {
		if !yield(*node) {
			return
		}
	}
}

// Lookup finds a name in a directory.
func (t *Tree) Lookup(parent ID, name string) (Attr, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	_, node, err := t.find(parent, name)
	if err != nil {
		return Attr{}, err
	}
	return node.Attr, nil
}

// Entry is one name in a listing.
type Entry struct {
	Name   string
	Cookie uint64 // resumes the listing after this entry
	*Attr         // valid only until the callback returns
}

// List yields a directory's entries after a cookie, or from "." for cookie 0. However the directory
// changes between calls, a name that stays is yielded exactly once.
func (t *Tree) List(id ID, cookie uint64, yield func(Entry) bool) error {
	t.mu.RLock()
	defer t.mu.RUnlock()
	dir, err := t.directory(id)
	if err != nil {
		return err
	}
	for _, dot := range []Entry{{".", 1, &dir.Attr}, {"..", 2, &t.inodes[dir.parent].Attr}} {
		if cookie < dot.Cookie && !yield(dot) {
			return nil
		}
	}
	dir.byCookie.Ascend(cookie+1, func(cookie uint64, name string) bool {
		return yield(Entry{name, cookie, &dir.byName[name].Attr})
	})
	return nil
}

// Walk visits everything below a directory, with the relative path of its parent. It enters a
// subdirectory if visit returns true. The callback must not use the tree.
func (t *Tree) Walk(id ID, visit func(parent string, entry Entry) bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	var walk func(*directory, string)
	walk = func(dir *directory, parent string) {
		dir.byCookie.Scan(func(cookie uint64, name string) bool {
			node := dir.byName[name]
			if visit(parent, Entry{name, cookie, &node.Attr}) && node.IsDir() {
				walk(t.dirs[node.ID], path.Join(parent, name))
			}
			return true
		})
	}
	if dir, ok := t.dirs[id]; ok {
		walk(dir, "")
	}
}

// Files returns how many names there are, and how many there may be.
func (t *Tree) Files() (used, limit int64) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.names, t.maxFiles
}

// LastID is the newest inode's.
func (t *Tree) LastID() ID {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.lastID
}

// Generation counts the daemons that have served this tree.
func (t *Tree) Generation() uint32 {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.generation
}

func (t *Tree) inode(id ID) (*Inode, error) {
	node, ok := t.inodes[id]
	if !ok {
		return nil, ErrNotFound
	}
	return node, nil
}

// budgetOf is the host memory that an inode takes beyond its fixed size.
func budgetOf(node *Inode) int64 {
	if node.Mode&unix.S_IFMT == unix.S_IFLNK {
		return int64(len(node.Data)) + xattrBytes(node.Xattrs)
	}
	return xattrBytes(node.Xattrs)
}

func xattrBytes(xattrs []Xattr) (total int64) {
	const overhead = 32
	for _, xattr := range xattrs {
		total += int64(len(xattr.Name) + len(xattr.Value) + overhead)
	}
	return total
}

func (t *Tree) afford(bytes int64) error {
	budget := max(min(t.maxFiles, math.MaxInt64/bytesPerFile)*bytesPerFile, leastBudget)
	if bytes > 0 && t.spent+bytes > budget {
		return errBudgetSpent
	}
	return nil
}
