package restart

import (
	"cmp"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/tests/load"
	"gpufs/tests/mounttest"
)

// TestCrashesUnderLoad kills as many daemons as $GPUFS_CRASHES says, and takes that for its seed too.
func TestCrashesUnderLoad(t *testing.T) {
	kills, err := strconv.Atoi(cmp.Or(os.Getenv("GPUFS_CRASHES"), "15"))
	require.NoError(t, err)
	mounttest.EachOf(t, mounttest.VMMKinds, func(t *testing.T, kind mounttest.Kind) {
		m := kind.Mount(t, "--size", "48M", "--spill")
		m.ExtendDeadline(time.Duration(kills) * 3 * time.Second)
		m.ExpectError("keeps failing") // if three in a row die before they are ready
		k := killer{t: t, mount: m, supervisor: m.Supervisor(), random: rand.New(rand.NewPCG(uint64(kills), 0))}
		daemonBefore, supervisorBefore := m.Daemon().Footprint(t), k.supervisor.Footprint(t)

		// Files stay below the size from which freed host memory is kept for reuse, with its descriptor.
		l := load.Start(t, m, load.Config{Seed: uint64(kills), Clients: 12, MaxSize: 5 * MiB})
		for k.kills < kills && !t.Failed() {
			l.Await(40)
			k.pause(50 * time.Millisecond)
			l.Crash(k.kill)
		}
		l.Finish()
		assert.Positive(t, l.Tally().Disrupted, "no kill hit a call")

		m.AwaitUsed(t, 0)
		daemon := m.Daemon()
		if kind.GPU {
			daemonBefore.Descriptors += 16 // the driver opens some when it first needs them
		}
		eventually(t, func(t *assert.CollectT) {
			assertNoLeak(t, "daemon", daemonBefore, daemon.Footprint(t))
			assertNoLeak(t, "supervisor", supervisorBefore, k.supervisor.Footprint(t))
		})
		after := m.Status(t)
		assert.Zero(t, after.Host.Parked)
		assert.Empty(t, after.Attachments)
		assert.Len(t, m.Processes(), 2)
	})
}

func assertNoLeak(t assert.TestingT, process string, before, after mounttest.Footprint) {
	assert.LessOrEqual(t, after.Descriptors, before.Descriptors, "the %s's descriptors", process)
	assert.Less(t, after.Memory, 2*before.Memory+64*MiB, "the %s's memory", process)
}

type killer struct {
	t          *testing.T
	mount      *mounttest.Mount
	supervisor mounttest.Process
	random     *rand.Rand
	kills      int
	startUp    time.Duration // how long the last daemon took
}

func (k *killer) pause(atMost time.Duration) {
	time.Sleep(time.Duration(k.random.Float64() * float64(atMost)))
}

// kill ends the daemon, and sometimes the next one too while it starts.
func (k *killer) kill() {
	k.end(k.mount.Daemon())
	if k.random.IntN(3) == 0 {
		heir := k.heir()
		// On a GPU, all the delicate work comes after the long wait for the driver.
		time.Sleep(k.startUp * time.Duration(k.random.IntN(4)) / 4)
		k.pause(k.startUp / 4)
		k.end(heir)
	}
	start := time.Now()
	k.mount.Daemon()
	k.startUp = time.Since(start)
}

func (k *killer) end(daemon mounttest.Process) {
	daemon.End(k.t, unix.SIGKILL)
	k.kills++
}

func (k *killer) heir() (heir mounttest.Process) {
	require.Eventually(k.t, func() bool {
		for _, process := range k.mount.Processes() {
			if mounttest.Process(process.PPID) == k.supervisor {
				heir = mounttest.Process(process.PID)
			}
		}
		return heir != 0
	}, mounttest.Patience, time.Millisecond)
	return heir
}

func TestRestartsUnderLoadFailNoCall(t *testing.T) {
	mounttest.EachOf(t, mounttest.VMMKinds, func(t *testing.T, kind mounttest.Kind) {
		if kind.GPU {
			mounttest.OwnGPU(t) // some files become um
		}
		m := kind.Mount(t, "--size", "1G")
		l := load.Start(t, m, load.Config{Clients: 8, MaxSize: 5 * MiB, Managed: true, Commands: true})
		for range 6 {
			l.Await(100)
			restart(t, m)
		}
		l.Finish()
		assert.Zero(t, l.Tally().Refused)
		m.AwaitUsed(t, 0)
	})
}
