package bench

import (
	"errors"
	"path/filepath"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"gpufs/internal/bytesize"
)

// bystander is a file that has no part in the work, whose reader shows how much that disturbs others.
type bystander struct {
	*suite
	path string
}

const bystanderSize = 4 * bytesize.MiB

func newBystander(s *suite, m *mount) (bystander, error) {
	b := bystander{s, filepath.Join(m.dir, "bystander")}
	_, err := whole(bystanderSize).write(s.ctx, b.path)
	return b, errors.Join(err, managed{suite: s, path: b.path}.hint("advise", "preferred-location=gpu")())
}

// readsDuring returns the seconds that each direct read of a random page took, of which there is one at least.
func (b bystander) readsDuring(work task) (reads samples) {
	err := withFile(b.path, unix.O_RDONLY|unix.O_DIRECT, func(f file) error {
		var done atomic.Bool
		var reader errgroup.Group
		reader.Go(func() error {
			for random, page := seeded(), make([]byte, pageSize); ; {
				offset := random.Int64N(bystanderSize/pageSize) * pageSize
				seconds, err := timed(func() error { return f.readAt(offset, page) })
				reads.values = append(reads.values, seconds)
				if err = errors.Join(err, checkPayload(offset, page)); err != nil || done.Load() {
					return err
				}
			}
		})
		err := work()
		done.Store(true)
		return errors.Join(err, reader.Wait())
	})
	return reads.spoiledBy(err)
}

// percentile is the value that so many in a hundred do not exceed.
func (s samples) percentile(rank int) figure {
	if s.err != nil {
		return figure{err: s.err}
	}
	return figure{value: slices.Sorted(slices.Values(s.values))[(len(s.values)*rank-1)/100]}
}
