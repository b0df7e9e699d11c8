package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/pflag"
)

// version is set by the Makefile.
var version = "devel"

var versionCommand = command{
	name:    "version",
	summary: "Print the version",
	setup: func(*pflag.FlagSet) func([]string) error {
		return func([]string) error {
			_, err := fmt.Printf("gpufs %s (%s, %s/%s)\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		}
	},
}
