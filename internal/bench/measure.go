package bench

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// passes is how often timed work is repeated for its median.
const passes = 3

// figure is one measurement, in bytes, seconds or their like, or the reason why there is none.
type figure struct {
	label string
	value float64
	err   error
}

func measured(value float64, err error) figure { return figure{value: value, err: err} }

// as names a baseline.
func (f figure) as(label string) figure {
	f.label = label
	return f
}

// samples is repeated measurements of one thing. Any error spoils them all.
type samples struct {
	values []float64
	err    error
}

// spoiledBy adds the result of a later check or cleanup.
func (s samples) spoiledBy(err error) samples {
	s.err = errors.Join(s.err, err)
	return s
}

func (s samples) median() figure {
	if s.err != nil {
		return figure{err: s.err}
	}
	sorted, n := slices.Sorted(slices.Values(s.values)), len(s.values)
	return figure{value: (sorted[(n-1)/2] + sorted[n/2]) / 2}
}

func (s samples) mean() figure {
	var sum float64
	for _, value := range s.values {
		sum += value
	}
	return measured(sum/float64(len(s.values)), s.err)
}

// sample takes n measurements, or stops at the first error.
func (s *suite) sample(n int, measure func(i int) (float64, error)) samples {
	values := make([]float64, n)
	return samples{values, s.each(n, func(i int) (err error) {
		values[i], err = measure(i)
		return err
	})}
}

// each calls do n times, or stops at the first error or when the group must end.
func (s *suite) each(n int, do func(i int) error) error {
	for i := range n {
		if s.ctx.Err() != nil {
			return context.Cause(s.ctx)
		}
		if err := do(i); err != nil {
			return err
		}
	}
	return nil
}

// inParallel is each, on several workers.
func (s *suite) inParallel(workers, n int, do func(i int) error) error {
	var next atomic.Int64
	all, ctx := errgroup.WithContext(s.ctx)
	for range workers {
		all.Go(func() error {
			for ctx.Err() == nil {
				i := int(next.Add(1) - 1)
				if i >= n {
					return nil
				}
				if err := do(i); err != nil {
					return err
				}
			}
			return context.Cause(ctx)
		})
	}
	return all.Wait()
}

// timed returns the seconds that work takes.
func timed(work func() error) (float64, error) {
	start := time.Now()
	err := work()
	return time.Since(start).Seconds(), err
}

// timeEach is each, and returns the seconds that a call takes on average.
func (s *suite) timeEach(n int, do func(i int) error) (float64, error) {
	total, err := timed(func() error { return s.each(n, do) })
	return total / float64(n), err
}

// rate returns how much work gets done in a second, given that it says how much it did.
func rate(work func() (int64, error)) (float64, error) {
	start := time.Now()
	done, err := work()
	return float64(done) / time.Since(start).Seconds(), err
}
