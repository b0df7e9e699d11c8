// Package doctor finds out whether gpufs can work on this machine, by trying each thing that it needs.
package doctor

import (
	"errors"
	"fmt"
	"io"
	"strings"
)

// Run prints a line for each check, and the remedy under each that went wrong. The program is the gpufs
// that makes the trial mount. Warnings are no error.
func Run(program, deviceName string, out io.Writer) error {
	r := &report{out: out}
	return r.conclude(errors.Join(r.tryMount(program), r.tryDevice(deviceName)))
}

// check is one thing that gpufs needs, or with optional set, one that it does better with.
type check struct {
	name     string
	remedy   string
	optional bool
}

type report struct {
	out    io.Writer
	failed []string
}

// add prints what was found, or else the error, and reports whether the check passed.
func (r *report) add(c check, found string, err error) (passed bool) {
	switch {
	case err == nil:
		r.line("ok", c.name, found)
		return true
	case c.optional:
		r.line("warning", c.name, err.Error())
	default:
		r.line("FAILED", c.name, err.Error())
		r.failed = append(r.failed, c.name)
	}
	r.line("", "", "To fix: "+c.remedy)
	return false
}

func (r *report) skip(cause check, checks ...check) {
	for _, c := range checks {
		r.line("skipped", c.name, "needs "+cause.name)
	}
}

func (r *report) line(verdict, name, text string) {
	fmt.Fprintf(r.out, "%-8s %-15s %s\n", verdict, name, strings.ReplaceAll(text, "\n", "; "))
}

func (r *report) conclude(cleanUp error) error {
	if len(r.failed) == 0 {
		return cleanUp
	}
	return errors.Join(fmt.Errorf("these checks failed: %s", strings.Join(r.failed, ", ")), cleanUp)
}
