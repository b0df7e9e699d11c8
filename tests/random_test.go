package tests

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/tests/mounttest"
)

var seeds = flag.Int("seeds", 4, "how many sequences of random operations to try on each kind of mount")

const stepsPerSeed = 1500

// TestRandomOperations does the same to gpufs and to a plain directory, and compares every result.
func TestRandomOperations(t *testing.T) {
	mounttest.Each(t, func(t *testing.T, kind mounttest.Kind) {
		m := kind.Mount(t)
		for seed := range *seeds {
			t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
				enter(t, m)
				compareRandomOperations(t, uint64(seed))
			})
		}
	})
}

func compareRandomOperations(t *testing.T, seed uint64) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // lets a SIGBUS run the cleanups

	// gpufs takes O_DIRECT at any alignment, and a disk does not.
	reference := newWorld(t, mounttest.TempDir(t), unix.O_DIRECT)
	subject := newWorld(t, ".", 0)

	var history []string
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the last of %d steps:\n%s", len(history), strings.Join(history[max(0, len(history)-40):], "\n"))
		}
	})
	step := func(op operation) {
		want, wantErr := op.apply(reference)
		if errors.Is(wantErr, unix.EOPNOTSUPP) {
			return // the reference lacks this mode of fallocate
		}
		history = append(history, op.description)
		got, gotErr := op.apply(subject)
		require.Equal(t, errnoOf(t, wantErr), errnoOf(t, gotErr), op.description)
		requireBytes(t, want, got, op.description)
	}

	choose := chooser{Rand: rand.New(rand.NewPCG(seed, 0)), reference: reference, large: seed%2 == 1}
	for range stepsPerSeed {
		step(choose.operation())
	}
	for slot := range slots {
		step(closeSlot(slot))
	}
	for _, name := range fileNames {
		step(readWhole(name))
	}
}

func errnoOf(t *testing.T, err error) string {
	var errno unix.Errno
	if err != nil {
		require.ErrorAs(t, err, &errno)
	}
	return unix.ErrnoName(errno)
}

// slots is how many handles are open at most.
const slots = 6

// world is a directory and the handles open in it.
type world struct {
	dir          string
	ignoredFlags int
	handles      [slots]*handle // nil where the slot is free
}

type handle struct {
	fd      int
	mapping []byte // shared, and longer than any file; nil unless the handle was opened for mapping
}

func newWorld(t *testing.T, dir string, ignoredFlags int) *world {
	w := &world{dir: dir, ignoredFlags: ignoredFlags}
	t.Cleanup(func() {
		for slot := range slots {
			require.NoError(t, w.close(slot))
		}
	})
	return w
}

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

func (w *world) open(slot int, name string, flags int, mapped bool) error {
	fd, err := unix.Open(w.path(name), flags&^w.ignoredFlags|unix.O_CLOEXEC, 0o644)
	if err != nil {
		return err
	}
	w.handles[slot] = &handle{fd: fd}
	if mapped {
		w.handles[slot].mapping, err = unix.Mmap(fd, 0, 128*MiB, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	return os.NewSyscallError("mmap", err)
}

func (w *world) close(slot int) (err error) {
	h := w.handles[slot]
	if h == nil {
		return nil
	}
	w.handles[slot] = nil
	if h.mapping != nil {
		err = unix.Munmap(h.mapping)
	}
	return errors.Join(err, unix.Close(h.fd))
}

// mappedRange returns the part of a range that lies inside the file. The rest would raise SIGBUS.
func (h *handle) mappedRange(offset, length int) ([]byte, error) {
	var stat unix.Stat_t
	err := unix.Fstat(h.fd, &stat)
	return h.mapping[min(offset, int(stat.Size)):min(offset+length, int(stat.Size))], err
}
