package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/pflag"

	"gpufs/internal/copying"
)

var cpCommand = command{
	name:     "cp",
	operands: "SRC... DST",
	summary:  "Copy in, out or within a mount, at the speed of the bus",
	setup: func(flags *pflag.FlagSet) func([]string) error {
		var options copying.Options
		flags.BoolVarP(&options.Recursive, "recursive", "r", false, "copy directories, following symbolic links")
		flags.BoolVarP(&options.Recursive, "Recursive", "R", false, "")
		flags.Lookup("Recursive").Hidden = true
		flags.BoolVarP(&options.Update, "update", "u", false, "skip files whose copy is as new")
		flags.StringArrayVar(&options.Exclude, "exclude", nil, "skip what matches `GLOB`, by name or by path below SRC; may be repeated")
		return func(operands []string) error {
			if len(operands) < 2 {
				return usagef("expected a source and a destination")
			}
			for _, glob := range options.Exclude {
				if _, err := filepath.Match(glob, ""); err != nil {
					return usagef("--exclude %q: %w", glob, err)
				}
			}
			return copyFiles(operands[:len(operands)-1], operands[len(operands)-1], options)
		}
	},
}

// copyFiles goes on after a file that fails, as cp does.
func copyFiles(sources []string, destination string, options copying.Options) (failed error) {
	var bar progressBar
	options.Complain = func(err error) {
		bar.print(fmt.Sprintf("gpufs: %v\n", err))
		failed = exitError{status: 1}
	}
	plan, err := copying.NewPlan(sources, destination, options)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	defer bar.follow(plan.Progress)()
	if plan.Run(ctx); ctx.Err() != nil {
		const byInterrupt = 128 + int(syscall.SIGINT)
		return exitError{status: byInterrupt, err: fmt.Errorf("%w; files that were not finished are as before", context.Cause(ctx))}
	}
	return failed
}
