package load

import (
	"errors"
	"fmt"
	"slices"

	"gpufs/tests/mounttest"
)

// errWrong is a result that nothing excuses.
var errWrong = errors.New("wrong result")

// file is what the mount should hold. Its data is replaced, never changed in place.
type file struct {
	data []byte
	attributes
}

type attributes struct {
	mode    uint32
	note    string // a stored extended attribute
	managed bool
}

// record is a client's files by name. Hard links share a file.
type record map[string]*file

func (r record) clone() record {
	cloned, copies := record{}, map[*file]*file{}
	for name, f := range r {
		if copies[f] == nil {
			copies[f] = new(*f)
		}
		cloned[name] = copies[f]
	}
	return cloned
}

func (r record) namesOf(f *file) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return r[name] != f })
}

// check returns the first way in which what was found differs.
func (r record) check(found record) error {
	for _, name := range names {
		want, got := r[name], found[name]
		var err error
		switch {
		case want == nil && got == nil:
		case want == nil || got == nil:
			err = fmt.Errorf("%w: it exists: %t", errWrong, got != nil)
		case !slices.Equal(r.namesOf(want), found.namesOf(got)):
			err = fmt.Errorf("%w: its names are %q, not %q", errWrong, found.namesOf(got), r.namesOf(want))
		case want.attributes != got.attributes:
			err = fmt.Errorf("%w: it has %+v, not %+v", errWrong, got.attributes, want.attributes)
		default:
			err = same(want.data, got.data)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func same(want, got []byte) error {
	if difference := mounttest.Difference(want, got); difference != "" {
		return fmt.Errorf("%w: %s", errWrong, difference)
	}
	return nil
}

// allowTearing takes over the data of each file that was found part of the way from before.
func (r record) allowTearing(before, found record) {
	for name, f := range r {
		var old []byte
		if before[name] != nil {
			old = before[name].data
		}
		if got := found[name]; got != nil && isBlend(got.data, old, f.data) {
			f.data = got.data
		}
	}
}

// isBlend reports whether each byte is the old one or the new. Past its end, the old data counts as zeros.
func isBlend(got, old, written []byte) bool {
	if len(got) < len(old) || len(got) > len(written) {
		return false
	}
	old = resized(old, len(got))
	for i, b := range got {
		if b != old[i] && b != written[i] {
			return false
		}
	}
	return true
}

func resized(data []byte, size int) []byte {
	result := make([]byte, size)
	copy(result, data)
	return result
}

func (f *file) write(offset int, data []byte) {
	f.data = resized(f.data, max(len(f.data), offset+len(data)))
	copy(f.data[offset:], data)
}
