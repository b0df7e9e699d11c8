package main

import (
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"gpufs/internal/mounts"
	"gpufs/internal/supervisor"
)

var restartCommand = command{
	name:     "restart",
	operands: "DIR",
	summary:  "Replace a mount's daemon with the installed gpufs, keeping the files",
	setup: func(*pflag.FlagSet) func([]string) error {
		return func(operands []string) error {
			mount, err := mountOperand(operands)
			if err != nil {
				return err
			}
			if uid := os.Getuid(); uid != 0 && uid != mount.Owner {
				return fmt.Errorf("only root or the mount's owner, user %d, may restart it", mount.Owner)
			}
			return supervisor.Restart(mount.SupervisorSocket())
		}
	},
}

func mountOperand(operands []string) (*mounts.Mount, error) {
	dir, err := onePath(operands)
	if err != nil {
		return nil, err
	}
	return mounts.At(dir)
}
