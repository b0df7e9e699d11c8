package main

import (
	"fmt"
	"io"
	"strings"
)

// quote makes one word of any text without a backslash, for all three shells.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func writeBashCompletion(out io.Writer, commands []command) {
	var names []string
	var cases strings.Builder
	for _, c := range commands {
		words := []string{"--help"}
		for _, flag := range c.flagDocs() {
			words = append(words, flag.spellings()...)
		}
		names = append(names, c.name)
		fmt.Fprintf(&cases, "\t*:%s:-*) words=%s ;;\n", c.name, quote(strings.Join(words, " ")))
	}
	fmt.Fprintf(out, `# shellcheck shell=bash
_gpufs() {
	local words=
	case $COMP_CWORD:${COMP_WORDS[1]}:$2 in
	1:* | 2:help:*) words=%s ;;
%s	esac
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}
complete -o default -F _gpufs gpufs
`, quote(strings.Join(names, " ")), &cases)
}

func writeZshCompletion(out io.Writer, commands []command) {
	escape := strings.NewReplacer("[", `\[`, "]", `\]`, ":", `\:`).Replace
	var summaries, cases strings.Builder
	for _, c := range commands {
		fmt.Fprintf(&summaries, "\t%s\n", quote(c.name+":"+c.summary))
		fmt.Fprintf(&cases, "%s) _arguments -s -S \\\n", c.name)
		for _, flag := range c.flagDocs() {
			for _, spelling := range flag.spellings() {
				spec := fmt.Sprintf("*%s[%s]", spelling, escape(flag.meaning))
				if flag.value != "" {
					spec = fmt.Sprintf("*%s=[%s]:%s:_files", spelling, escape(flag.meaning), escape(flag.value))
				}
				fmt.Fprintf(&cases, "\t%s \\\n", quote(spec))
			}
		}
		cases.WriteString("\t'*:file:_files' ;;\n")
	}
	fmt.Fprintf(out, `#compdef gpufs
local -a subcommands=(
%s)
if ((CURRENT == 2)); then
	_describe command subcommands
	return
fi
shift words
((CURRENT--))
case $words[1] in
%sesac
`, &summaries, &cases)
}

func writeFishCompletion(out io.Writer, commands []command) {
	for _, c := range commands {
		fmt.Fprintf(out, "complete -c gpufs -n __fish_use_subcommand -f -a %s -d %s\n", c.name, quote(c.summary))
		for _, flag := range c.flagDocs() {
			fmt.Fprintf(out, "complete -c gpufs -n '__fish_seen_subcommand_from %s' -l %s", c.name, flag.Name)
			if flag.Shorthand != "" {
				fmt.Fprint(out, " -s ", flag.Shorthand)
			}
			if flag.value != "" {
				fmt.Fprint(out, " -r")
			}
			fmt.Fprintln(out, " -d", quote(flag.meaning))
		}
	}
}
