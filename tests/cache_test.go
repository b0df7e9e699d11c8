package tests

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// These cases cross the page cache, staging and read-ahead, where a stale copy could hide.
var cacheCases = []posixCase{
	everyReaderSeesEveryWriter,
	readAheadSeesALaterWrite,
	readerFollowsAGrowingFile,
	sharedMappingWritesThrough,
	mappingOutlivesItsHandleAndName,
	privateMappingChangesNothing,
	mappingIsZeroPastAShrink,
}

const page = 4096

// pageAligned returns a copy of data that O_DIRECT accepts on any filesystem.
func pageAligned(t *testing.T, data []byte) []byte {
	memory, err := unix.Mmap(-1, 0, len(data), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(memory)) })
	copy(memory, data)
	return memory
}

func everyReaderSeesEveryWriter(t *testing.T) {
	const size = 64 * page
	putZeros(t, "f", size)
	writer := func(flags int) func([]byte) {
		file := open(t, "f", flags)
		return func(data []byte) { writeAt(t, file, pageAligned(t, data), 0) }
	}
	reader := func(flags int) func() []byte {
		file := open(t, "f", flags)
		return func() []byte {
			data := pageAligned(t, zeros(size))
			require.NoError(t, errorOf(file.ReadAt(data, 0)))
			return data
		}
	}
	mapped := mmap(t, open(t, "f", os.O_RDWR), size, unix.MAP_SHARED)
	writers := map[string]func([]byte){
		"O_WRONLY": writer(os.O_WRONLY),
		"O_RDWR":   writer(os.O_RDWR),
		"O_DIRECT": writer(os.O_RDWR | unix.O_DIRECT),
		"O_SYNC":   writer(os.O_RDWR | os.O_SYNC),
		"mmap":     func(data []byte) { copy(mapped, data) },
	}
	readers := map[string]func() []byte{
		"O_RDONLY": reader(os.O_RDONLY),
		"O_RDWR":   reader(os.O_RDWR),
		"O_DIRECT": reader(os.O_RDONLY | unix.O_DIRECT),
		"mmap":     func() []byte { return mapped },
	}

	version := 0
	for wrote, write := range writers {
		for reads, read := range readers {
			read() // caches the old bytes
			version++
			write(noise(version, size))
			requireBytes(t, noise(version, size), read(), reads+" after "+wrote)
		}
	}
}

func readAheadSeesALaterWrite(t *testing.T) {
	const step = 128 * KiB
	want := noise(0, 32*step)
	put(t, "f", want)
	writer := open(t, "f", os.O_WRONLY)
	got := pageAligned(t, zeros(step))
	for _, flags := range []int{os.O_RDONLY, os.O_RDONLY | unix.O_DIRECT} {
		reader := open(t, "f", flags)
		for at := 0; at < len(want); at += step {
			patch := noise(at+flags, 100)
			writeAt(t, writer, patch, at+1000)
			copy(want[at+1000:], patch)

			require.NoError(t, errorOf(reader.Read(got)))
			requireBytes(t, want[at:at+step], got, "a sequential read")
		}
	}
}

func readerFollowsAGrowingFile(t *testing.T) {
	reader, writer := open(t, "f", os.O_RDONLY), open(t, "f", os.O_WRONLY)
	seen := 0
	for _, size := range edges {
		added := noise(size, size-seen)
		write(t, writer, added)
		assert.EqualValues(t, size, fstat(t, reader).Size)
		requireBytes(t, added, readAt(t, reader, seen, len(added)+1), "the new tail")
		seen = size
	}
}

func sharedMappingWritesThrough(t *testing.T) {
	want := noise(1, 3*MiB+5)
	putZeros(t, "f", len(want))
	file := open(t, "f", os.O_RDWR)
	mapped := mmap(t, file, len(want), unix.MAP_SHARED)
	copy(mapped, want)
	require.NoError(t, unix.Msync(mapped, unix.MS_SYNC))

	// Without its cached pages the file has to come from the filesystem.
	require.NoError(t, unix.Madvise(mapped, unix.MADV_DONTNEED))
	require.NoError(t, unix.Fadvise(fd(file), 0, 0, unix.FADV_DONTNEED))
	requireFile(t, "f", want)
}

func mappingOutlivesItsHandleAndName(t *testing.T) {
	want := noise(1, 3*MiB)
	put(t, "f", want)
	file := open(t, "f", os.O_RDWR)
	mapped := mmap(t, file, len(want), unix.MAP_SHARED)
	require.NoError(t, file.Close())
	require.NoError(t, os.Remove("f"))
	put(t, "successor", noise(2, len(want)))

	copy(mapped[MiB:], "patch")
	copy(want[MiB:], "patch")
	require.NoError(t, unix.Msync(mapped, unix.MS_SYNC))
	requireBytes(t, want, mapped, "the mapping")
}

func privateMappingChangesNothing(t *testing.T) {
	put(t, "f", []byte("original"))
	mapped := mmap(t, open(t, "f", os.O_RDONLY), len("original"), unix.MAP_PRIVATE)
	copy(mapped, "ORIG")
	assert.Equal(t, "ORIGinal", string(mapped))
	requireFile(t, "f", []byte("original"))
}

func mappingIsZeroPastAShrink(t *testing.T) {
	data := noise(1, 4*page)
	putZeros(t, "f", len(data))
	mapped := mmap(t, open(t, "f", os.O_RDWR), len(data), unix.MAP_SHARED)
	copy(mapped, data)
	truncate(t, "f", 5)
	truncate(t, "f", len(data))

	want := slices.Concat(data[:5], zeros(len(data)-5))
	requireBytes(t, want, mapped, "the mapping")
	requireFile(t, "f", want)
}
