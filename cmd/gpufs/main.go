// Command gpufs mounts GPU memory as a filesystem.
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// command is one subcommand. Each has a file of its own.
type command struct {
	name     string
	operands string // as the usage line shows them
	summary  string
	// setup declares the flags, and returns the function that runs once they are parsed.
	setup func(flags *pflag.FlagSet) (run func(operands []string) error)
}

var commands = []command{
	mountCommand,
	unmountCommand,
	statusCommand,
	cpCommand,
	runCommand(),
	restartCommand,
	benchCommand,
	doctorCommand,
	versionCommand,
	daemonCommand,
	mountHelperCommand,
}

// usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// exitError ends the program with a chosen status, and with a message unless err is nil.
type exitError struct {
	status int
	err    error
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }

func main() {
	err := dispatch(os.Args[1:])
	if err == nil {
		return
	}
	exit := exitError{status: 1, err: err}
	if !errors.As(err, &exit) && errors.As(err, new(usageError)) {
		exit.status = 2
	}
	if exit.err != nil {
		fmt.Fprintln(os.Stderr, "gpufs:", strings.ReplaceAll(exit.err.Error(), "\n", "; "))
	}
	os.Exit(exit.status)
}

func dispatch(args []string) error {
	if len(args) == 0 {
		fmt.Fprint(os.Stderr, overview())
		return exitError{status: 2}
	}
	switch args[0] {
	case "help", "-h", "--help":
		if len(args) > 1 {
			return dispatch([]string{args[1], "--help"})
		}
		fmt.Print(overview())
		return nil
	case "--version":
		return versionCommand.execute(nil)
	case "umount":
		return unmountCommand.execute(args[1:])
	}
	found := slices.IndexFunc(commands, func(c command) bool { return c.name == args[0] })
	if found < 0 {
		return usagef("there is no command %q; see gpufs --help", args[0])
	}
	return commands[found].execute(args[1:])
}

func (c command) execute(args []string) error {
	flags, run := c.flags()
	err := flags.Parse(args)
	switch {
	case errors.Is(err, pflag.ErrHelp):
		fmt.Printf("Usage: %s\n\n%s.\n\n%s", c.synopsis(), c.summary, flags.FlagUsages())
		return nil
	case err != nil:
		err = usageError{plainFlagError(err)}
	default:
		err = run(flags.Args())
	}
	if errors.As(err, new(usageError)) {
		return fmt.Errorf("%w; see gpufs %s --help", err, c.name)
	}
	return err
}

// plainFlagError names a refused value once, and in words other than package strconv's.
func plainFlagError(err error) error {
	invalid, ok := errors.AsType[*pflag.InvalidValueError](err)
	if !ok {
		return err
	}
	flag, cause := invalid.GetFlag(), invalid.Unwrap()
	switch {
	case errors.As(cause, new(*pflag.InvalidValueError)): // one flag of several, in -o
		return plainFlagError(cause)
	case !errors.Is(cause, strconv.ErrSyntax):
		return fmt.Errorf("--%s: %w", flag.Name, cause)
	case flag.Value.Type() == "bool":
		return fmt.Errorf("--%s: %q is not true or false", flag.Name, invalid.GetValue())
	}
	return fmt.Errorf("--%s: %q is not a whole number", flag.Name, invalid.GetValue())
}

func (c command) flags() (*pflag.FlagSet, func([]string) error) {
	flags := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	flags.SortFlags = false
	flags.Usage = func() {}
	return flags, c.setup(flags)
}

func (c command) synopsis() string {
	return strings.TrimSpace("gpufs " + c.name + " [FLAG]... " + c.operands)
}

func overview() string {
	var text strings.Builder
	text.WriteString("gpufs is /dev/shm for the GPU: a filesystem whose files are GPU buffers.\n\nCommands:\n")
	for _, c := range publicCommands() {
		fmt.Fprintf(&text, "  %-9s %s\n", c.name, c.summary)
	}
	text.WriteString("\nRun gpufs COMMAND --help for its flags.\n")
	return text.String()
}

// onePath returns the only operand.
func onePath(operands []string) (string, error) {
	if len(operands) != 1 {
		return "", usagef("expected one path, got %d", len(operands))
	}
	return operands[0], nil
}
