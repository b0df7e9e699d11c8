package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/pflag"

	"gpufs/internal/mounts"
	"gpufs/internal/protocol"
)

var statusCommand = command{
	name:     "status",
	operands: "PATH",
	summary:  "Show a mount's memory, its files and who has them attached",
	setup: func(flags *pflag.FlagSet) func([]string) error {
		asJSON := flags.Bool("json", false, "print JSON, with sizes in bytes")
		return func(operands []string) error {
			path, err := onePath(operands)
			if err != nil {
				return err
			}
			status, err := statusOf(path)
			if err != nil {
				return err
			}
			if !*asJSON {
				return printStatus(os.Stdout, status)
			}
			text, err := json.MarshalIndent(status, "", "  ")
			if err == nil {
				_, err = fmt.Printf("%s\n", forTerminal(text))
			}
			return err
		}
	},
}

func statusOf(path string) (protocol.Status, error) {
	socket, err := protocol.SocketOf(path)
	// The attribute takes read permission, which even root lacks on another user's mount.
	if errors.Is(err, os.ErrPermission) {
		if mount, errTable := mounts.At(path); errTable == nil {
			socket, err = protocol.Override(mount.ControlSocket()), nil
		}
	}
	if err != nil {
		return protocol.Status{}, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return protocol.AskStatus(ctx, socket, false)
}
