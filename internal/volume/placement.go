package volume

import (
	"errors"
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/bytesize"
	"gpufs/internal/content"
	"gpufs/internal/hint"
	"gpufs/internal/refusal"
	"gpufs/internal/tree"
)

func (r request) prefetchFile(text string) error {
	place, span, err := hint.ParsePrefetch(text, r.gpu)
	if err != nil {
		return invalid(err)
	}
	return r.file.Prefetch(place, span)
}

// namedFile is a file and its path below some directory.
type namedFile struct {
	*content.File
	id   tree.ID
	path string
}

// filesBelow returns, once each, the files that the caller can reach, and owns or has a permission on.
func (r request) filesBelow(permission uint32) []namedFile {
	may := r.caller.permissions()
	var found []namedFile
	seen := map[tree.ID]bool{}
	if !may(&r.node.Attr, unix.X_OK) {
		return nil
	}
	r.Tree.Walk(r.node.ID, func(parent string, entry tree.Entry) bool {
		if entry.IsRegular() && !seen[entry.ID] && (r.caller.owns(entry.Attr) || may(entry.Attr, permission)) {
			seen[entry.ID] = true
			found = append(found, namedFile{id: entry.ID, path: path.Join(parent, entry.Name)})
		}
		return may(entry.Attr, unix.R_OK|unix.X_OK)
	})
	files := found[:0]
	for _, f := range found {
		if f.File = r.Store.File(uint64(f.id)); f.File != nil {
			files = append(files, f)
		}
	}
	return files
}

// prefetchDir moves all that it can, and reports the first file that stays behind.
func (r request) prefetchDir(text string) error {
	place, span, err := hint.ParsePrefetch(text, r.gpu)
	if err != nil {
		return invalid(err)
	}
	files := r.filesBelow(unix.W_OK)
	if span == hint.All {
		if err := r.checkRoom(files, place); err != nil {
			return err
		}
	}
	var first error
	for _, f := range files {
		if r.hold(f.id) != nil {
			continue // removed meanwhile
		}
		if err := f.Prefetch(place, span); err != nil && first == nil {
			first = fmt.Errorf("%q stays where it is: %w", f.path, err)
		}
		r.letGo(f.id)
	}
	if first != nil || place != r.gpu || span != hint.All {
		return first
	}
	for _, f := range files {
		if f.PrefetchNeeds(place) > 0 {
			return refusal.New(unix.ENOSPC, "%q was spilled to make room for the others", f.path)
		}
	}
	return nil
}

func (r request) checkRoom(files []namedFile, place device.Place) error {
	var needed int64
	var last string
	for _, f := range files {
		if size := f.PrefetchNeeds(place); size > 0 {
			needed, last = needed+size, f.path
		}
	}
	var err error
	switch {
	case needed == 0:
	case place == r.gpu:
		err = r.Store.MakeRoom(needed)
	case place == device.CPU:
		err = r.Store.MakeRoomOnHost(needed)
	}
	if errors.Is(err, unix.ENOSPC) {
		return fmt.Errorf("nothing was moved, since %q would stay behind: %s must move: %w", last, bytesize.Format(needed), err)
	}
	return err
}

// FormatLocation names the one place in a set, or says mixed.
func (v *Volume) FormatLocation(places device.Places) string {
	if list := places.List(); len(list) == 1 {
		return hint.FormatPlace(list[0], v.gpu)
	}
	return "mixed"
}

func (r request) fileLocation() (string, error) {
	info, err := r.file.Info()
	if info.Lost != nil {
		return "", info.Lost
	}
	return r.FormatLocation(info.Location), err
}

func (r request) dirLocation() (string, error) {
	var places device.Places
	for _, f := range r.filesBelow(unix.R_OK) {
		info, err := f.Info()
		if err != nil || info.Location == 0 {
			return r.FormatLocation(0), err
		}
		if info.Size > 0 && info.Lost == nil {
			places |= info.Location
		}
	}
	if places == 0 {
		places = device.PlacesOf(r.gpu)
	}
	return r.FormatLocation(places), nil
}
