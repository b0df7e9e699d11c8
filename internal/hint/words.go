// Package hint names the user.gpufs.* attributes, and parses and formats their values.
//
// Letter case, _ for -, commas or spaces between words, spaces round = or before a size's unit, a trailing
// newline or NUL, and CUDA's own names all mean the same. An error quotes the bad word and says what is
// accepted.
package hint

import (
	"regexp"
	"strings"
	"unicode"
)

// Word returns the usual spelling of a value that is a single word.
func Word(text string) string {
	return strings.ReplaceAll(strings.ToLower(trim(text)), "_", "-")
}

func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return r == 0 || unicode.IsSpace(r) })
}

// keyOf drops the hyphens too, so that ReadMostly, READ_MOSTLY and read-mostly compare equal.
func keyOf(text string) string { return strings.ReplaceAll(Word(text), "-", "") }

// word is NAME or NAME=VALUE.
type word struct {
	text     string // as it was typed, for errors
	key      string // keyOf the name
	value    string
	hasValue bool
}

func (w word) is(key string) bool { return w.key == key && !w.hasValue }

var (
	spacedEquals = regexp.MustCompile(`\s*=\s*`)
	spacedUnit   = regexp.MustCompile(`(?i)(=[0-9.]+)[\s\pZ]+((?:[kmgtp]i?b?|b)\b)`)
)

func split(text string) []word {
	var words []word
	isSeparator := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	text = spacedUnit.ReplaceAllString(spacedEquals.ReplaceAllString(trim(text), "="), "$1$2")
	for field := range strings.FieldsFuncSeq(text, isSeparator) {
		name, value, hasValue := strings.Cut(field, "=")
		words = append(words, word{field, keyOf(name), value, hasValue})
	}
	return words
}
