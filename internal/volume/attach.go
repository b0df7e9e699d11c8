package volume

import (
	"golang.org/x/sys/unix"

	"gpufs/internal/content"
	"gpufs/internal/layout"
	"gpufs/internal/refusal"
	"gpufs/internal/tree"
)

// Attachment pins a file's memory, and keeps the file after its names are gone.
type Attachment struct {
	*content.Attachment
	Inode  tree.ID
	Writes bool
	volume *Volume
}

var errNotShared = refusal.New(unix.EACCES, `whoever maps a file's memory can write it, and you may only read this file; `+
	`use mode="private", or have its owner run: setfattr -n user.gpufs.share -v readers FILE`)

// Attach shares a file's own memory.
func (v *Volume) Attach(grant Grant, terms content.Terms) (attachment *Attachment, err error) {
	if err := grant.permits(false); err != nil {
		return nil, err
	}
	err = v.use([]Grant{grant}, terms.Writes, func(files []*content.File) error {
		node, err := v.Tree.Inode(grant.Inode)
		if err == nil && !grant.Write && !(Caller{UID: grant.UID}).owns(&node.Attr) && shareOf(&node) != shareReaders {
			err = errNotShared
		}
		if err == nil {
			attachment, err = v.attach(grant.Inode, terms.Writes, func() (*content.Attachment, error) { return files[0].Attach(terms) })
		}
		return err
	})
	return attachment, err
}

// AttachCopy attaches a writable copy of a file, which has no name and goes with the attachment.
// It needs only read permission, and works for either backend.
func (v *Volume) AttachCopy(grant Grant, align *int64) (attachment *Attachment, err error) {
	err = v.use([]Grant{grant}, false, func(files []*content.File) error {
		attr, err := v.createFile(tree.Create{Mode: unix.S_IFREG, UID: grant.UID, Time: tree.Now()}, layout.VMM, nil)
		if err != nil {
			return err
		}
		defer v.Forgotten(attr.ID)
		defer v.noteOrphan(attr.ID)
		duplicate := v.Store.File(uint64(attr.ID))
		if err := duplicate.Duplicate(files[0], align); err != nil {
			return err
		}
		attachment, err = v.attach(attr.ID, true, func() (*content.Attachment, error) {
			return duplicate.Attach(content.Terms{Writes: true, Exports: true, Align: align})
		})
		return err
	})
	return attachment, err
}

// Reattach restores an attachment that an earlier daemon granted.
func (v *Volume) Reattach(id tree.ID, writes bool) (*Attachment, error) {
	file, err := v.File(id)
	if err != nil {
		return nil, err
	}
	return v.attach(id, writes, func() (*content.Attachment, error) { return file.Reattach(writes), nil })
}

func (v *Volume) attach(id tree.ID, writes bool, pin func() (*content.Attachment, error)) (*Attachment, error) {
	if err := v.hold(id); err != nil {
		return nil, err
	}
	pinned, err := pin()
	if err != nil {
		v.letGo(id)
		return nil, err
	}
	return &Attachment{pinned, id, writes, v}, nil
}

// Sync shows the holder's finished writes to those who have the file open.
func (a *Attachment) Sync() error {
	if !a.Writes {
		return nil
	}
	defer a.volume.kernel.DropPages(a.Inode)
	return a.Touch()
}

// Detach syncs and ends the attachment. It must be called once.
func (a *Attachment) Detach() {
	if err := a.Sync(); err != nil {
		a.volume.Errno("detach", err)
	}
	a.Attachment.Detach()
	a.volume.letGo(a.Inode)
}
