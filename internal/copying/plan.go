// Package copying is gpufs cp. It creates, sizes and renames files through the mount, and has the
// daemon move the bytes of large ones, so it needs no CUDA context.
package copying

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

// Options are the flags of gpufs cp.
type Options struct {
	Recursive bool
	Update    bool
	Exclude   []string
	// Complain is told, one at a time, of each file that cannot be copied.
	Complain func(error)
}

// Plan is what a copy will do.
type Plan struct {
	Options
	dirs    []entry // those to make, parents first
	files   []entry
	sources map[string]entry // by target
	// tight means that the files fit only one at a time, as others are replaced or spilled.
	tight bool

	total       int64
	done        atomic.Int64
	complaining sync.Mutex
}

// entry is a file or directory to copy. Paths are never cleaned, since ".." may follow a symbolic link.
type entry struct {
	source, target string
	info           fs.FileInfo
	old            fs.FileInfo // what is at the target now, or nil
}

// NewPlan looks at all the sources, and checks that they fit. It changes nothing.
func NewPlan(sources []string, destination string, options Options) (*Plan, error) {
	p := &Plan{Options: options, sources: map[string]entry{}}
	info, err := os.Stat(destination)
	into, home := err == nil && info.IsDir(), destination
	if !into {
		if len(sources) > 1 {
			return nil, fmt.Errorf("%q is not a directory, so it cannot take several sources", destination)
		}
		home = parentOf(destination)
	}
	for _, source := range sources {
		target := destination
		if name := filepath.Base(source); into && name != ".." {
			target = join(destination, name)
		}
		p.add(entry{source: source, target: target}, "", nil)
	}
	return p, p.checkRoom(home)
}

func join(dir, name string) string { return strings.TrimRight(dir, "/") + "/" + name }

func parentOf(path string) string {
	dir, _ := filepath.Split(strings.TrimRight(path, "/"))
	return dir + "."
}

// add plans an entry, which has a path below its operand and the directories that lead there.
func (p *Plan) add(e entry, below string, ancestors []fs.FileInfo) {
	if p.excludes(filepath.Base(e.source), below) {
		return
	}
	var err error
	if e.info, err = os.Stat(e.source); err == nil {
		if e.old, err = os.Stat(e.target); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	} else if link, errLink := os.Readlink(e.source); errLink == nil && errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("it is a link to %q, and there is no such file", link)
	}
	switch {
	case err != nil:
	case e.old != nil && os.SameFile(e.info, e.old):
		err = errors.New("they are the same file")
	case e.info.IsDir():
		err = p.addDir(e, below, ancestors)
	case !e.info.Mode().IsRegular() && below != "":
		err = errors.New("it is not a regular file")
	default:
		err = p.addFile(e)
	}
	if err != nil {
		p.complain(e, err)
	}
}

func (p *Plan) excludes(name, below string) bool {
	return slices.ContainsFunc(p.Exclude, func(glob string) bool {
		glob = filepath.Clean(glob)
		byName, _ := filepath.Match(glob, name)
		byPath, _ := filepath.Match(glob, below)
		return name != "." && (byName || byPath)
	})
}

func (p *Plan) addDir(e entry, below string, ancestors []fs.FileInfo) error {
	switch {
	case !p.Recursive:
		return errors.New("it is a directory; use -r")
	case e.old != nil && !e.old.IsDir():
		return errors.New("a directory cannot replace a file")
	case slices.ContainsFunc(ancestors, func(ancestor fs.FileInfo) bool { return os.SameFile(ancestor, e.info) }):
		return errors.New("symbolic links make a loop")
	case below == "" && encloses(e.info, parentOf(e.target)):
		return errors.New("a directory cannot go into itself")
	}
	children, err := os.ReadDir(e.source)
	if err != nil {
		return err
	}
	if _, planned := p.sources[e.target]; e.old == nil && !planned {
		p.dirs, p.sources[e.target] = append(p.dirs, e), e
	}
	for _, child := range children {
		name := child.Name()
		p.add(entry{source: join(e.source, name), target: join(e.target, name)}, filepath.Join(below, name), append(ancestors, e.info))
	}
	return nil
}

// encloses reports whether a directory is at a path, or above it.
func encloses(dir fs.FileInfo, path string) bool {
	for previous := fs.FileInfo(nil); ; path += "/.." {
		info, err := os.Stat(path)
		if err != nil || os.SameFile(info, previous) || os.SameFile(info, dir) {
			return os.SameFile(info, dir)
		}
		previous = info
	}
}

func (p *Plan) addFile(e entry) error {
	earlier, planned := p.sources[e.target]
	switch {
	case planned && os.SameFile(earlier.info, e.info):
		return nil
	case planned:
		return fmt.Errorf("%q goes there already", earlier.source)
	case e.old != nil && e.old.IsDir():
		return errors.New("a file cannot replace a directory")
	case strings.HasSuffix(e.target, "/"):
		return errors.New("there is no such directory")
	case p.Update && e.old != nil && !e.old.ModTime().Before(e.info.ModTime()):
		return nil
	}
	p.files, p.sources[e.target] = append(p.files, e), e
	p.total += e.info.Size()
	return nil
}

// complain quotes the names, and leaves out those that package os repeats.
func (p *Plan) complain(e entry, err error) {
	if errors.As(err, new(*fs.PathError)) || errors.As(err, new(*os.LinkError)) {
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			err = errno
		}
	}
	p.complaining.Lock()
	defer p.complaining.Unlock()
	p.Complain(fmt.Errorf("cannot copy %q to %q: %w", e.source, e.target, err))
}

// Progress is in bytes. A source that is not a regular file can take done past total.
func (p *Plan) Progress() (done, total int64) { return p.done.Load(), p.total }
