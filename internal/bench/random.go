package bench

import (
	"golang.org/x/sys/unix"

	"gpufs/internal/bytesize"
)

// scatter is pages of a file, chosen at random. None comes twice, so the page cache is no help.
type scatter struct {
	*suite
	path  string
	pages []int
}

// rewritten is how far along the payload a page's new contents lie from its first.
const rewritten = pageSize

func randomGroup(s *suite) error {
	m, err := s.mount()
	if err != nil {
		return err
	}
	size := fit(pick(s, 512*bytesize.MiB, 8*bytesize.MiB), s.dirs(m)...)
	pages := seeded().Perm(int(size / pageSize))
	each := min(pick(s, 2000, 100), len(pages)/passes)
	dataIn := s.dataFiles(size)
	row := func(work string, measure func(scatter) (float64, error)) {
		s.compare(m, work+" of 4KiB in "+bytesize.Format(size), perSecond, func(dir string) figure {
			return s.sample(passes, func(i int) (float64, error) {
				path, err := dataIn(dir)
				if err != nil {
					return 0, err
				}
				return measure(scatter{s, path, pages[i*each:][:each]})
			}).median()
		})
	}
	row("random read", func(c scatter) (float64, error) { return c.read(0) })
	row("random write", scatter.write)
	return nil
}

// visit returns how many pages a second it gets through, on a cold cache and up to the close.
func (c scatter) visit(do func(f file, i int) error) (float64, error) {
	if err := evict(c.path); err != nil {
		return 0, err
	}
	return rate(func() (int64, error) {
		return int64(len(c.pages)), withFile(c.path, unix.O_RDWR, func(f file) error {
			return c.each(len(c.pages), func(i int) error { return do(f, i) })
		})
	})
}

func (c scatter) offset(i int) int64 { return int64(c.pages[i]) * pageSize }

// read expects each page to hold the payload from shift bytes further on.
func (c scatter) read(shift int64) (float64, error) {
	got := readBuffers(len(c.pages), pageSize)
	speed, err := c.visit(func(f file, i int) error { return f.readAt(c.offset(i), got[i]) })
	if err != nil {
		return 0, err
	}
	return speed, c.each(len(got), func(i int) error { return checkPayload(c.offset(i)+shift, got[i]) })
}

func (c scatter) write() (float64, error) {
	speed, err := c.visit(func(f file, i int) error {
		return f.writeAt(c.offset(i), payload(c.offset(i)+rewritten, pageSize))
	})
	if err == nil {
		_, err = c.read(rewritten)
	}
	return speed, err
}
