package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// mountFailure is mount(8)'s exit status for a mount that was refused.
const mountFailure = 32

// mountHelperCommand is what mount(8) runs, by way of mount.fuse.gpufs.
var mountHelperCommand = command{
	name:     "mount-helper",
	operands: "SOURCE DIR",
	setup: func(flags *pflag.FlagSet) func([]string) error {
		options := flags.StringP("options", "o", "", "the flags of gpufs mount, as `name=value,...`")
		sloppy := flags.BoolP("sloppy", "s", false, "ignore unknown options")
		fake := flags.BoolP("fake", "f", false, "check the options, and mount nothing")
		flags.BoolP("no-mtab", "n", false, "ignored")
		flags.BoolP("verbose", "v", false, "ignored")
		flags.StringP("types", "t", "", "ignored")
		return func(operands []string) error {
			if len(operands) != 2 {
				return usagef("expected a source and a directory, got %d operands", len(operands))
			}
			m, err := parseEntry(operands[0], *options, *sloppy)
			if err == nil && !*fake {
				err = mount(operands[1], m, false)
			}
			if err != nil {
				return exitError{status: mountFailure, err: err}
			}
			return nil
		}
	},
}

// parseEntry reads the source and options of an fstab entry. The source names the device, unless it is
// a placeholder or the options name one.
func parseEntry(source, list string, sloppy bool) (*mountFlags, error) {
	options := strings.Split(list, ",")
	if source != "gpufs" && source != "none" {
		options = slices.Insert(options, 0, "device="+source)
	}
	// mount(8) adds noexec to these by itself. It would protect nothing, since any user can mount FUSE without it.
	byUser := slices.ContainsFunc(options, func(o string) bool { return o == "user" || o == "users" || strings.HasPrefix(o, "user=") })

	m := declareMountFlags(pflag.NewFlagSet("", pflag.ContinueOnError))
	for _, option := range options {
		err := m.applyOptions(option)
		// Ignoring ro would leave open to writes what was meant to be safe from them.
		tolerated := errors.Is(err, errNoOption) && (sloppy && option != "ro" || byUser && option == "noexec")
		if err != nil && !tolerated {
			return nil, plainFlagError(err)
		}
	}
	return m, m.check()
}
