package volume

import (
	"maps"
	"slices"

	"gpufs/internal/tree"
)

// An inode without a name lasts while the kernel has it or the daemon holds it. The kernel is asked,
// where most filesystems count its lookups, because counts would not survive a restart.

// Unname applies a Remove or a Rename, which may leave an orphan.
func (v *Volume) Unname(record tree.Record) error {
	subject, err := v.Tree.Apply(record)
	if err == nil && subject.ID != 0 && subject.Links == 0 {
		v.noteOrphan(subject.ID)
	}
	return err
}

func (v *Volume) noteOrphan(id tree.ID) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.orphans[id] = struct{}{}
}

// Forgotten is called when the kernel may have let go of an inode.
func (v *Volume) Forgotten(id tree.ID) {
	if v.unheld(id) {
		v.reaping.Lock()
		defer v.reaping.Unlock()
		v.reap(id)
	}
}

// Reap frees every orphan that nobody has. The kernel's word that it has let go comes late, and
// whoever has just removed a file expects its memory back.
func (v *Volume) Reap() {
	v.reaping.Lock()
	defer v.reaping.Unlock()
	v.mu.Lock()
	orphans := slices.Collect(maps.Keys(v.orphans))
	v.mu.Unlock()
	for _, id := range orphans {
		// An eviction makes the kernel seem to use the file. One that is locked may be our caller.
		if file, err := v.File(id); err == nil && !file.Locked() {
			v.kernel.AwaitEviction(id)
		}
		v.reap(id)
	}
}

func (v *Volume) unheld(id tree.ID) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	_, orphan := v.orphans[id]
	return orphan && v.holds[id] == 0
}

func (v *Volume) reap(id tree.ID) {
	if v.unheld(id) && !v.kernel.DropAttributes(id) && v.forget(id) {
		v.Store.Remove(uint64(id))
	}
}

// forget takes an orphan out of the tree, unless a hold came first.
func (v *Volume) forget(id tree.ID) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.holds[id] > 0 {
		return false
	}
	if _, err := v.Tree.Apply(tree.Forget{Inode: id}); err != nil {
		v.Errno("forget", err)
		return false
	}
	delete(v.orphans, id)
	delete(v.failures, id)
	return true
}

// hold keeps an inode, named or not, until letGo.
func (v *Volume) hold(id tree.ID) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	_, err := v.Tree.Inode(id)
	if err == nil {
		v.holds[id]++
	}
	return err
}

func (v *Volume) letGo(id tree.ID) {
	v.mu.Lock()
	if v.holds[id]--; v.holds[id] == 0 {
		delete(v.holds, id)
	}
	v.mu.Unlock()
	v.Forgotten(id)
}
