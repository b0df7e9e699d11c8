package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/signal"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"gpufs/internal/bench"
)

var benchCommand = command{
	name:    "bench",
	summary: "Time a mount of its own, beside other filesystems and the driver",
	setup: func(flags *pflag.FlagSet) func([]string) error {
		var options bench.Options
		flags.StringArrayVar(&options.Against, "against", nil, "time the same work in `[LABEL=]DIR` too; may be repeated")
		declareDevice(flags, &options.Device)
		flags.StringSliceVar(&options.Only, "only", nil, "run only these `GROUPS`: "+strings.Join(bench.Groups(), ","))
		flags.BoolVar(&options.Quick, "quick", false, "make everything small, to see that it works")
		jsonPath := flags.String("json", "", "save the figures and the hardware in `FILE`")
		return func(operands []string) error {
			if len(operands) > 0 {
				return usagef("unexpected %q; give other directories with --against", operands[0])
			}
			return runBench(options, *jsonPath)
		}
	},
}

func runBench(options bench.Options, jsonPath string) (err error) {
	if options.Executable, err = os.Executable(); err != nil {
		return err
	}
	// SIGPIPE is here so that piping into head leaves no mount behind.
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGPIPE)
	defer stop()
	report, err := bench.Run(ctx, options, os.Stdout)
	if jsonPath != "" && len(report.Rows) > 0 {
		err = errors.Join(err, saveJSON(jsonPath, report))
	}
	return err
}

func saveJSON(path string, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o666)
}
