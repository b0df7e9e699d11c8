package load

import (
	"sync"

	"gpufs/tests/mounttest"
)

func pick[T any](w *worker, choices []T) T { return choices[w.random.IntN(len(choices))] }

// upTo is mostly small beside its limit, so that packed files and chunks both get their turn.
func (w *worker) upTo(limit int) int {
	if w.random.IntN(3) > 0 {
		limit >>= w.random.IntN(20)
	}
	return w.random.IntN(limit + 1)
}

// noise is shared, because making fresh bytes would take more time than the mount does.
var noise = sync.OnceValue(func() []byte { return mounttest.Noise(0, 32<<20) })

func (w *worker) bytes(size int) []byte { return noise()[w.random.IntN(len(noise())-size):][:size] }

// patch returns new bytes for some place among the first so many of a file.
func (w *worker) patch(size int) (offset int, data []byte) {
	offset = w.random.IntN(size + 1)
	return offset, w.bytes(w.upTo(size - offset))
}

// tail returns bytes that can be appended to a file.
func (w *worker) tail(f *file) []byte { return w.bytes(w.upTo(w.MaxSize - len(f.data))) }
