package copying

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"
)

// Files are copied several at once, until together they are large enough to keep the daemon's threads busy.
const (
	filesAtOnce = 8
	bytesAtOnce = 256 << 20
)

// Run copies until all is done or the context ends. Each file is then whole, or as it was before.
func (p *Plan) Run(ctx context.Context) {
	made := p.makeDirs()
	inFlight := semaphore.NewWeighted(bytesAtOnce)
	for _, e := range p.files {
		weight := min(max(e.info.Size(), bytesAtOnce/filesAtOnce), bytesAtOnce)
		if p.tight {
			weight = bytesAtOnce
		}
		if inFlight.Acquire(ctx, weight) != nil {
			break
		}
		go func() {
			defer inFlight.Release(weight)
			if err := p.copyFile(ctx, e); err != nil && ctx.Err() == nil {
				p.complain(e, err)
			}
		}()
	}
	_ = inFlight.Acquire(context.Background(), bytesAtOnce) // waits for them all
	p.restrict(made)
}

// ownerAll lets a new directory be filled, whatever its mode is to be.
const ownerAll = 0o700

// makeDirs leaves out of the plan what lies in a directory that cannot be made.
func (p *Plan) makeDirs() (made []entry) {
	var failed []string
	lost := func(e entry) bool {
		return slices.ContainsFunc(failed, func(dir string) bool { return strings.HasPrefix(e.target, dir) })
	}
	for _, dir := range p.dirs {
		if lost(dir) {
			continue
		}
		if err := os.Mkdir(dir.target, dir.info.Mode().Perm()|ownerAll); err == nil {
			made = append(made, dir)
		} else if !errors.Is(err, fs.ErrExist) {
			p.complain(dir, err)
			failed = append(failed, join(dir.target, ""))
		}
	}
	p.files = slices.DeleteFunc(p.files, lost)
	return made
}

// restrict takes back the permissions that makeDirs added.
func (p *Plan) restrict(made []entry) {
	for _, dir := range slices.Backward(made) {
		if added := ownerAll &^ dir.info.Mode().Perm(); added != 0 {
			info, err := os.Stat(dir.target)
			if err == nil {
				err = os.Chmod(dir.target, info.Mode()&^added)
			}
			if err != nil {
				p.complain(dir, err)
			}
		}
	}
}

// inPlace reports whether the target is a device or a pipe, which is written to and not replaced.
func (e entry) inPlace() bool { return e.old != nil && !e.old.Mode().IsRegular() }

func (p *Plan) copyFile(ctx context.Context, e entry) error {
	source, err := open(ctx, e.source, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer source.Close()
	if !e.inPlace() {
		return publish(ctx, e, func(draft *os.File) error { return p.fill(ctx, draft, source) })
	}
	target, err := open(ctx, e.target, os.O_WRONLY)
	if err != nil {
		return err
	}
	return errors.Join(p.stream(ctx, target, source), target.Close())
}

// open stops waiting, as it might for the other end of a pipe, when the context ends.
func open(ctx context.Context, path string, flag int) (*os.File, error) {
	var file *os.File
	opened := make(chan error, 1)
	go func() {
		var err error
		file, err = os.OpenFile(path, flag, 0)
		opened <- err
	}()
	select {
	case err := <-opened:
		return file, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// publish fills a file under another name, and renames it once it is whole.
func publish(ctx context.Context, e entry, fill func(draft *os.File) error) (err error) {
	target, mode := e.target, e.info.Mode().Perm()
	if e.old != nil {
		// As with cp, a link is written through, a read-only file is refused, and the old mode stays.
		if target, err = filepath.EvalSymlinks(target); err == nil {
			err = unix.Access(target, unix.W_OK)
		}
		if err != nil {
			return err
		}
		mode = e.old.Mode().Perm()
	}
	// Tickets take read and write permission.
	const ownerReadWrite = 0o600
	name := join(parentOf(target), ".gpufs-cp-"+rand.Text())
	draft, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, mode|ownerReadWrite)
	if err != nil {
		return err
	}
	if err = fill(draft); err == nil {
		err = settle(draft, e.old, ownerReadWrite&^mode)
	}
	if err = cmp.Or(err, draft.Close(), ctx.Err()); err == nil {
		err = os.Rename(name, target)
	}
	if err != nil {
		_ = os.Remove(name)
	}
	return err
}

// settle gives a draft the owner and mode of the file that it replaces, or else its own less the
// permissions that were added.
func settle(draft *os.File, old fs.FileInfo, added fs.FileMode) error {
	if old != nil {
		owner := old.Sys().(*syscall.Stat_t)
		if draft.Chown(int(owner.Uid), int(owner.Gid)) != nil {
			_ = draft.Chown(-1, int(owner.Gid)) // for a member of that group
		}
		return draft.Chmod(old.Mode().Perm())
	}
	if added == 0 {
		return nil
	}
	info, err := draft.Stat()
	if err != nil {
		return err
	}
	return draft.Chmod(info.Mode() &^ added)
}
