package mounttest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Noise returns bytes that never repeat, and are the same for the same seed.
func Noise(seed, size int) []byte {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], uint64(seed))
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(data) // never fails
	return data
}

// RequireBytes names the first difference, where require.Equal would print megabytes.
func RequireBytes(t testing.TB, want, got []byte, what string) {
	t.Helper()
	if difference := Difference(want, got); difference != "" {
		t.Fatalf("%s differs: %s", what, difference)
	}
}

// Difference describes where two runs of bytes first differ, or is empty.
func Difference(want, got []byte) string {
	if bytes.Equal(want, got) {
		return ""
	}
	at := 0
	for at < len(want) && at < len(got) && want[at] == got[at] {
		at++
	}
	return fmt.Sprintf("at byte %d of %d is [% x], not [% x] of %d",
		at, len(got), got[at:min(at+16, len(got))], want[at:min(at+16, len(want))], len(want))
}

// RequireFile requires a file to hold exactly these bytes.
func RequireFile(t testing.TB, path string, want []byte) {
	t.Helper()
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	RequireBytes(t, want, got, path)
}

// List returns the names in a directory, in order.
func List(t require.TestingT, dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// Eventually repeats a check until it passes, and ends the test if that takes longer than Patience.
func Eventually(t testing.TB, check func(t *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, Patience, PollInterval)
}
