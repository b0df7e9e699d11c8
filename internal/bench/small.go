package bench

import (
	"errors"
	"fmt"
	"path/filepath"

	"gpufs/internal/bytesize"
)

// spreadDirs is how many directories a large population is spread over.
const spreadDirs = 100

func smallGroup(s *suite) error {
	m, err := s.mount()
	if err != nil {
		return err
	}
	costOfSmallFiles(s, m) // first, while the mount has no memory to reuse
	speedOfSmallFiles(s, m)
	return errors.Join(m.unmount(), fragmentation(s))
}

func speedOfSmallFiles(s *suite, m *mount) {
	each := pick(s, 1000, 50)
	numbers := seeded().Perm(passes * each)
	timingsIn := perDir(func(dir string) timings {
		return population{[]string{dir}, pageSize}.time(s, lifetime, func(pass int) []int {
			return numbers[pass*each:][:each]
		})
	})
	for _, op := range lifetime {
		s.compare(m, string(op)+", files of 4KiB", perSecond, func(dir string) figure {
			seconds := timingsIn(dir)[op].median()
			return measured(1/seconds.value, seconds.err)
		})
	}
}

func costOfSmallFiles(s *suite, m *mount) {
	total := fit(pick[int64](s, 100_000, 2000)*bytesize.KiB, m.dir)
	count := int(total / bytesize.KiB)
	freeBefore, err1 := s.deviceFree(m)
	residentBefore, err2 := s.residentBytes(m.daemon)
	files, err := newPopulation(filepath.Join(m.dir, "many"), spreadDirs, bytesize.KiB)
	if err == nil {
		err = files.populate(s, 0, count)
	}
	s.settle()
	freeAfter, err3 := s.deviceFree(m)
	residentAfter, err4 := s.residentBytes(m.daemon)

	work := fmt.Sprintf("%d files of 1KiB: ", count)
	s.add(work+"device memory over their bytes", overhead,
		measured(float64(freeBefore-freeAfter)/float64(total), errors.Join(err, err1, err3)))
	s.add(work+"host memory for each", plainBytes,
		measured((residentAfter-residentBefore)/float64(count), errors.Join(err, err2, err4)))
}
