package hint

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"gpufs/device"
)

// maxSpans bounds a file's metadata, and the driver calls that carry its advice to new memory.
const maxSpans = 64

// Span is a range with one policy throughout.
type Span struct {
	Range
	Policy device.Policy
}

// Advice is all the advice on a file, and is never changed in place. Its spans are sorted, disjoint
// and page-aligned. None has the zero Policy, or the same Policy as one that it touches.
type Advice []Span

// With returns the advice after a value of the advise attribute: clauses, separated by semicolons,
// that apply in order. Ranges round outward to pages.
func (a Advice) With(text string, self device.Place) (Advice, error) {
	clauses := slices.DeleteFunc(strings.Split(text, ";"), func(clause string) bool { return trim(clause) == "" })
	if len(clauses) == 0 {
		return nil, notAdvice(trim(text))
	}
	for _, text := range clauses {
		c, err := parseClause(text, self)
		if err != nil {
			return nil, err
		}
		if a = a.after(c); len(a) > maxSpans {
			return nil, fmt.Errorf("%q makes too many ranges: a file keeps advice for at most %d", trim(text), maxSpans)
		}
	}
	return a, nil
}

func (a Advice) after(c clause) Advice {
	var next Advice
	for piece := range a.Pieces(ToEnd) {
		next.extend(piece.intersect(Range{0, c.Offset}), piece.Policy)
		next.extend(piece.intersect(c.Range), c.apply(piece.Policy))
		next.extend(piece.intersect(Range{c.End, ToEnd}), piece.Policy)
	}
	return next
}

// extend adds a range beyond all the others to advice that is being built.
func (a *Advice) extend(r Range, policy device.Policy) {
	if r.isEmpty() || policy == (device.Policy{}) {
		return
	}
	if last := len(*a) - 1; last >= 0 && (*a)[last].End == r.Offset && (*a)[last].Policy == policy {
		(*a)[last].End = r.End
		return
	}
	*a = append(*a, Span{r, policy})
}

// Format writes the value that, given to With, rebuilds this advice from none.
func (a Advice) Format(self device.Place) string {
	if len(a) == 0 {
		return "none"
	}
	clauses := make([]string, len(a))
	for i, span := range a {
		clauses[i] = formatPolicy(span.Policy, self) + span.suffix()
	}
	return strings.Join(clauses, "; ")
}

// pieceAt returns the longest range from this offset that has one policy.
func (a Advice) pieceAt(offset int64) Span {
	for _, span := range a {
		if offset < span.Offset {
			return Span{Range: Range{offset, span.Offset}}
		}
		if offset < span.End {
			return Span{Range{offset, span.End}, span.Policy}
		}
	}
	return Span{Range: Range{offset, ToEnd}}
}

// Pieces yields all of a file of this size, in order. The gaps between spans have the zero Policy.
func (a Advice) Pieces(size int64) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for offset := int64(0); offset < size; {
			piece := a.pieceAt(offset)
			piece.End = min(piece.End, size)
			if !yield(piece) {
				return
			}
			offset = piece.End
		}
	}
}

// Change is a range whose policy is to be replaced.
type Change struct {
	Range
	From, To device.Policy
}

// Changes yields, in order, the pieces of a file of this size whose policy differs.
func Changes(from, to Advice, size int64) iter.Seq[Change] {
	return func(yield func(Change) bool) {
		for offset := int64(0); offset < size; {
			before, after := from.pieceAt(offset), to.pieceAt(offset)
			r := Range{offset, min(before.End, after.End, size)}
			if before.Policy != after.Policy && !yield(Change{r, before.Policy, after.Policy}) {
				return
			}
			offset = r.End
		}
	}
}
