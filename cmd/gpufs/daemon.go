package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/pflag"

	"gpufs/device/devices"
	"gpufs/internal/supervisor"
	"gpufs/server"
)

// daemonCommand is what the supervisor runs. With no summary, it stays out of the help.
var daemonCommand = command{
	name: "daemon",
	setup: func(flags *pflag.FlagSet) func([]string) error {
		m := declareMountFlags(flags)
		return func(operands []string) error {
			dir, err := onePath(operands)
			if err != nil {
				return err
			}
			if m.Log, err = m.open(); err != nil {
				return err
			}
			ward, err := supervisor.Join(m.Log)
			if err != nil {
				return err
			}
			if err = runDaemon(dir, m, ward); ward.Finish(err) || err == nil {
				return nil
			}
			m.Log.WithError(err).Error("the daemon failed")
			return exitError{status: 1}
		}
	},
}

func runDaemon(dir string, m *mountFlags, ward *supervisor.Ward) error {
	stop := stopSignals()
	if err := ward.CheckState(); err != nil {
		return err
	}
	// It was started by a descriptor's number, which ps would show.
	_ = os.WriteFile("/proc/self/comm", []byte("gpufs"), 0)
	// If memory runs out, the kernel should pick this process, which is replaced, and not its supervisor.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("100"), 0)
	// The heap is mostly metadata that stays, so the usual headroom would double the cost of a file.
	debug.SetGCPercent(30)
	// But a small heap would then be collected every few requests. This is never touched, so it takes no memory.
	defer runtime.KeepAlive(make([]byte, 32<<20))

	dev, err := devices.Open(m.device)
	if err != nil {
		return fmt.Errorf("no usable GPU: %w; to mount without one, use --device host", err)
	}
	return server.RunDaemon(dir, dev, m.Options, ward, stop)
}
