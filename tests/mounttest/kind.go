package mounttest

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/device/devicetest"
	"gpufs/internal/bytesize"
)

// GPUSize is the --size of a mount on the GPU unless the test gives another. With managed memory it is
// also the most a test may give, because more of that than the card has free can hang the card.
const GPUSize = 2 * bytesize.GiB

// Kind is a device and a backend.
type Kind struct {
	GPU     bool
	Managed bool
}

// The kinds of mount.
var (
	HostVMM = Kind{}
	HostUM  = Kind{Managed: true}
	GPUVMM  = Kind{GPU: true}
	GPUUM   = Kind{GPU: true, Managed: true}

	Kinds    = []Kind{HostVMM, HostUM, GPUVMM, GPUUM}
	VMMKinds = []Kind{HostVMM, GPUVMM}
	UMKinds  = []Kind{HostUM, GPUUM}
)

// Each runs a subtest for each kind of mount.
func Each(t *testing.T, test func(t *testing.T, kind Kind)) { EachOf(t, Kinds, test) }

// EachOf runs a subtest for each of some kinds.
func EachOf(t *testing.T, kinds []Kind, test func(t *testing.T, kind Kind)) {
	for _, kind := range kinds {
		t.Run(kind.String(), func(t *testing.T) { test(t, kind) })
	}
}

func (k Kind) String() string {
	if k.GPU {
		return "gpu-" + k.backend()
	}
	return "host-" + k.backend()
}

func (k Kind) backend() string {
	if k.Managed {
		return "um"
	}
	return "vmm"
}

// Mount mounts with these further flags until the test ends. Without a GPU, the GPU kinds skip.
func (k Kind) Mount(t testing.TB, flags ...string) *Mount {
	t.Helper()
	device := []string{"--device", "host"}
	if k.GPU {
		device = []string{"--device", devicetest.GPU(t), "--size", strconv.FormatInt(GPUSize, 10)}
	}
	m := New(t).Start(slices.Concat(device, []string{"--backend", k.backend()}, flags)...)
	m.Kind = k
	if k == GPUUM {
		OwnGPU(t)
		require.LessOrEqual(t, m.Space().Total, GPUSize, "too much managed memory for a real GPU")
	}
	return m
}

// OwnGPU keeps a test that fills the card, or uses managed memory on it, apart from all others that do.
func OwnGPU(t testing.TB) {
	t.Setenv("GPUFS_TEST_GPU", devicetest.GPU(t)) // makes package testing refuse t.Parallel
	require.NoError(t, lockGPU())
}

// lockGPU waits for the test binaries of other packages. The lock lasts until this process ends.
var lockGPU = sync.OnceValue(func() error {
	fd, err := unix.Open(filepath.Join(os.TempDir(), "gpufs-test-gpu.lock"), unix.O_CREAT|unix.O_RDONLY|unix.O_CLOEXEC, 0o644)
	if err != nil {
		return err
	}
	return unix.Flock(fd, unix.LOCK_EX)
})
