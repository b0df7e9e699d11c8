package devicetest

import (
	"errors"
	"fmt"
)

// ErrInjected is the error of the call that FailCall chose.
var ErrInjected = errors.New("injected device failure")

// failures decides which calls fail.
type failures struct {
	countdown int    // calls up to and including the one to fail; 0 for none
	failed    string // the method that the countdown hit
	always    error
}

func (f *failures) next(method string) error {
	if f.countdown > 0 {
		if f.countdown--; f.countdown == 0 {
			f.failed = method
			return ErrInjected
		}
	}
	return f.always
}

// FailCall makes the nth call from now fail once with ErrInjected; 0 means none. Every method of
// the device and its streams counts, except Info. A failed Sync drops the stream's queued work.
// Release, Unmap, Unreserve, FreeManaged, Unpin and Close take effect even as they fail.
func (h *Hostile) FailCall(n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failures.countdown, h.failures.failed = n, ""
}

// Failed reports whether the latest FailCall has fired.
func (h *Hostile) Failed() bool { return h.FailedCall() != "" }

// FailedCall names the method that the latest FailCall hit, or is empty.
func (h *Hostile) FailedCall() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.failures.failed
}

// FailAll makes every call fail with err, in the manner of FailCall, until FailAll(nil).
func (h *Hostile) FailAll(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failures.always = err
}

// Occupy plays another process that holds this many bytes in all. Occupy(0) lets go.
func (h *Hostile) Occupy(bytes int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.occupied = bytes
}

// WithoutDiscard plays an older driver, whose streams answer Discard with device.ErrUnsupported.
// It returns h.
func (h *Hostile) WithoutDiscard() *Hostile {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.noDiscard = true
	return h
}

// attempt runs a call under h.mu, unless it is to fail.
func (h *Hostile) attempt(method string, call func() error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.enter(method); err != nil {
		return err
	}
	return call()
}

// giveBack runs a call under h.mu even if it is to fail, so that a leak is always the caller's.
func (h *Hostile) giveBack(method string, call func() error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return errors.Join(h.enter(method), call())
}

// enter needs h.mu. It counts a call and returns the error to inject, if any.
func (h *Hostile) enter(method string) error {
	h.calls[method]++
	if err := h.failures.next(method); err != nil {
		return fmt.Errorf("%s: %w", method, err)
	}
	return nil
}
