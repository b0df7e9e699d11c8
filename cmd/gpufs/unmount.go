package main

import "github.com/spf13/pflag"

var unmountCommand = command{
	name:     "unmount",
	operands: "DIR",
	summary:  "Unmount, which erases the files",
	setup: func(flags *pflag.FlagSet) func([]string) error {
		force := flags.BoolP("force", "f", false, "unmount even while files are open or attached")
		return func(operands []string) error {
			mount, err := mountOperand(operands)
			if err != nil {
				return err
			}
			return mount.Unmount(*force)
		}
	},
}
