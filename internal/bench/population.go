package bench

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

// population is small files of one size, known by number, and dealt out over some directories.
type population struct {
	dirs     []string
	fileSize int64
}

// newPopulation makes the directories, below parent, and no files yet.
func newPopulation(parent string, dirs int, fileSize int64) (population, error) {
	p := population{fileSize: fileSize}
	for i := range dirs {
		p.dirs = append(p.dirs, filepath.Join(parent, strconv.Itoa(i)))
		if err := os.MkdirAll(p.dirs[i], 0o700); err != nil {
			return p, err
		}
	}
	return p, nil
}

// smallFile holds the payload from an offset that is its own, so that two cannot be confused.
type smallFile struct {
	path     string
	contents []byte
}

func numberedFile(dir string, number int, size int64) smallFile {
	return smallFile{dir + "/" + strconv.Itoa(number), payload(int64(number), size)}
}

func (p population) file(number int) smallFile {
	return numberedFile(p.dirs[number%len(p.dirs)], number, p.fileSize)
}

func (f smallFile) create() error {
	return withFile(f.path, newFile, func(opened file) error { return opened.writeAt(0, f.contents) })
}

func (f smallFile) read(into []byte) error {
	return withFile(f.path, unix.O_RDONLY, func(opened file) error { return opened.readAt(0, into) })
}

func (f smallFile) check(read []byte) error {
	if !bytes.Equal(read, f.contents) {
		return fmt.Errorf("%s does not hold what was written", f.path)
	}
	return nil
}

// populate creates the files numbered from up to to, as fast as it can. Each worker spends most of
// its time waiting for the daemon, which needs cores too.
func (p population) populate(s *suite, from, to int) error {
	return s.inParallel(max(4, runtime.NumCPU()/2), to-from, func(i int) error { return p.file(from + i).create() })
}

// operation is one of the things that happen to a small file.
type operation string

const (
	creating  operation = "create+write"
	reading   operation = "open+read"
	unlinking operation = "unlink"
)

var lifetime = []operation{creating, reading, unlinking}

// timings is the seconds that each operation takes, on average, in each pass.
type timings map[operation]samples

// time does each operation in turn to a batch of files, for one batch in each pass.
// All the operations fail together, because each depends on the one before.
func (p population) time(s *suite, order []operation, batch func(pass int) []int) timings {
	seconds := map[operation][]float64{}
	err := s.each(passes, func(pass int) error {
		var files []smallFile
		for _, number := range batch(pass) {
			files = append(files, p.file(number))
		}
		got := readBuffers(len(files), p.fileSize)
		do := map[operation]func(i int) error{
			creating:  func(i int) error { return files[i].create() },
			reading:   func(i int) error { return files[i].read(got[i]) },
			unlinking: func(i int) error { return unlink(files[i].path) },
		}
		for _, op := range order {
			each, err := s.timeEach(len(files), do[op])
			if err != nil {
				return err
			}
			seconds[op] = append(seconds[op], each)
		}
		return s.each(len(files), func(i int) error { return files[i].check(got[i]) })
	})
	result := timings{}
	for _, op := range order {
		result[op] = samples{seconds[op], err}
	}
	return result
}
