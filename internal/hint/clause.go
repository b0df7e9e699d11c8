package hint

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpufs/device"
)

const everywhere = ^device.Places(0)

// edit is the change that one word makes to a policy.
type edit struct {
	text       string
	set, unset device.Policy
}

func (e edit) equals(other edit) bool { return e.set == other.set && e.unset == other.unset }

func (e edit) apply(p device.Policy) device.Policy {
	if e.set.Preferred != 0 {
		p.Preferred = 0 // there can be only one
	}
	return device.Policy{
		ReadMostly: p.ReadMostly && !e.unset.ReadMostly || e.set.ReadMostly,
		Preferred:  p.Preferred&^e.unset.Preferred | e.set.Preferred,
		AccessedBy: p.AccessedBy&^e.unset.AccessedBy | e.set.AccessedBy,
	}
}

// undoes reports whether e takes away any of what the other sets.
func (e edit) undoes(other edit) bool {
	left := e.apply(other.set)
	return other.apply(left) != left
}

// clause is some words of advice that agree with each other, and the pages that they are for.
type clause struct {
	Range
	edits []edit
}

func parseClause(text string, self device.Place) (clause, error) {
	r, words, err := cutRange(split(text))
	if err != nil {
		return clause{}, err
	}
	if len(words) == 0 {
		return clause{}, notAdvice(trim(text))
	}
	c := clause{Range: r.pages()}
	for _, w := range words {
		e, err := parseEdit(w, self)
		if err != nil {
			return clause{}, err
		}
		if err := c.add(e); err != nil {
			return clause{}, err
		}
	}
	return c, nil
}

func (c *clause) add(e edit) error {
	for _, earlier := range c.edits {
		if e.undoes(earlier) || earlier.undoes(e) {
			return fmt.Errorf("%q contradicts %q: give one, or put a semicolon between them", e.text, earlier.text)
		}
	}
	if !slices.ContainsFunc(c.edits, e.equals) { // keeps the list short, however long the value
		c.edits = append(c.edits, e)
	}
	return nil
}

func (c *clause) apply(p device.Policy) device.Policy {
	for _, e := range c.edits {
		p = e.apply(p)
	}
	return p
}

// adviceKey matches this package's names, the CUDA runtime's and the CUDA driver's.
var adviceKey = regexp.MustCompile(`^(?:cu(?:da)?memadvise)?(?:set|(no|unset))?(readmostly|preferredlocation|accessedby)$`)

func parseEdit(w word, self device.Place) (edit, error) {
	if w.is("none") {
		return edit{text: w.text, unset: device.Policy{ReadMostly: true, Preferred: everywhere, AccessedBy: everywhere}}, nil
	}
	match := adviceKey.FindStringSubmatch(w.key)
	if match == nil {
		return edit{}, notAdvice(w.text)
	}
	negated, kind := match[1] != "", match[2]
	places := everywhere
	switch {
	case w.hasValue && kind == "readmostly":
		return edit{}, notAdvice(w.text)
	case w.hasValue:
		place, err := parsePlace(w.value, self)
		if err != nil {
			return edit{}, err
		}
		places = device.PlacesOf(place)
	case !negated && kind != "readmostly":
		return edit{}, fmt.Errorf("%q needs a place: add =cpu, =gpu or =gpuN", w.text)
	}
	var policy device.Policy
	switch {
	case kind == "readmostly":
		policy.ReadMostly = true
	case kind == "accessedby":
		policy.AccessedBy = places
	case negated:
		policy.Preferred = everywhere // as in CUDA, whichever place is named
	default:
		policy.Preferred = places
	}
	if negated {
		return edit{text: w.text, unset: policy}, nil
	}
	return edit{text: w.text, set: policy}, nil
}

func notAdvice(text string) error {
	return fmt.Errorf("%q is not advice: use read-mostly, preferred-location=PLACE, accessed-by=PLACE, "+
		"any of them after no-, or none", text)
}

func formatPolicy(p device.Policy, self device.Place) string {
	var words []string
	if p.ReadMostly {
		words = append(words, "read-mostly")
	}
	for _, place := range p.Preferred.List() {
		words = append(words, "preferred-location="+FormatPlace(place, self))
	}
	for _, place := range p.AccessedBy.List() {
		words = append(words, "accessed-by="+FormatPlace(place, self))
	}
	return strings.Join(words, ",")
}
