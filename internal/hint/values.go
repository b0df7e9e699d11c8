package hint

import (
	"fmt"
	"strconv"
	"strings"

	"gpufs/device"
	"gpufs/internal/bytesize"
)

// ParsePrefetch reads a place and an optional range.
func ParsePrefetch(text string, self device.Place) (device.Place, Range, error) {
	r, words, err := cutRange(split(text))
	if err != nil {
		return 0, Range{}, err
	}
	if len(words) == 0 {
		return 0, Range{}, fmt.Errorf("%q names no place: use cpu, gpu or gpuN", trim(text))
	}
	place, err := parsePlace(words[0].text, self)
	if err != nil {
		return 0, Range{}, err
	}
	if len(words) > 1 {
		return 0, Range{}, fmt.Errorf("%q cannot follow the place: use offset=SIZE or length=SIZE", words[1].text)
	}
	return place, r, nil
}

// ParseDiscard reads "all" or a range. Since it destroys data, an empty value does not mean all.
func ParseDiscard(text string) (Range, error) {
	words := split(text)
	if len(words) == 1 && words[0].is("all") {
		return All, nil
	}
	r, others, err := cutRange(words)
	switch {
	case err != nil:
		return Range{}, err
	case len(others) > 0:
		text = others[0].text
	case len(words) > 0:
		return r, nil
	}
	return Range{}, fmt.Errorf("%q is not a range to discard: use either all, or offset=SIZE length=SIZE", trim(text))
}

// ParseMatrix reads ROWSxROW_BYTES. Their product cannot overflow, even with rows padded to whole pages.
func ParseMatrix(text string) (rows, rowBytes int64, err error) {
	left, right, _ := strings.Cut(Word(text), "x")
	rows, badRows := strconv.ParseInt(strings.TrimSpace(left), 10, 64)
	rowBytes, badRowBytes := bytesize.Parse(right)
	if badRows != nil || badRowBytes != nil || rows <= 0 || rowBytes <= 0 {
		return 0, 0, fmt.Errorf("%q is not a matrix: use ROWSxROW_BYTES with both above 0, such as 1080x7680", trim(text))
	}
	if most := bytesize.Largest / device.RoundUp(rowBytes, device.PageSize); rows > most {
		return 0, 0, fmt.Errorf("%q is too large a matrix: use at most %d rows of that length", trim(text), most)
	}
	return rows, rowBytes, nil
}
