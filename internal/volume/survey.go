package volume

import (
	"cmp"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"gpufs/internal/content"
	"gpufs/internal/tree"
)

const (
	largestListed   = 10
	displacedListed = 1000
	// entriesPerLock keeps a survey of a large directory from holding up changes to the tree.
	entriesPerLock = 1024
	// infoPatience outlasts reads and writes, but not a move.
	infoPatience = 100 * time.Millisecond
)

// Survey is what a look at every file shows. It names only those that the caller could list.
type Survey struct {
	Wasted    int64 // device memory past the ends of named files
	Largest   []Surveyed
	Displaced []Surveyed // parked or lost
	Unlisted  int        // displaced too
	Paths     map[tree.ID]string
}

// Surveyed is one file. Of a busy one, only the path and the size are known.
type Surveyed struct {
	content.Info
	Path string
	Busy bool
	id   tree.ID
}

// Survey also finds a path for each of the wanted files. It is no snapshot: the tree may change meanwhile.
func (v *Volume) Survey(caller Caller, wanted []tree.ID) Survey {
	survey := Survey{Paths: map[tree.ID]string{}}
	unnamed, displaced, linked := map[tree.ID]bool{}, map[tree.ID]bool{}, map[tree.ID]bool{}
	for _, id := range wanted {
		unnamed[id] = true
	}
	for _, id := range v.Store.Displaced() {
		displaced[tree.ID(id)] = true
	}
	v.eachFile(caller, func(dir string, visible bool, entry tree.Entry) {
		id := entry.ID
		counted := linked[id]
		if entry.Links > 1 {
			linked[id] = true
		}
		if !counted && !displaced[id] {
			survey.Wasted += max(entry.Allocated-entry.Size, 0)
		}
		if !visible {
			return
		}
		file := func() Surveyed {
			return Surveyed{Info: content.Info{Size: entry.Size}, Path: path.Join(dir, entry.Name), Busy: true, id: id}
		}
		if unnamed[id] {
			survey.Paths[id], unnamed[id] = file().Path, false
		}
		if displaced[id] && len(survey.Displaced) < displacedListed && (!counted || !lists(survey.Displaced, id)) {
			survey.Displaced = append(survey.Displaced, file())
		}
		if top := survey.Largest; (len(top) < largestListed || entry.Size > top[len(top)-1].Size) && !lists(top, id) {
			top = append(top, file())
			slices.SortStableFunc(top, func(a, b Surveyed) int { return cmp.Compare(b.Size, a.Size) })
			survey.Largest = top[:min(len(top), largestListed)]
		}
	})
	survey.Unlisted = len(displaced) - len(survey.Displaced)
	v.inspect(survey.Largest)
	v.inspect(survey.Displaced)
	return survey
}

func lists(files []Surveyed, id tree.ID) bool {
	return slices.ContainsFunc(files, func(f Surveyed) bool { return f.id == id })
}

// eachFile visits every name of a regular file, and says whether the caller could list it.
func (v *Volume) eachFile(caller Caller, visit func(dir string, visible bool, entry tree.Entry)) {
	type directory struct {
		id      tree.ID
		path    string
		visible bool
	}
	may := caller.permissions()
	const list = unix.R_OK | unix.X_OK
	root, _ := v.Tree.Inode(tree.Root)
	pending := []directory{{tree.Root, "", may(&root.Attr, list)}}
	for ; len(pending) > 0; pending = pending[1:] {
		dir := pending[0]
		for cookie, seen := uint64(0), entriesPerLock; seen == entriesPerLock; {
			seen = 0
			_ = v.Tree.List(dir.id, cookie, func(entry tree.Entry) bool { // unless it has been removed
				if entry.IsRegular() {
					visit(dir.path, dir.visible, entry)
				} else if entry.IsDir() && entry.Name != "." && entry.Name != ".." {
					pending = append(pending, directory{entry.ID, clip(path.Join(dir.path, entry.Name)), dir.visible && may(entry.Attr, list)})
				}
				cookie, seen = entry.Cookie, seen+1
				return seen < entriesPerLock
			})
		}
	}
}

// clip keeps the end of a path, since directories can nest without limit.
func clip(path string) string {
	if len(path) > unix.PathMax {
		return "..." + path[len(path)-unix.PathMax:]
	}
	return path
}

// inspect fills in what it can learn of the files without waiting for a move.
func (v *Volume) inspect(files []Surveyed) {
	type answer struct {
		index int
		info  content.Info
		known bool
	}
	answers := make(chan answer, len(files))
	for i, surveyed := range files {
		go func() {
			a := answer{index: i}
			if file := v.Store.File(uint64(surveyed.id)); file != nil {
				info, err := file.Info()
				a.info, a.known = info, err == nil
			}
			answers <- a
		}()
	}
	for range files {
		select {
		case a := <-answers:
			if a.known {
				files[a.index].Info, files[a.index].Busy = a.info, false
			}
		case <-time.After(infoPatience):
			return
		}
	}
}
