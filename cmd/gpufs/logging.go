package main

import (
	"fmt"
	"io"
	"log/syslog"
	"os"
	"strings"

	"github.com/sirupsen/logrus"
	logrussyslog "github.com/sirupsen/logrus/hooks/syslog"
	"github.com/spf13/pflag"
)

// backgroundVariable is set in the processes of a mount that has left its terminal.
const backgroundVariable = "GPUFS_BACKGROUND"

type logFlags struct{ level, format, file string }

func (l *logFlags) declare(flags *pflag.FlagSet) {
	flags.StringVar(&l.level, "log-level", "warn", "debug, info, warn or error")
	flags.StringVar(&l.format, "log-format", "text", "text or json")
	flags.StringVar(&l.file, "log-file", "", "append the log to this file (default syslog, or standard error with -f)")
}

func (l *logFlags) open() (*logrus.Logger, error) {
	log := logrus.New()
	var err error
	if log.Level, err = logrus.ParseLevel(strings.TrimSpace(l.level)); err != nil {
		return nil, usagef("--log-level %q is not debug, info, warn or error", l.level)
	}
	switch strings.ToLower(strings.TrimSpace(l.format)) {
	case "text":
		log.Formatter = &logrus.TextFormatter{DisableColors: true}
	case "json":
		log.Formatter = &escapedJSON{}
	default:
		return nil, usagef("--log-format %q is not text or json", l.format)
	}
	if l.file != "" {
		if log.Out, err = os.OpenFile(l.file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
			return nil, fmt.Errorf("--log-file: %w", err)
		}
	} else if os.Getenv(backgroundVariable) != "" {
		log.Out = io.Discard
		if hook, err := logrussyslog.NewSyslogHook("", "", syslog.LOG_DAEMON, "gpufs"); err == nil {
			log.AddHook(hook)
		}
	}
	return log, nil
}

type escapedJSON struct{ logrus.JSONFormatter }

func (f *escapedJSON) Format(entry *logrus.Entry) ([]byte, error) {
	line, err := f.JSONFormatter.Format(entry)
	return forTerminal(line), err
}
