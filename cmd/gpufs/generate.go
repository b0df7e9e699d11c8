package main

import (
	"bufio"
	"io"
	"os"
	"slices"

	"github.com/spf13/pflag"
)

// generators write the man page and the completions from the command table, so none can drift from it.
var generators = map[string]func(io.Writer, []command){
	"man":  writeManPage,
	"bash": writeBashCompletion,
	"zsh":  writeZshCompletion,
	"fish": writeFishCompletion,
}

// It joins the table late, because it reads the table.
func init() {
	commands = append(commands, command{
		name:     "generate",
		operands: "man|bash|zsh|fish",
		setup:    func(*pflag.FlagSet) func([]string) error { return generate },
	})
}

func generate(operands []string) error {
	if len(operands) != 1 || generators[operands[0]] == nil {
		return usagef("expected man, bash, zsh or fish")
	}
	out := bufio.NewWriter(os.Stdout)
	generators[operands[0]](out, publicCommands())
	return out.Flush()
}

func publicCommands() []command {
	return slices.DeleteFunc(slices.Clone(commands), func(c command) bool { return c.summary == "" })
}

// flagDoc is a flag as the help describes it.
type flagDoc struct {
	*pflag.Flag
	value   string // the name of its value; empty if it takes none
	meaning string
}

func (c command) flagDocs() (docs []flagDoc) {
	flags, _ := c.flags()
	flags.VisitAll(func(flag *pflag.Flag) {
		if value, meaning := pflag.UnquoteUsage(flag); !flag.Hidden {
			docs = append(docs, flagDoc{flag, value, meaning})
		}
	})
	return docs
}

func (f flagDoc) spellings() []string {
	if f.Shorthand == "" {
		return []string{"--" + f.Name}
	}
	return []string{"-" + f.Shorthand, "--" + f.Name}
}
