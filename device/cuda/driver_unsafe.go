package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"gpufs/device"
)

// function is an entry point of libcuda. Its address is zero if this driver is too old to have it.
type function struct {
	name    string
	address uintptr
}

var functions []*function

// declare names an entry point. A bare name is its oldest ABI, so each _v2 is spelled out.
func declare(name string) *function {
	f := &function{name: name}
	functions = append(functions, f)
	return f
}

var (
	cuInit           = declare("cuInit")
	cuGetErrorString = declare("cuGetErrorString")
	cuCtxSetCurrent  = declare("cuCtxSetCurrent")
)

// load opens and starts the driver, once for the process.
var load = sync.OnceValue(func() error {
	runtime.LockOSThread() // dlerror is kept for each thread
	defer runtime.UnlockOSThread()
	library, err := purego.Dlopen("libcuda.so.1", purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return fmt.Errorf("the NVIDIA driver is not installed (%w)", err)
	}
	for _, f := range functions {
		f.address, _ = purego.Dlsym(library, f.name)
	}
	return cuInit.call(0)
})

// call is for the functions that need no context.
//
//go:uintptrescapes
func (f *function) call(args ...uintptr) error {
	if f.address == 0 {
		return fmt.Errorf("the driver is too old to have %s: %w", f.name, device.ErrUnsupported)
	}
	if result, _, _ := purego.SyscallN(f.address, args...); uint32(result) != 0 {
		return &Error{Call: f.name, Code: int(uint32(result))}
	}
	return nil
}

// context is a CUcontext.
type context uintptr

// call binds the context first, because the driver keeps the current one for each OS thread.
//
//go:uintptrescapes
func (c context) call(f *function, args ...uintptr) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cuCtxSetCurrent.call(uintptr(c)); err != nil {
		return err
	}
	return f.call(args...)
}

// Error is a failed driver call.
type Error struct {
	Call string
	Code int // a CUresult
}

const (
	errorOutOfMemory  = 2
	errorNotSupported = 801
)

// poisonous are the results after which the driver refuses every call from this process.
var poisonous = []int{226, 700, 702, 714, 715, 716, 717, 718, 719, 721, 810, 911}

func (e *Error) Error() string {
	var text *byte
	_, _, _ = purego.SyscallN(cuGetErrorString.address, uintptr(e.Code), uintptr(unsafe.Pointer(&text)))
	return fmt.Sprintf("%s: %s (CUDA error %d)", e.Call, unix.BytePtrToString(text), e.Code)
}

// Is matches the errors of package device.
func (e *Error) Is(target error) bool {
	switch e.Code {
	case errorOutOfMemory:
		return errors.Is(target, device.ErrNoMemory)
	case errorNotSupported:
		return errors.Is(target, device.ErrUnsupported)
	default:
		return errors.Is(target, device.ErrPoisoned) && slices.Contains(poisonous, e.Code)
	}
}

// addressOf is for memory outside the Go heap.
func addressOf(memory []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(memory))) }

// location is a CUmemLocation.
type location struct{ kind, id int32 }

func locationOf(place device.Place) location {
	const onDevice, onHost = 1, 2
	if place == device.CPU {
		return location{kind: onHost}
	}
	return location{kind: onDevice, id: int32(place)}
}

// byValue packs the struct into the one register that carries it, on amd64 and arm64 alike.
func (l location) byValue() uintptr { return uintptr(uint32(l.kind)) | uintptr(uint32(l.id))<<32 }
