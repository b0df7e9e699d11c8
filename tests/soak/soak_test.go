// Package soak keeps nearly full mounts under a mixed load for as long as $GPUFS_SOAK says, on each device.
package soak

import (
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gpufs/tests/load"
	"gpufs/tests/mounttest"
)

const (
	MiB     = 1 << 20
	clients = 64
)

// The clients would fill several times as much.
var variants = map[string][]string{
	"full":  {"--size", "128M", "--host-size", "32M"},
	"spill": {"--size", "128M", "--host-size", "96M", "--spill"},
}

func TestSoak(t *testing.T) {
	if os.Getenv("GPUFS_SOAK") == "" {
		t.Skip("set GPUFS_SOAK to a duration, or run make soak")
	}
	duration, err := time.ParseDuration(os.Getenv("GPUFS_SOAK"))
	require.NoError(t, err)
	for _, kind := range mounttest.VMMKinds {
		for name, flags := range variants {
			t.Run(kind.String()+"-"+name, func(t *testing.T) {
				if kind.GPU {
					mounttest.OwnGPU(t) // some files become um
				}
				soak(t, kind.Mount(t, flags...), duration/time.Duration(len(variants)))
			})
		}
	}
}

func soak(t *testing.T, m *mounttest.Mount, duration time.Duration) {
	m.ExtendDeadline(duration)
	daemon, supervisor := m.Daemon(), m.Supervisor()
	victim := newVictimFile(t, m)
	config := load.Config{Seed: rand.Uint64(), Clients: clients, MaxSize: 12 * MiB, Managed: true, Commands: true}
	l := load.Start(t, m, config)

	var ofDaemon, ofSupervisor history
	for end := time.Now().Add(duration); time.Now().Before(end) && !t.Failed(); {
		killAttachedClient(t, victim)
		for range 100 {
			l.Interrupt()
			time.Sleep(mounttest.PollInterval)
		}
		ofDaemon, ofSupervisor = append(ofDaemon, daemon.Footprint(t)), append(ofSupervisor, supervisor.Footprint(t))
	}
	l.Finish()
	require.NoError(t, os.Remove(victim))
	assert.Positive(t, l.Tally().Refused, "the mount was never full")
	assert.Equal(t, daemon, m.Daemon(), "the daemon was replaced")
	ofDaemon.assertLevel(t, "daemon")
	ofSupervisor.assertLevel(t, "supervisor")
	m.AwaitUsed(t, 0)

	l = load.Start(t, m, config)
	l.Await(5 * clients)
	l.Abandon(func() { m.Unmount("--force") })
}

// history is a process's footprint over time.
type history []mounttest.Footprint

// assertLevel compares the last third with the middle one, since the first is for warming up.
func (h history) assertLevel(t *testing.T, process string) {
	require.GreaterOrEqual(t, len(h), 3, "too short a soak to show growth")
	third := len(h) / 3
	level := func(what string, noise int, of func(mounttest.Footprint) int) {
		earlier, later := h[third:2*third].median(of), h[len(h)-third:].median(of)
		t.Logf("the %s's %s: %d, then %d", process, what, earlier, later)
		assert.LessOrEqual(t, later, earlier+earlier/8+noise, "growth in the %s's %s", process, what)
	}
	level("memory", 16*MiB, func(f mounttest.Footprint) int { return f.Memory })
	level("descriptors", clients, func(f mounttest.Footprint) int { return f.Descriptors })
	level("threads", clients/2, func(f mounttest.Footprint) int { return f.Threads })
}

func (h history) median(of func(mounttest.Footprint) int) int {
	values := make([]int, len(h))
	for i, footprint := range h {
		values[i] = of(footprint)
	}
	slices.Sort(values)
	return values[len(values)/2]
}
