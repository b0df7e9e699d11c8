package bench

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"gpufs/internal/bytesize"
)

const (
	pageSize = 4 * bytesize.KiB
	// period is a prime number of pages, so that data misplaced by a round amount never passes for right.
	period = 1021 * pageSize
	// longestPayload is the most that payload returns at once.
	longestPayload = 8 * bytesize.MiB
)

// noise starts on a page, like dd's buffer. One that did not would cost FUSE an extra request.
var noise = sync.OnceValue(func() []byte {
	data := make([]byte, period+longestPayload)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data[:period]) // never fails
	for at := period; at < int64(len(data)); at += period {
		copy(data[at:], data[:period])
	}
	return data
})

// payload returns a piece of the endless random data that the benchmark's files hold.
func payload(offset, length int64) []byte { return noise()[offset%period:][:length] }

// checkPayload fails unless data is the payload at this offset.
func checkPayload(offset int64, data []byte) error {
	if !bytes.Equal(data, payload(offset, int64(len(data)))) {
		return fmt.Errorf("the %d bytes read at %d are not those written", len(data), offset)
	}
	return nil
}

// seeded gives every contestant and every run the same choices.
func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// logUniform returns a size that is as likely to fall in one doubling as in any other.
func logUniform(random *rand.Rand, least, most int64) int64 {
	return int64(float64(least) * math.Pow(float64(most)/float64(least), random.Float64()))
}

// readBuffers returns room to keep n reads in until the clock has stopped. It is written to here,
// so that its page faults are not timed.
func readBuffers(n int, size int64) [][]byte {
	return slices.Collect(slices.Chunk(bytes.Repeat([]byte{0xff}, n*int(size)), int(size)))
}
