package bench

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/sirupsen/logrus"

	"gpufs/device/cuda"
	"gpufs/internal/bytesize"
	"gpufs/internal/content"
	"gpufs/internal/layout"
	"gpufs/internal/memory"
	"gpufs/internal/suballoc"
)

// allocGroup times the allocator in this process, with no FUSE round trip to hide its cost.
func allocGroup(s *suite) error {
	store, err := newStore(s)
	if err != nil {
		return err
	}

	blocks := churn(s,
		func(size int64) (*memory.Block, error) { return store.Ledger().Block(memory.Needed, size) },
		func(block *memory.Block) error { block.Free(); return nil })
	driver := s.onDriver(
		driverWay{"cudaMalloc", func(s *suite, b *cuda.Baseline) samples { return churn(s, b.Alloc, b.Free) }},
		driverWay{"cudaMallocAsync", func(s *suite, b *cuda.Baseline) samples { return churn(s, b.AllocAsync, b.FreeAsync) }})
	sizes := bytesize.Format(suballoc.Alignment) + " to " + bytesize.Format(memory.MaxBlock)
	s.add("free and allocate in process, "+sizes, microseconds, blocks.median(), driver(samples.median)...)

	g := growthFrom(s, growthStep)
	g.addRows(s, "grow in process", g.inProcess(s, store), driverWay{"cudaMallocAsync", g.byPool})
	return nil
}

// newStore is a daemon's store without the daemon: its files have no names, and nothing is kept.
func newStore(s *suite) (*content.Store, error) {
	log := logrus.StandardLogger()
	ledger := memory.New(s.device, memory.Limits{Size: s.device.Info().Total, Descriptors: math.MaxInt64}, memory.NoKeeper{}, log)
	store, err := content.NewStore(ledger, ledger.Inherit(nil), content.Options{
		Record: func(uint64, content.State) error { return nil },
		Reap:   func() {},
		Log:    log,
	})
	if err != nil {
		return nil, err
	}
	s.atEnd(store.Close)
	return store, store.Begin()
}

// churn keeps a set of buffers of mixed sizes, and returns the seconds that it takes to replace one.
func churn[Buffer comparable](s *suite, alloc func(int64) (Buffer, error), free func(Buffer) error) samples {
	type replacement struct {
		slot int
		size int64
	}
	var none Buffer
	live, random := make([]Buffer, pick(s, 4096, 64)), seeded()
	anySize := func() int64 { return logUniform(random, suballoc.Alignment, memory.MaxBlock) }

	result := samples{err: s.each(len(live), func(slot int) (err error) {
		live[slot], err = alloc(anySize())
		return err
	})}
	if result.err == nil {
		plan := make([]replacement, 3*len(live))
		result = s.sample(passes, func(int) (float64, error) {
			for i := range plan {
				plan[i] = replacement{random.IntN(len(live)), anySize()}
			}
			return s.timeEach(len(plan), func(i int) (err error) {
				buffer := &live[plan[i].slot]
				if err = free(*buffer); err == nil {
					*buffer, err = alloc(plan[i].size)
				}
				return err
			})
		})
	}
	for _, buffer := range slices.DeleteFunc(live, func(b Buffer) bool { return b == none }) {
		result.err = cmp.Or(result.err, free(buffer))
	}
	return result
}

// inProcess keeps the file open, so that the store maps room ahead of it as it would for any writer.
func (g growth) inProcess(s *suite, store *content.Store) samples {
	f := store.Create(1, layout.VMM, nil)
	f.Open()
	defer f.Close()
	if err := errors.Join(f.Write(0, payload(0, usualBlock), func() {}), f.Truncate(g.from), f.Sync()); err != nil {
		return samples{err: err}
	}
	steps := g.time(s, func(_, to int64) error { return f.Truncate(to) })
	kept := make([]byte, usualBlock)
	err := f.Read(0, len(kept), func(data []byte) { copy(kept, data) })
	return steps.spoiledBy(errors.Join(err, checkPayload(0, kept)))
}
