// Package kernels runs the built-in kernels on device memory of any length and alignment.
//
// Each kernel exists twice: in cuda/, which scripts/ptx.sh compiles to the embedded ptx/, and in Go,
// for the host device. The Go version is the reference that tests hold the GPU to.
package kernels

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// ErrInvalid means that a Job cannot run as it is written.
var ErrInvalid = errors.New("invalid job")

// Job is a request as the user typed it.
type Job struct {
	Kernel string `json:"kernel"`
	DType  string `json:"dtype,omitempty"` // empty for the kernel's default
	Value  string `json:"value,omitempty"` // what to fill with, or scale by
}

// Signature says what a kernel takes and does.
type Signature struct {
	Files      int // the number of buffers
	Writes     bool
	TakesValue bool
}

// A task is a job with its type and value bound. Its buffers hold whole elements.
type task func(w Workspace, buffers []Buffer) (Result, error)

type operation struct {
	Signature
	defaultType string // empty if the kernel works on bytes, whatever the type
	bind        func(t *dtype, value number) (task, error)
}

var operations = map[string]operation{
	"fill":     {Signature{Files: 1, Writes: true, TakesValue: true}, "u8", bindFill},
	"scale":    {Signature{Files: 1, Writes: true, TakesValue: true}, "f32", bindScale},
	"stats":    {Signature{Files: 1}, "f32", bindStats},
	"checksum": {Signature{Files: 1}, "", always(checksum)},
	"compare":  {Signature{Files: 2}, "", always(compare)},
}

func always(run task) func(*dtype, number) (task, error) {
	return func(*dtype, number) (task, error) { return run, nil }
}

// Names lists the kernels.
var Names = slices.Sorted(maps.Keys(operations))

// Check reports whether the job can run. A known kernel's Signature is returned even beside an error,
// so that a command line can learn whether to expect a value.
func (j Job) Check() (Signature, error) {
	p, err := j.plan()
	return p.Signature, err
}

// A plan is a job that has been understood.
type plan struct {
	Signature
	elementSize int64
	run         task
}

func (j Job) plan() (plan, error) {
	op, ok := operations[normalize(j.Kernel)]
	if !ok {
		return plan{}, invalid("there is no kernel %q: choose from %s", j.Kernel, strings.Join(Names, ", "))
	}
	p := plan{Signature: op.Signature, elementSize: 1}
	t, err := findType(cmp.Or(normalize(j.DType), op.defaultType, "u8"))
	if err != nil {
		return p, err
	}
	if op.defaultType != "" {
		p.elementSize = t.size
	}

	var value number
	switch given := normalize(j.Value) != ""; {
	case given && op.TakesValue:
		value, err = parseNumber(j.Value)
	case given:
		err = invalid("%s takes no value", j.Kernel)
	case op.TakesValue:
		err = invalid("%s needs a value", j.Kernel)
	}
	if err == nil {
		p.run, err = op.bind(t, value)
	}
	return p, err
}

func normalize(typed string) string { return strings.ToLower(strings.TrimSpace(typed)) }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}
