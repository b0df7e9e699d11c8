package content_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gpufs/internal/hint"
	"gpufs/internal/staging"
)

// calls counts a method of the device during an operation.
func (w *world) calls(method string, operate func() error) int {
	before := w.Hostile.Count(method)
	require.NoError(w.t, operate())
	return w.Hostile.Count(method) - before
}

func TestAdjacentWritesMergeAndSequentialReadsAreFetchedAhead(t *testing.T) {
	const size, piece = 4 * staging.BufferSize, 32 * kib
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, options{})
		m := then(empty, resized(size))(w)
		assert.Equal(t, 4, w.calls("Upload", func() error {
			for offset := int64(0); offset < size; offset += piece {
				require.NoError(t, m.write(offset, piece))
			}
			return m.file().Sync()
		}))
		assert.LessOrEqual(t, w.calls("Download", func() error { return m.checkRead(hint.Range{End: size}, piece) }), 8)
	})
}

func TestAFailedFetchAheadFailsNoRead(t *testing.T) {
	const piece = 4 * kib
	w := newWorld(t, options{})
	m := packed(w)
	require.NoError(t, m.write(0, 16*piece))
	require.NoError(t, m.checkRead(hint.Range{End: piece}, piece))
	w.Hostile.FailCall(1) // the second read shows a sequence, and its first call starts the fetch
	require.NoError(t, m.checkRead(hint.Range{Offset: piece, End: m.size()}, piece))
	assert.Equal(t, "Download", w.Hostile.FailedCall())
}

func TestAReadSeesWritesIntoWhatWasFetchedAhead(t *testing.T) {
	const piece = 4 * kib
	for name, write := range map[string]func(*model, hint.Range) error{
		"write":  func(m *model, r hint.Range) error { return m.write(r.Offset, r.End-r.Offset) },
		"zero":   (*model).zero,
		"import": func(m *model, r hint.Range) error { return m.importData(r.Offset, payload(r.End-r.Offset)) },
		"copy":   func(m *model, _ hint.Range) error { return m.copyFrom(oneChunk(m.world)) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := oneChunk(newWorld(t, options{}))
				require.NoError(t, m.checkRead(hint.Range{End: 3 * piece}, piece))
				require.NoError(t, write(m, hint.Range{Offset: 4 * piece, End: 4*piece + 9}))
				require.NoError(t, m.checkRead(hint.Range{Offset: 3 * piece, End: 9 * piece}, piece))
			})
		})
	}
}

func TestNothingIsFetchedAheadOfAClientThatWrites(t *testing.T) {
	const piece = 4 * kib
	w := newWorld(t, options{})
	m := then(oneChunk, aligned)(w)
	assert.Equal(t, 10, w.calls("Download", func() error { return m.checkRead(hint.Range{End: 10 * piece}, piece) }))
}

func TestAWriteLandsByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, options{})
		m := oneChunk(w)
		require.NoError(t, m.write(5, 100))
		time.Sleep(time.Second)
		w.restart()
		w.verify()
	})
}
