package tests

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

var dataCases = []posixCase{
	holdsWhatWasWritten,
	keepsContentsWhileGrowing,
	overwritesInPlace,
	gapsReadAsZeros,
	shrunkBytesNeverReturn,
	removedDataNeverShows,
	neighboursStayApart,
	readsStopAtTheEnd,
	openTruncates,
	fallocateGrows,
	punchedHolesReadAsZeros,
	seeksDataAndHoles,
	appendersNeverOverlap,
	parallelWritersShareAFile,
	readersNeverSeeAnotherFile,
}

func holdsWhatWasWritten(t *testing.T) {
	for _, size := range edges {
		put(t, fmt.Sprint(size), noise(size, size))
	}
	for _, size := range edges {
		requireFile(t, fmt.Sprint(size), noise(size, size))
		assert.EqualValues(t, size, lstat(t, fmt.Sprint(size)).Size)
	}
}

func keepsContentsWhileGrowing(t *testing.T) {
	data := noise(1, slices.Max(edges))
	held := open(t, "held", os.O_WRONLY)
	written := 0
	for _, size := range edges {
		write(t, held, data[written:size])
		requireFile(t, "held", data[:size])

		reopened := open(t, "reopened", os.O_WRONLY|os.O_APPEND)
		write(t, reopened, data[written:size])
		require.NoError(t, reopened.Close())
		requireFile(t, "reopened", data[:size])
		written = size
	}
}

func overwritesInPlace(t *testing.T) {
	want := noise(1, 6*MiB)
	put(t, "f", want)
	file := open(t, "f", os.O_WRONLY)
	for _, offset := range slices.Backward(edges) {
		patch := noise(offset, 300)
		writeAt(t, file, patch, offset)
		copy(want[offset:], patch)
	}
	requireFile(t, "f", want)
}

func gapsReadAsZeros(t *testing.T) {
	for _, size := range edges {
		writeAt(t, open(t, "written", os.O_WRONLY|os.O_TRUNC), []byte("end"), size)
		requireFile(t, "written", append(zeros(size), "end"...))

		putZeros(t, "truncated", size)
		require.NoError(t, open(t, "truncated", os.O_WRONLY).Sync())
		requireFile(t, "truncated", zeros(size))
	}
}

func shrunkBytesNeverReturn(t *testing.T) {
	data := noise(1, 6*MiB)
	for _, size := range []int{200, 5000, MiB, len(data)} {
		for _, kept := range []int{0, 5, size / 2, size - 1} {
			put(t, "f", data[:size])
			truncate(t, "f", kept)
			requireFile(t, "f", data[:kept])
			truncate(t, "f", size)
			requireFile(t, "f", slices.Concat(data[:kept], zeros(size-kept)))
		}
	}
}

func removedDataNeverShows(t *testing.T) {
	for _, size := range edges {
		put(t, "secret", noise(1, size))
		require.NoError(t, os.Remove("secret"))
		putZeros(t, "fresh", size)
		requireFile(t, "fresh", zeros(size))
		require.NoError(t, os.Remove("fresh"))
	}
}

// Small files share memory, so one that grows must not run into the next.
func neighboursStayApart(t *testing.T) {
	want := make([][]byte, 40)
	for i := range want {
		want[i] = noise(i, 200+7*i)
		put(t, fmt.Sprint(i), want[i])
	}
	for i := 0; i < len(want); i += 2 {
		want[i] = append(want[i], zeros(1000)...)
		truncate(t, fmt.Sprint(i), len(want[i]))
	}
	for i, data := range want {
		requireFile(t, fmt.Sprint(i), data)
	}
}

func readsStopAtTheEnd(t *testing.T) {
	put(t, "f", []byte("0123456789"))
	file := open(t, "f", os.O_RDONLY)
	assert.Equal(t, "789", string(readAt(t, file, 7, 100)))
	assert.Empty(t, readAt(t, file, 10, 100))
	assert.Empty(t, readAt(t, file, TiB, 100))
}

func openTruncates(t *testing.T) {
	put(t, "f", noise(1, 3*MiB))
	reader := open(t, "f", os.O_RDONLY)
	require.Len(t, readAt(t, reader, 0, MiB), MiB)
	write(t, open(t, "f", os.O_WRONLY|os.O_TRUNC), []byte("short"))
	assert.Equal(t, "short", string(readAt(t, reader, 0, MiB)))
}

func fallocateGrows(t *testing.T) {
	file := open(t, "f", os.O_RDWR)
	write(t, file, []byte("head"))

	require.NoError(t, unix.Fallocate(fd(file), 0, MiB, 2*MiB))
	require.NoError(t, unix.Fallocate(fd(file), 0, 0, 10))
	require.NoError(t, unix.Fallocate(fd(file), unix.FALLOC_FL_KEEP_SIZE, 0, 8*MiB))
	requireFile(t, "f", append([]byte("head"), zeros(3*MiB-4)...))
	assert.GreaterOrEqual(t, fstat(t, file).Blocks*512, int64(8*MiB))
}

func punchedHolesReadAsZeros(t *testing.T) {
	want := noise(1, 3*MiB)
	file := open(t, "f", os.O_RDWR)
	write(t, file, want)
	for _, hole := range []struct{ offset, size int }{{3, 10}, {MiB + 1, MiB + 7}, {3*MiB - 5, MiB}} {
		const punch = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
		require.NoError(t, unix.Fallocate(fd(file), punch, int64(hole.offset), int64(hole.size)))
		copy(want[hole.offset:], zeros(hole.size))
	}
	requireBytes(t, want, readAt(t, file, 0, 4*MiB), "the open file")
	requireFile(t, "f", want)
}

func seeksDataAndHoles(t *testing.T) {
	file := open(t, "f", os.O_RDWR)
	write(t, file, noise(1, 10000))
	for whence, want := range map[int]int64{io.SeekEnd: 10000, unix.SEEK_DATA: 0, unix.SEEK_HOLE: 10000} {
		got, err := file.Seek(0, whence)
		require.NoError(t, err)
		assert.Equal(t, want, got, "whence %d", whence)
	}
}

func appendersNeverOverlap(t *testing.T) {
	const writers, records, recordSize = 4, 200, 3001
	var group errgroup.Group
	for writer := range writers {
		file := open(t, "log", os.O_APPEND|[]int{os.O_WRONLY, os.O_RDWR}[writer%2])
		record := bytes.Repeat([]byte{byte(writer)}, recordSize)
		group.Go(func() (err error) {
			for i := 0; i < records && err == nil; i++ {
				_, err = file.Write(record)
			}
			return err
		})
	}
	require.NoError(t, group.Wait())

	log, err := os.ReadFile("log")
	require.NoError(t, err)
	counts := map[byte]int{}
	for record := range slices.Chunk(log, recordSize) {
		require.Equal(t, recordSize, bytes.Count(record, record[:1]), "a record is torn")
		counts[record[0]]++
	}
	assert.Equal(t, map[byte]int{0: records, 1: records, 2: records, 3: records}, counts)
}

func parallelWritersShareAFile(t *testing.T) {
	const writers, stripe = 4, 50001
	want := noise(1, 40*writers*stripe)
	var group errgroup.Group
	for writer := range writers {
		file := open(t, "f", []int{os.O_WRONLY, os.O_RDWR}[writer%2])
		group.Go(func() (err error) {
			for at := writer * stripe; at < len(want) && err == nil; at += writers * stripe {
				_, err = file.WriteAt(want[at:at+stripe], int64(at))
			}
			return err
		})
	}
	require.NoError(t, group.Wait())
	requireFile(t, "f", want)
}

// Each file is rewritten with its own letter, at sizes that move it, while it is being read.
func readersNeverSeeAnotherFile(t *testing.T) {
	var group errgroup.Group
	for _, letter := range []string{"a", "b", "c"} {
		put(t, letter, nil)
		group.Go(func() error {
			for _, size := range edges {
				if err := os.WriteFile(letter, bytes.Repeat([]byte(letter), size), 0o644); err != nil {
					return err
				}
			}
			return nil
		})
		group.Go(func() error {
			for range 2 * len(edges) {
				data, err := os.ReadFile(letter)
				if err != nil {
					return err
				}
				// A read that races with truncation may see zeros.
				if foreign := len(data) - bytes.Count(data, []byte(letter)) - bytes.Count(data, []byte{0}); foreign > 0 {
					return fmt.Errorf("%s shows %d bytes that were never written to it", letter, foreign)
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
}
