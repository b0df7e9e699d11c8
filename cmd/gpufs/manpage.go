package main

import (
	_ "embed"
	"fmt"
	"io"
	"slices"
	"strings"
)

//go:embed manpage.roff
var manPage string

// roff makes text stand for itself on a line of its own.
func roff(text string) string { return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`).Replace(text) }

func writeManPage(out io.Writer, commands []command) {
	head, tail, _ := strings.Cut(manPage, "@COMMANDS@\n")
	fmt.Fprint(out, head)
	for _, c := range commands {
		fmt.Fprintf(out, ".SS\n%s\n%s.\n", roff(c.synopsis()), roff(c.summary))
		for _, flag := range c.flagDocs() {
			if !slices.Contains([]string{"", "0", "false", "[]"}, flag.DefValue) {
				flag.meaning += " (default " + flag.DefValue + ")"
			}
			fmt.Fprintf(out, ".TP\n\\fB%s\\fR \\fI%s\\fR\n%s\n",
				roff(strings.Join(flag.spellings(), ", ")), roff(strings.ToUpper(flag.value)), roff(flag.meaning))
		}
	}
	fmt.Fprint(out, tail)
}
