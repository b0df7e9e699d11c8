package volumetest

import (
	"sync"

	"gpufs/internal/tree"
)

// Kernel implements volume.Kernel. It has only the inodes that a test gives it.
type Kernel struct {
	mu        sync.Mutex
	known     map[tree.ID]bool
	pageDrops map[tree.ID]int
}

func newKernel() *Kernel { return &Kernel{known: map[tree.ID]bool{}, pageDrops: map[tree.ID]int{}} }

// Know says whether the kernel has an inode, as it does while the file is open.
func (k *Kernel) Know(id tree.ID, known bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.known[id] = known
}

// AwaitEviction implements volume.Kernel.
func (*Kernel) AwaitEviction(tree.ID) {}

// DropAttributes implements volume.Kernel.
func (k *Kernel) DropAttributes(id tree.ID) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.known[id]
}

// DropPages implements volume.Kernel.
func (k *Kernel) DropPages(id tree.ID) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.pageDrops[id]++
}

// Resized implements volume.Kernel.
func (*Kernel) Resized(tree.ID) {}

// PageDrops counts the calls of DropPages.
func (k *Kernel) PageDrops(id tree.ID) int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.pageDrops[id]
}
