package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/sirupsen/logrus"
	"github.com/spf13/pflag"

	"gpufs/internal/mounts"
	"gpufs/internal/supervisor"
)

var mountCommand = command{
	name:     "mount",
	operands: "DIR",
	summary:  "Mount GPU memory on a directory",
	setup: func(flags *pflag.FlagSet) func([]string) error {
		foreground := flags.BoolP("foreground", "f", false, "stay in the foreground")
		m := declareMountFlags(flags)
		flags.FuncP("options", "o", "any of these flags as `name=value,...`", m.applyOptions)
		return func(operands []string) error {
			dir, err := onePath(operands)
			if err != nil {
				return err
			}
			if err = mount(dir, m, *foreground); err != nil && *foreground && report(err.Error()) {
				return exitError{status: 1}
			}
			return err
		}
	},
}

func mount(dir string, m *mountFlags, foreground bool) error {
	if err := m.check(); err != nil {
		return err
	}
	log, err := m.open()
	if err != nil {
		return err
	}
	if dir, err = mounts.CheckPoint(dir); err != nil {
		return err
	}
	// After a crash, the next daemon would wait for itself to open the log.
	if path, err := mounts.RealPath(m.file); err == nil && mounts.Within(dir, path) {
		return fmt.Errorf("--log-file %q would be inside the mount; put it elsewhere", m.file)
	}
	program, err := installedProgram()
	if err != nil {
		return err
	}
	args := append(m.args(), "--", dir)
	if !foreground {
		return mountInBackground(program, args, log)
	}

	// The mount must not keep its user's directory busy.
	if err := os.Chdir("/"); err != nil {
		return err
	}
	return supervisor.Run(supervisor.Config{
		Program: program, DaemonArgs: slices.Concat([]string{daemonCommand.name}, args), Dir: dir,
		Stop: stopSignals(), Log: log,
		Mounted: func() {
			log.WithField("dir", dir).Info("mounted")
			if !report(mounted) {
				_, _ = systemd.SdNotify(false, systemd.SdNotifyReady) // does nothing outside systemd
			}
		},
	})
}

// installedProgram keeps symbolic links, since an upgrade may work by changing one.
func installedProgram() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	if path, err := exec.LookPath(os.Args[0]); err == nil {
		if target, _ := mounts.RealPath(path); target == self {
			return filepath.Abs(path)
		}
	}
	return self, nil
}

func stopSignals() <-chan os.Signal {
	signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE) // a closed terminal must not erase the files
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGINT, syscall.SIGTERM)
	return stop
}

const (
	// reportFD is a pipe from a supervisor in the background. Standard output will not do, since
	// --log-file /dev/stdout would hold it open.
	reportFD = 3
	// mounted is what the supervisor writes there instead of an error.
	mounted = "mounted"
)

// mountInBackground starts the supervisor, and returns what that reports.
func mountInBackground(program string, args []string, log *logrus.Logger) error {
	child := exec.Command(program, slices.Concat([]string{"mount", "--foreground"}, args)...)
	child.Env = append(os.Environ(), backgroundVariable+"=1")
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if log.Out != os.Stderr && log.Out != io.Discard {
		// A panic goes to the log file, and /dev/stdout and /dev/stderr keep their meaning.
		child.Stdout, child.Stderr = log.Out, log.Out
	}
	pipe, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	defer pipe.Close()
	child.ExtraFiles = []*os.File{theirs}
	if err := errors.Join(child.Start(), theirs.Close()); err != nil {
		return err
	}
	switch report, _ := io.ReadAll(pipe); string(report) {
	case mounted:
		return nil
	case "":
		return fmt.Errorf("the supervisor ended before mounting: %w", child.Wait())
	default:
		_ = child.Wait() // until it has cleaned up
		return errors.New(string(report))
	}
}

// report tells the gpufs mount that is waiting, if there is one, and returns whether there was.
// It may be called only once.
func report(text string) bool {
	if os.Getenv(backgroundVariable) == "" {
		return false
	}
	pipe := os.NewFile(reportFD, "report")
	_, err := pipe.WriteString(text)
	return errors.Join(err, pipe.Close()) == nil
}
