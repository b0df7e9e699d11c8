package hint

import (
	"fmt"
	"math"

	"gpufs/device"
	"gpufs/internal/bytesize"
)

// ToEnd is the End of a range that runs to the end of the file, however the file grows.
const ToEnd = math.MaxInt64

// Range is the bytes from Offset up to End. It may reach beyond the file.
type Range struct{ Offset, End int64 }

// All is the whole file.
var All = Range{0, ToEnd}

// cutRange takes offset=SIZE and length=SIZE out of some words, and returns the others.
func cutRange(words []word) (r Range, others []word, err error) {
	sizes := map[string]int64{}
	for _, w := range words {
		if !w.hasValue || w.key != "offset" && w.key != "length" {
			others = append(others, w)
			continue
		}
		if _, repeated := sizes[w.key]; repeated {
			return Range{}, nil, fmt.Errorf("%q is a second %s, and a range takes one", w.text, w.key)
		}
		if sizes[w.key], err = bytesize.Parse(w.value); err != nil {
			return Range{}, nil, err
		}
		if w.key == "length" && sizes[w.key] == 0 {
			return Range{}, nil, fmt.Errorf("%q is an empty range: give a length above 0, or none for the rest of the file", w.text)
		}
		if sizes["offset"]+sizes["length"] > bytesize.Largest {
			return Range{}, nil, fmt.Errorf("%q reaches too far: a range must end by %s", w.text, bytesize.Format(bytesize.Largest))
		}
	}
	r = Range{sizes["offset"], ToEnd}
	if length, ok := sizes["length"]; ok {
		r.End = r.Offset + length
	}
	return r, others, nil
}

// suffix is what follows a clause to give it this range.
func (r Range) suffix() string {
	switch {
	case r == All:
		return ""
	case r.End == ToEnd:
		return fmt.Sprintf(" offset=%d", r.Offset)
	default:
		return fmt.Sprintf(" offset=%d length=%d", r.Offset, r.End-r.Offset)
	}
}

// pages rounds outward, as the driver does.
func (r Range) pages() Range {
	r.Offset -= r.Offset % device.PageSize
	if r.End != ToEnd {
		r.End = device.RoundUp(r.End, device.PageSize)
	}
	return r
}

func (r Range) intersect(other Range) Range {
	return Range{max(r.Offset, other.Offset), min(r.End, other.End)}
}

func (r Range) isEmpty() bool { return r.Offset >= r.End }
