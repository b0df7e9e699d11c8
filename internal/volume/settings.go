package volume

import (
	"slices"

	"golang.org/x/sys/unix"

	"gpufs/internal/hint"
	"gpufs/internal/layout"
	"gpufs/internal/refusal"
	"gpufs/internal/tree"
)

// A directory's backend, advice and share pass to what is created in it.

func inherit(parent *tree.Inode, names ...string) (xattrs []tree.Xattr) {
	for _, xattr := range parent.Xattrs {
		if slices.Contains(names, xattr.Name) {
			xattrs = append(xattrs, xattr)
		}
	}
	return xattrs
}

// ParseBackend reads the name of a backend.
func ParseBackend(text string) (layout.Kind, error) {
	kind := slices.Index(layout.KindNames, hint.Word(text))
	if kind < 0 {
		return 0, refusal.New(unix.EINVAL, "%q is not a backend; use vmm or um", text)
	}
	return layout.Kind(kind), nil
}

func (v *Volume) storedBackend(dir *tree.Inode) layout.Kind {
	text, stored := dir.Xattr(backendName)
	if !stored {
		return v.backend
	}
	kind, _ := ParseBackend(text) // checked when it was set
	return kind
}

func (r request) dirBackend() (string, error) { return r.storedBackend(r.node).String(), nil }

func (r request) fileBackend() (string, error) {
	info, err := r.file.Info()
	return info.Kind.String(), err
}

func (r request) setDirBackend(text string) error {
	kind, err := ParseBackend(text)
	if err != nil {
		return err
	}
	return r.store(backendName, kind.String())
}

func (r request) convert(text string) error {
	kind, err := ParseBackend(text)
	if err != nil {
		return err
	}
	old, err := r.file.Info()
	if err == nil {
		err = r.file.Convert(kind)
	}
	if err != nil {
		return err
	}
	return r.storeAdvice(r.Store.Honoured(kind, r.Store.Honoured(old.Kind, r.storedAdvice(r.node))))
}

func (r request) unsetBackend() error {
	if r.file != nil {
		return r.convert(r.backend.String())
	}
	return r.store(backendName, "")
}

func (v *Volume) storedAdvice(node *tree.Inode) hint.Advice {
	text, stored := node.Xattr(adviseName)
	if !stored {
		return nil
	}
	advice, _ := hint.Advice(nil).With(text, v.gpu) // checked when it was set
	return advice
}

func (r request) storeAdvice(advice hint.Advice) error {
	if len(advice) == 0 {
		return r.store(adviseName, "")
	}
	return r.store(adviseName, advice.Format(r.gpu))
}

func (r request) dirAdvice() (string, error) { return r.storedAdvice(r.node).Format(r.gpu), nil }

func (r request) fileAdvice() (string, error) {
	advice, err := r.file.Advice()
	return advice.Format(r.gpu), err
}

func (r request) adviseDir(text string) error {
	advice, err := r.storedAdvice(r.node).With(text, r.gpu)
	if err != nil {
		return invalid(err)
	}
	if err := r.Store.CheckAdvice(r.storedBackend(r.node), advice); err != nil {
		return err
	}
	return r.storeAdvice(advice)
}

func (r request) adviseFile(text string) error { return r.file.Advise(text, r.storeAdvice) }

func (r request) unsetAdvice() error {
	if r.file != nil {
		return r.adviseFile("none")
	}
	return r.storeAdvice(nil)
}

// Who besides the owner may map a file's memory, and with that, write it.
const (
	shareWriters = "writers"
	shareReaders = "readers"
)

func shareOf(node *tree.Inode) string {
	if share, stored := node.Xattr(shareName); stored {
		return share
	}
	return shareWriters
}

func (r request) share() (string, error) { return shareOf(r.node), nil }

func (r request) setShare(text string) error {
	switch share := hint.Word(text); {
	case share != shareWriters && share != shareReaders:
		return refusal.New(unix.EINVAL, "%q is not a way to share; use writers or readers", text)
	case !r.caller.owns(&r.node.Attr):
		return refusal.New(unix.EPERM, "only the owner chooses how a file is shared")
	case share == shareWriters:
		return r.store(shareName, "")
	}
	return r.store(shareName, shareReaders)
}
