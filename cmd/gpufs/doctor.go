package main

import (
	"os"
	"os/signal"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"gpufs/internal/doctor"
)

var doctorCommand = command{
	name:    "doctor",
	summary: "Try what gpufs needs of this machine, and say how to fix what fails",
	setup: func(flags *pflag.FlagSet) func([]string) error {
		var deviceName string
		declareDevice(flags, &deviceName)
		return func(operands []string) error {
			if len(operands) > 0 {
				return usagef("unexpected %q; name a device with --device", operands[0])
			}
			program, err := os.Executable()
			if err != nil {
				return err
			}
			signal.Ignore(unix.SIGPIPE) // so that piping into head leaves no mount behind
			return doctor.Run(program, deviceName, os.Stdout)
		}
	},
}
