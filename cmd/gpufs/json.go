package main

import (
	"fmt"
	"unicode"
	"unicode/utf8"
)

// forTerminal escapes the characters that JSON allows in a string, but a terminal would act on.
func forTerminal(json []byte) (escaped []byte) {
	for _, r := range string(json) {
		if r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	return escaped
}
