package devicetest

import (
	"slices"

	"github.com/stretchr/testify/require"
)

// Held is what has been taken from a Hostile and not given back.
type Held struct {
	ChunkBytes   int64
	ManagedBytes int64
	Mappings     int
	Reservations int
	Pinned       int // ranges
	Streams      int
}

// Held reports what is held now.
func (h *Hostile) Held() Held {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.held
}

// Count reports how often a method of the device or its streams has been called, failures included.
func (h *Hostile) Count(method string) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.calls[method]
}

// Faults describes each misuse so far.
func (h *Hostile) Faults() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.faults)
}

// RequireClean fails the test if there was a fault, or anything is still held.
func (h *Hostile) RequireClean(t require.TestingT) {
	require.Empty(t, h.Faults(), "the device was misused")
	require.Equal(t, Held{}, h.Held(), "device resources leaked")
}

// tally adjusts a count if a call succeeded, and passes the call's error on.
func tally(count *int, change int, err error) error {
	if err == nil {
		*count += change
	}
	return err
}
