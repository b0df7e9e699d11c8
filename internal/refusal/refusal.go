// Package refusal tells a request that cannot be granted from a fault in gpufs or its device.
// A refusal carries the errno that the caller gets, and the reason that errno alone cannot give.
package refusal

import (
	"errors"
	"fmt"
	"syscall"
)

type refusal struct {
	errno  syscall.Errno
	reason error
}

func (r *refusal) Error() string        { return r.reason.Error() }
func (r *refusal) Unwrap() error        { return r.reason }
func (r *refusal) Is(target error) bool { return errors.Is(r.errno, target) }

// New returns a refusal, for which errors.Is(err, errno) holds. The format may use %w.
func New(errno syscall.Errno, format string, args ...any) error {
	return &refusal{errno, fmt.Errorf(format, args...)}
}

// Errno returns the errno for any error. One that is no refusal is a fault, and gives EIO.
func Errno(err error) (errno syscall.Errno, refused bool) {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.errno, true
	}
	return syscall.EIO, false
}
