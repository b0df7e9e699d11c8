package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"gpufs/internal/protocol"
	"gpufs/kernels"
)

func runCommand() command {
	return command{
		name:     "run",
		operands: "fill FILE VALUE | scale FILE FACTOR | checksum FILE... | compare A B | stats FILE",
		summary:  "Run a built-in kernel on files, where they are",
		setup: func(flags *pflag.FlagSet) func([]string) error {
			dtype := flags.String("dtype", "", "the `TYPE` of the elements: u8, i32, i64, f16, bf16, f32 or f64 (default u8 for fill, else f32)")
			flags.SetInterspersed(false) // the rest is left to parseRest
			return func([]string) error {
				operands, err := parseRest(flags)
				switch {
				case errors.Is(err, pflag.ErrHelp):
					return runCommand().execute([]string{"--help"})
				case err != nil:
					return usageError{err}
				case len(operands) == 0:
					return usagef("expected a kernel: %s", strings.Join(kernels.Names, ", "))
				}
				return runKernel(kernels.Job{Kernel: strings.ToLower(strings.TrimSpace(operands[0])), DType: *dtype}, operands[1:])
			}
		},
	}
}

var negativeNumber = regexp.MustCompile(`(?i)^-([0-9.]|inf|nan)`)

// parseRest reads the flags that follow the first operand, and takes a negative number for an operand.
func parseRest(flags *pflag.FlagSet) ([]string, error) {
	const shield = "\x00" // which no argument can contain
	args := flags.Args()
	if flags.ArgsLenAtDash() == 0 {
		return args, nil
	}
	for i, arg := range args {
		if negativeNumber.MatchString(arg) && (i == 0 || args[i-1] != "--dtype") {
			args[i] = shield + arg
		}
	}
	flags.SetInterspersed(true)
	err := flags.Parse(args)
	var operands []string
	for _, arg := range flags.Args() {
		operands = append(operands, strings.TrimPrefix(arg, shield))
	}
	return operands, err
}

func runKernel(job kernels.Job, files []string) error {
	signature, _ := job.Check() // checked below, with its value
	if signature.TakesValue && len(files) > signature.Files {
		files, job.Value = files[:len(files)-1], files[len(files)-1]
	}
	if _, err := job.Check(); err != nil {
		if _, errAsFloat := (kernels.Job{Kernel: job.Kernel, DType: "f64", Value: job.Value}).Check(); job.DType == "" && errAsFloat == nil {
			return usagef("%w; choose another type with --dtype", err)
		}
		return usageError{err}
	}
	switch {
	case len(files) == 0:
		return usagef("%s expected a file", job.Kernel)
	case job.Kernel == "checksum":
		return checksumEach(job, files)
	case len(files) != signature.Files:
		return usagef("%s expected %d file(s), got %d", job.Kernel, signature.Files, len(files))
	case job.Kernel == "compare":
		return compareFiles(job, files)
	}
	outcome, err := launch(job, signature.Writes, files...)
	if err == nil && outcome.Stats != nil {
		_, err = fmt.Println(outcome.Stats)
	}
	return err
}

// checksumEach goes on after a file that fails, as cksum does.
func checksumEach(job kernels.Job, files []string) (failures error) {
	for _, file := range files {
		outcome, err := launch(job, false, file)
		if err == nil {
			_, err = fmt.Printf("%08x  %s\n", outcome.Checksum, printable(file))
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

// compareFiles exits as cmp does.
func compareFiles(job kernels.Job, files []string) error {
	outcome, err := launch(job, false, files...)
	if err != nil {
		return exitError{status: 2, err: err}
	}
	a, b, sizes := printable(files[0]), printable(files[1]), outcome.Sizes
	switch {
	case outcome.Difference >= 0:
		fmt.Printf("%s %s differ: offset %d\n", a, b, outcome.Difference)
	case sizes[0] < sizes[1]:
		fmt.Printf("%s %s differ: offset %d, where %[1]s ends\n", a, b, sizes[0])
	case sizes[1] < sizes[0]:
		fmt.Printf("%s %s differ: offset %d, where %[2]s ends\n", a, b, sizes[1])
	default:
		return nil
	}
	return exitError{status: 1}
}

// launch has the daemon run a job. The time taken goes to standard error, out of the way of scripts.
func launch(job kernels.Job, writes bool, files ...string) (outcome protocol.Outcome, err error) {
	call := protocol.Call{Request: protocol.Request{Op: protocol.OpRun, Job: job}, Once: job.Kernel == "scale"}
	for _, file := range files {
		call.Claims = append(call.Claims, protocol.Claim{Path: file, Write: writes})
	}
	err = call.Do(context.Background(), func(reply *protocol.Reply) error { return reply.Decode(&outcome) })
	if errors.As(err, new(*protocol.Failure)) {
		err = fmt.Errorf("cannot run %s on %s: %w", job.Kernel, strings.Trim(fmt.Sprintf("%q", files), "[]"), err)
	}
	if err != nil {
		return outcome, err
	}
	summary := fmt.Sprintf("%s: %s in %.3f ms", job.Kernel, human(outcome.Sizes[0]), float64(outcome.Took)/float64(time.Millisecond))
	if outcome.Trailing > 0 {
		summary += fmt.Sprintf("; the last %d byte(s), less than an element, were left out", outcome.Trailing)
	}
	fmt.Fprintln(os.Stderr, summary)
	return outcome, nil
}
