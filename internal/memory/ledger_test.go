package memory

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/device/devicetest"
	"gpufs/device/host"
)

const granule = int64(device.Granularity)

func newLedger(t *testing.T, limits Limits) (*Ledger, *devicetest.Hostile) {
	dev := devicetest.NewHostile(host.New(1 << 40))
	limits.Descriptors = 1000
	l := New(dev, limits, NoKeeper{}, logrus.New())
	require.NoError(t, l.FillReserve())
	t.Cleanup(func() {
		l.Close()
		dev.RequireClean(t)
	})
	return l, dev
}

func TestAnIdleLedgerHasNoTimer(t *testing.T) {
	for _, reserve := range []int64{0, 3 * granule} {
		synctest.Test(t, func(t *testing.T) {
			l, dev := newLedger(t, Limits{Size: 16 * granule, Reserve: reserve, HostSize: PinUnit})
			chunks, err := l.Chunks(Needed, 5*granule)
			require.NoError(t, err)
			block, err := l.Block(Needed, 1)
			require.NoError(t, err)
			managed, err := l.Managed(Needed, granule)
			require.NoError(t, err)
			parked, err := l.HostChunks(Needed, PinUnit)
			require.NoError(t, err)
			for _, piece := range []interface{ Free() }{chunks[0], block, managed, parked[0]} {
				piece.Free()
			}

			time.Sleep(2 * hostIdle)
			assert.Equal(t, devicetest.Held{ChunkBytes: reserve}, dev.Held())
			l.mu.Lock()
			defer l.mu.Unlock()
			assert.Nil(t, l.janitor)
		})
	}
}

func TestReclaimersRunInOrderUntilTheClaimFits(t *testing.T) {
	l, _ := newLedger(t, Limits{Size: 4 * granule})
	held, err := l.Chunks(Needed, granule, granule, granule, granule)
	require.NoError(t, err)
	var asked []int64
	l.ReclaimWith([]Reclaimer{
		func(shortfall int64) bool {
			asked = append(asked, -shortfall)
			return false
		},
		func(shortfall int64) bool {
			asked = append(asked, shortfall)
			held[len(asked)-1].Free()
			return true
		},
		func(int64) bool { panic("the claim fitted before") },
	}, nil)
	held[0].Free()

	_, err = l.Chunks(Optional, 4*granule)
	require.ErrorIs(t, err, unix.ENOSPC)
	require.Empty(t, asked)

	chunks, err := l.Chunks(Needed, 4*granule)
	require.NoError(t, err)
	assert.Equal(t, []int64{-3 * granule, 3 * granule, 2 * granule, granule}, asked)
	chunks[0].Free()
}

func TestAnOverdraftIsGrantedOnce(t *testing.T) {
	l, _ := newLedger(t, Limits{Size: granule})
	for _, urgency := range []Urgency{Needed, Overdraft, Exchange} {
		chunks, err := l.Chunks(urgency, granule)
		require.NoError(t, err)
		defer chunks[0].Free()
	}
	_, err := l.Chunks(Overdraft, granule)
	assert.ErrorIs(t, err, unix.ENOSPC)
	_, err = l.Managed(Exchange, granule)
	assert.ErrorIs(t, err, unix.ENOSPC, "managed memory passes no limit")
}

func TestTheReserveServesClaimsWithoutTheDriver(t *testing.T) {
	l, dev := newLedger(t, Limits{Size: 16 * granule, Reserve: 8 * granule})
	dev.Occupy(1 << 40)
	for total := granule; total <= 8*granule; total += granule {
		chunks, err := l.Chunks(Needed, l.Plan(total)...)
		require.NoError(t, err)
		for _, chunk := range chunks {
			chunk.Free()
		}
	}
	assert.Equal(t, 8*granule, dev.Held().ChunkBytes)
}

func TestPlanUsesFewChunks(t *testing.T) {
	l, _ := newLedger(t, Limits{})
	assert.Empty(t, l.Plan(0))
	assert.Equal(t, []int64{MaxChunk, MaxChunk, granule}, l.Plan(2*MaxChunk+granule))
}
