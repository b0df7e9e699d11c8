package bench

import (
	"fmt"

	"gpufs/internal/bytesize"
)

// millionGroup shows whether operations slow down as files multiply. Each arrangement has its own
// mount, so that both can be populated at once.
func millionGroup(s *suite) error {
	arrangements := []struct {
		name  string
		dirs  int
		files population
	}{{name: "one directory", dirs: 1}, {name: fmt.Sprint(spreadDirs, " directories"), dirs: spreadDirs}}

	many := pick(s, 1_000_000, 2000)
	for i := range arrangements {
		m, err := s.mount()
		if err != nil {
			return err
		}
		many = int(fit(int64(many)*bytesize.KiB, m.dir) / bytesize.KiB)
		if arrangements[i].files, err = newPopulation(m.dir, arrangements[i].dirs, bytesize.KiB); err != nil {
			return err
		}
	}

	// growAndTime takes the populations from one count of files to the next.
	growAndTime := func(from, to int) ([]timings, error) {
		n := len(arrangements)
		if err := s.inParallel(n, n, func(i int) error { return arrangements[i].files.populate(s, from, to) }); err != nil {
			return nil, err
		}
		s.settle()
		var result []timings
		for _, a := range arrangements {
			result = append(result, timeSample(s, a.files, to))
		}
		return result, nil
	}
	few := many / 10
	atFew, err := growAndTime(0, few)
	if err != nil {
		return err
	}
	atMany, err := growAndTime(few, many)
	if err != nil {
		return err
	}
	for i, a := range arrangements {
		for _, op := range lifetime {
			s.add(fmt.Sprintf("%s, among %d in %s", op, many, a.name), microseconds,
				atMany[i][op].median(), atFew[i][op].median().as(fmt.Sprint("among ", few)))
		}
	}
	return nil
}

// timeSample picks files from the whole population, and puts back those that it unlinks.
func timeSample(s *suite, files population, count int) timings {
	numbers, each := seeded().Perm(count), min(2000, count/passes)
	return files.time(s, []operation{reading, unlinking, creating}, func(pass int) []int {
		return numbers[pass*each:][:each]
	})
}
