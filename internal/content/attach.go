package content

import (
	"os"

	"golang.org/x/sys/unix"

	"gpufs/internal/layout"
	"gpufs/internal/memory"
	"gpufs/internal/refusal"
	"gpufs/internal/suballoc"
)

// Attachment is a lease that lasts. It holds no lock: the file can be read, written and grown under it,
// but its extents are never replaced.
type Attachment struct {
	file  *File
	terms Terms
}

// Terms say what an attachment is for.
type Terms struct {
	Writes bool
	// Exports is for another process, which needs the file's chunks.
	Exports bool
	// Align is an offset that should fall on a 256-byte boundary, if the file is still free to move.
	Align *int64
}

var errCannotExport = refusal.New(unix.EOPNOTSUPP,
	"CUDA cannot share a um file between processes; convert it with: setfattr -n user.gpufs.backend -v vmm FILE")

// Attach wakes the file and pins its layout.
func (f *File) Attach(terms Terms) (*Attachment, error) {
	u := onDevice | exclusive
	if terms.Writes {
		u |= write
	}
	if err := f.lease(u); err != nil {
		return nil, err
	}
	defer f.release(u)
	if terms.Exports && f.layout.Kind == layout.UM {
		return nil, errCannotExport
	}
	if f.attachments == 0 {
		if err := f.readyToPin(terms.Align); err != nil {
			return nil, err
		}
	}
	if err := f.prepare(u); err != nil {
		return nil, err
	}
	return f.addAttachment(terms), nil
}

// Reattach restores an attachment that an earlier daemon granted.
func (f *File) Reattach(writes bool) *Attachment {
	f.mu.Lock()
	defer f.mu.Unlock()
	attachment := f.addAttachment(Terms{Writes: writes, Exports: true})
	if f.lost == nil {
		// This only reserves addresses to grow into, and the client has its own if it fails.
		_ = f.relayout(edit{}, f.resized(f.layout.Size, f.layout.Promised, f.want(f.layout.Capacity())))
	}
	return attachment
}

func (f *File) addAttachment(terms Terms) *Attachment {
	a := &Attachment{f, terms}
	a.count(1)
	return a
}

func (a *Attachment) count(change int) {
	a.file.changeExtras(func(e *extras) {
		if e.attachments += change; a.terms.Writes {
			e.writers += change
		}
		if !a.terms.Exports {
			e.anchors += change
		}
	})
}

// readyToPin gives the file memory and addresses of its own, at the skew that aligns an offset.
func (f *File) readyToPin(align *int64) error {
	var shift int64
	if f.layout.Size > 0 && f.layout.Kind == layout.VMM {
		shift = shiftToAlign(f.layout.Skew(), align)
	}
	want := f.want(max(f.layout.Needed()+shift, f.layout.Capacity()))
	if want.Pinned = true; !f.layout.Packed() {
		want.Urgency = memory.Overdraft // at most one chunk more, so that a full mount can still be aligned
	}
	err := f.relayout(edit{}, f.resized(f.layout.Size, f.layout.Promised, want))
	if err == nil && shift != 0 {
		err = f.shiftExtent(len(f.layout.Extents)-1, shift)
	}
	if err == nil {
		err = f.straighten()
	}
	if err == nil {
		err = f.remap()
	}
	if err == nil {
		err = f.clearTail()
	}
	return err
}

// shiftToAlign is how much a skew must grow for an offset, if there is one, to fall on a boundary.
func shiftToAlign(skew int64, align *int64) int64 {
	if align == nil {
		return 0
	}
	return -(skew + *align) & (suballoc.Alignment - 1)
}

// straighten finishes a change of skew, from the last extent back. Each step is a whole layout, so it
// needs room for one chunk only, and can stop anywhere.
func (f *File) straighten() error {
	for i := len(f.layout.Extents) - 2; i >= 0; i-- {
		if overlap := f.layout.Extents[i].End() - f.layout.Extents[i+1].Offset; overlap != 0 {
			if err := f.shiftExtent(i, overlap); err != nil {
				return err
			}
		}
	}
	return f.remap()
}

// shiftExtent replaces an extent with one that starts earlier in the file.
func (f *File) shiftExtent(i int, by int64) error {
	f.store.shifting.Lock()
	defer f.store.shifting.Unlock()
	if err := f.remap(); err != nil {
		return err
	}
	return f.relayout(edit{borrows: true}, func(current layout.Layout) (layout.Layout, error) {
		next, err := f.backend().Replace(current, []int{i}, layout.Want{Urgency: exchange})
		next.Extents[i].Offset, next.Extents[i].Host = next.Extents[i].Offset-by, nil
		return next, err
	})
}

// View is an attached file as it is now.
type View struct {
	Range
	Skew   int64
	Chunks []Export
}

// Export is a chunk for another process. The descriptor stays open as long as the attachment.
type Export struct {
	Size int64
	File *os.File
}

// View lands earlier writes, and describes the file. With export set it gives the chunks too.
func (a *Attachment) View(export bool) (View, error) {
	f := a.file
	if err := f.lease(onDevice | exclusive); err != nil {
		return View{}, err
	}
	defer f.release(exclusive)
	view := View{Range: Range{f.address, f.layout.Size}, Skew: f.layout.Skew()}
	for _, extent := range f.layout.Extents {
		if chunk, ok := extent.Chunk(); ok && export {
			view.Chunks = append(view.Chunks, Export{extent.Size, chunk.Expose()})
		}
	}
	return view, nil
}

// Touch notes that the holder has modified the file.
func (a *Attachment) Touch() error {
	f := a.file
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.record(f.layout, State{Modified: true})
}

// Detach ends the attachment.
func (a *Attachment) Detach() {
	f := a.file
	f.mu.Lock()
	defer f.mu.Unlock()
	a.count(-1)
	f.staleTail = f.staleTail || a.terms.Writes
	f.lastUse.Store(now())
	if f.opens.Load() == 0 {
		f.trim()
	}
}
