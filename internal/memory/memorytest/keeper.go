// Package memorytest stands in for the supervisor in tests.
package memorytest

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Keeper implements memory.Keeper for one daemon, within the test's own process.
type Keeper struct {
	t testing.TB

	mu      sync.Mutex
	files   map[string]*os.File
	refusal error
	next    *Keeper // set once the daemon is dead
}

// NewKeeper returns a keeper that holds its descriptors until the test ends.
func NewKeeper(t testing.TB) *Keeper {
	k := &Keeper{t: t, files: map[string]*os.File{}}
	t.Cleanup(func() {
		last := k
		for last.next != nil {
			last = last.next
		}
		for _, file := range last.files {
			assert.NoError(t, file.Close())
		}
	})
	return k
}

// Keep implements memory.Keeper.
func (k *Keeper) Keep(key string, file *os.File) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.next != nil {
		return os.ErrClosed
	}
	if k.refusal != nil {
		return k.refusal
	}
	assert.NotContains(k.t, k.files, key, "a key was kept twice")
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("dup: %w", err)
	}
	k.files[key] = os.NewFile(uintptr(fd), key)
	return nil
}

// Drop implements memory.Keeper.
func (k *Keeper) Drop(key string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.next == nil && assert.Contains(k.t, k.files, key, "a key was dropped that is not kept") {
		assert.NoError(k.t, k.files[key].Close())
		delete(k.files, key)
	}
}

// Refuse makes Keep fail, until Refuse(nil).
func (k *Keeper) Refuse(err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.refusal = err
}

// Keys returns the keys in order.
func (k *Keeper) Keys() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Sorted(maps.Keys(k.files))
}

// File returns a descriptor, which stays the keeper's.
func (k *Keeper) File(key string) *os.File {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.files[key]
}

// Succeed plays the daemon's death, after which this keeper hears nothing. It returns the next daemon's
// keeper, and the descriptors that that daemon is sent.
func (k *Keeper) Succeed() (*Keeper, map[string]*os.File) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.next = &Keeper{t: k.t, files: map[string]*os.File{}}
	for key, file := range k.files {
		require.NoError(k.t, k.next.Keep(key, file))
	}
	return k.next, maps.Clone(k.files)
}
