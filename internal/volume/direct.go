package volume

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"gpufs/internal/content"
	"gpufs/internal/refusal"
	"gpufs/internal/tree"
	"gpufs/kernels"
)

// What follows reaches a file's bytes behind the kernel's back, on the strength of a Grant.

// Overwrite runs a change that the kernel does not see, and keeps its cache right. Dirty pages are
// written back before, or they would land on top of the change.
func (v *Volume) Overwrite(id tree.ID, uid uint32, change func() error) error {
	if uid != 0 {
		if err := v.DropSetID(id); err != nil {
			return err
		}
	}
	v.kernel.DropPages(id)
	defer v.kernel.DropPages(id)
	return change()
}

func (g Grant) permits(write bool) error {
	switch {
	case write && !g.Write:
		return refusal.New(unix.EACCES, "this needs write permission on the file")
	case !write && !g.Read:
		return refusal.New(unix.EACCES, "this needs read permission on the file")
	}
	return nil
}

// use checks the grants and holds their files for some work. Only the first is written, if any is.
func (v *Volume) use(grants []Grant, writes bool, work func([]*content.File) error) error {
	files := make([]*content.File, len(grants))
	for i, grant := range grants {
		err := grant.permits(writes && i == 0)
		if err == nil {
			err = v.hold(grant.Inode)
		}
		if err != nil {
			return err
		}
		defer v.letGo(grant.Inode)
		if files[i], err = v.File(grant.Inode); err != nil {
			return err
		}
	}
	if !writes {
		return work(files)
	}
	return v.Overwrite(grants[0].Inode, grants[0].UID, func() error { return work(files) })
}

// Run runs a built-in kernel, and returns the sizes that its files had.
func (v *Volume) Run(job kernels.Job, grants ...Grant) (result kernels.Result, sizes []int64, err error) {
	signature, err := job.Check()
	if err != nil {
		return result, nil, invalid(err)
	}
	if len(grants) != signature.Files {
		return result, nil, refusal.New(unix.EINVAL, "%s takes %d files, not %d", job.Kernel, signature.Files, len(grants))
	}
	launch := func(w content.Workspace, ranges []content.Range) (err error) {
		buffers := make([]kernels.Buffer, len(ranges))
		for i, r := range ranges {
			buffers[i], sizes = kernels.Buffer{Ptr: r.At, Size: r.Size}, append(sizes, r.Size)
		}
		result, err = kernels.Run(kernels.Workspace{
			Stream: w.Stream, Scratch: w.Scratch, Pinned: w.Bytes[:kernels.ScratchSize],
			Processors: v.Store.Ledger().Device().Info().Processors,
		}, job, buffers...)
		return err
	}
	err = v.use(grants, signature.Writes, func(files []*content.File) error {
		return v.Store.Compute(files, signature.Writes, launch)
	})
	if errors.Is(err, kernels.ErrInvalid) {
		err = invalid(err)
	}
	return result, sizes, err
}

// Import fills a range of a file from the same offsets of a source. The file is locked meanwhile.
func (v *Volume) Import(to Grant, source io.ReaderAt, offset, end int64) error {
	return v.use([]Grant{to}, true, func(files []*content.File) error { return files[0].Import(source, offset, end) })
}

// Export is the reverse of Import.
func (v *Volume) Export(from Grant, target io.WriterAt, offset, end int64) error {
	return v.use([]Grant{from}, false, func(files []*content.File) error { return files[0].Export(target, offset, end) })
}

// Copy replaces the contents of one file with those of another.
func (v *Volume) Copy(to, from Grant) error {
	return v.use([]Grant{to, from}, true, func(files []*content.File) error {
		defer v.kernel.Resized(to.Inode)
		return files[0].CopyFrom(files[1])
	})
}
