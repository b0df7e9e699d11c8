// Package fs is the FUSE edge: the request loop, the page-cache policy, and errors as errno.
// It is the only importer of bazil.org/fuse.
package fs

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"bazil.org/fuse"
	"golang.org/x/sys/unix"

	"gpufs/internal/tree"
)

// Kernel is this process's line to the kernel for one mount. It implements volume.Kernel.
type Kernel struct {
	conn  *fuse.Conn
	fd    int
	opens openFiles
	// notifying counts the notifications under way, each of which may wait for a request.
	notifying atomic.Int32
	// evictions has a channel for each inode that evict is at, which is closed when it is done.
	evictions sync.Map
	Identity
	Succession
}

// Succession is for a daemon that is one of several in turn.
type Succession struct {
	// Inherited is the last inode that an earlier daemon may have opened.
	Inherited tree.ID
	// Notify passes a message to Connection.Notify, in some other process if it can. The kernel may
	// make such a call wait for a request, unkillably. A daemon killed in that wait would never end.
	Notify func(message []byte)
}

// Open starts to use a connection, which stays the caller's to close.
func (c *Connection) Open(succession Succession) (*Kernel, error) {
	file, err := c.clone()
	if err != nil {
		return nil, err
	}
	return &Kernel{
		conn: adopt(file), fd: int(file.Fd()), Identity: c.Identity, Succession: succession,
		opens: openFiles{byID: map[tree.ID]*openFile{}},
	}, nil
}

// Notify sends a notification, which fails only if the kernel has nothing that it applies to.
// File.Write would take a lock, and one notification may wait for a request that waits for another.
func (c *Connection) Notify(message []byte) { _, _ = unix.Write(int(c.File.Fd()), message) }

// Close fails the requests that are still unanswered.
func (k *Kernel) Close() error { return k.conn.Close() }

// DropAttributes implements volume.Kernel.
func (k *Kernel) DropAttributes(id tree.ID) (known bool) {
	return !errors.Is(k.conn.InvalidateNode(fuse.NodeID(id), -1, 0), fuse.ErrNotCached)
}

// evictPatience outlasts the eviction of any cached file, unless that is waiting for the one who asks.
const evictPatience = 5 * time.Second

// AwaitEviction implements volume.Kernel.
func (k *Kernel) AwaitEviction(id tree.ID) {
	if done, ok := k.evictions.Load(id); ok {
		select {
		case <-done.(chan struct{}):
		case <-time.After(evictPatience):
		}
	}
}

// evict drops all of a file's pages, and holds its inode meanwhile.
func (k *Kernel) evict(id tree.ID, mayHaveHandles bool) {
	done := make(chan struct{})
	k.evictions.Store(id, done)
	defer close(done)
	defer k.evictions.CompareAndDelete(id, done)
	if mayHaveHandles {
		k.dropRange(id, 0, 0)
	} else { // with no handle there is no request that this could wait for
		_ = k.conn.InvalidateNode(fuse.NodeID(id), 0, 0)
	}
}

// DropPages implements volume.Kernel.
func (k *Kernel) DropPages(id tree.ID) {
	if file := k.opens.find(id); id <= k.Inherited || file != nil && file.cached() {
		k.dropRange(id, 0, 0)
	} else {
		k.DropAttributes(id)
	}
}

// dropRange takes size 0 for all.
func (k *Kernel) dropRange(id tree.ID, offset int64, size int) {
	const invalidateInode = 2
	k.notify(invalidateInode, append64(nil, uint64(id), uint64(offset), uint64(size)))
}

// DropName makes the kernel look a name up again. It waits for requests in that directory.
func (k *Kernel) DropName(parent tree.ID, name string) {
	// Just expiring the entry spares working directories and mounts below it if it proves right.
	const invalidateEntry, expireOnly = 3, 1
	k.notify(invalidateEntry, append(append32(append64(nil, uint64(parent)), uint32(len(name)), expireOnly), name+"\x00"...))
}

func (k *Kernel) notify(code uint32, body []byte) {
	k.notifying.Add(1)
	defer k.notifying.Add(-1)
	k.Notify(append(append64(append32(nil, uint32(headerSize+len(body)), code), 0), body...))
}
