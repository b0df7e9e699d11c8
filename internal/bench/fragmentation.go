package bench

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sort"

	"golang.org/x/sys/unix"

	"gpufs/internal/bytesize"
)

// fragmentation shows how much of the space that scattered deletions leave can go to one file.
func fragmentation(s *suite) error {
	m, err := s.mount("--size", pick(s, "2G", "256M"))
	if err != nil {
		return err
	}
	size, err := freeBytes(m.dir)
	if err != nil {
		return err
	}
	s.add(fmt.Sprintf("fill %s, delete half: largest file over df's free", bytesize.Format(size)), percent,
		measured(usableShare(s, m.dir, size)))
	return nil
}

func usableShare(s *suite, dir string, size int64) (float64, error) {
	files, err := fill(s, dir)
	if err != nil {
		return 0, err
	}
	seeded().Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
	deleted, kept := files[:len(files)/2], files[len(files)/2:]
	if err := s.each(len(deleted), func(i int) error { return unlink(deleted[i].path) }); err != nil {
		return 0, err
	}
	free, err := freeBytes(dir)
	if err != nil {
		return 0, err
	}
	if free == 0 {
		return 0, errors.New("df shows nothing free after the deletions")
	}
	largest, err := largestFile(filepath.Join(dir, "large"), size)
	if err != nil {
		return 0, err
	}
	// Making room may have moved the files that are left.
	return float64(largest) / float64(free), s.inParallel(readers, len(kept), func(i int) error {
		got := make([]byte, len(kept[i].contents))
		if err := kept[i].read(got); err != nil {
			return err
		}
		return kept[i].check(got)
	})
}

// fill writes files of mixed sizes, three in four of them under 1 MiB, until one does not fit.
func fill(s *suite, dir string) ([]smallFile, error) {
	var files []smallFile
	for random := seeded(); s.ctx.Err() == nil; {
		f := numberedFile(dir, len(files), logUniform(random, bytesize.KiB, longestPayload))
		if err := f.create(); errors.Is(err, unix.ENOSPC) {
			return files, os.RemoveAll(f.path)
		} else if err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	return nil, s.ctx.Err()
}

// largestFile finds, to a mebibyte, the most that one ftruncate of an empty file can get.
func largestFile(path string, limit int64) (largest int64, err error) {
	err = withFile(path, newFile, func(f file) (failure error) {
		fitting := sort.Search(int(limit/bytesize.MiB), func(i int) (tooLarge bool) {
			err := f.truncate(int64(i+1) * bytesize.MiB)
			if errors.Is(err, unix.ENOSPC) {
				return true
			}
			failure = errors.Join(failure, err, f.truncate(0))
			return false
		})
		largest = int64(fitting) * bytesize.MiB
		return failure
	})
	return largest, err
}
