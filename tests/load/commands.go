package load

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func (w *worker) gpufs(args ...string) (string, error) {
	output, err := w.mount.Gpufs(args...).CombinedOutput()
	if err != nil && bytes.Contains(output, []byte("no space")) {
		err = unix.ENOSPC
	}
	if err != nil {
		return "", fmt.Errorf("gpufs %q: %w: %s", args, err, output)
	}
	return string(output), nil
}

func (w *worker) runKernels(name string, f *file) error {
	printed, err := w.gpufs("run", "checksum", w.path(name))
	if err != nil {
		return err
	}
	if want := fmt.Sprintf("%08x", crc32.ChecksumIEEE(f.data)); !strings.Contains(printed, want) {
		return fmt.Errorf("%w: the checksum is %q, not %s", errWrong, printed, want)
	}
	value := w.random.IntN(256)
	f.data = bytes.Repeat([]byte{byte(value)}, len(f.data))
	_, err = w.gpufs("run", "fill", w.path(name), strconv.Itoa(value))
	return err
}

// copyOutAndIn brings the copy back under a free name, if there is one.
func (w *worker) copyOutAndIn(name string, f *file) error {
	outside := w.mount.Dir + "." + strconv.Itoa(int(w.thread.Load()))
	if _, err := w.gpufs("cp", w.path(name), outside); err != nil {
		return err
	}
	defer os.Remove(outside)
	data, err := os.ReadFile(outside)
	if err := errors.Join(err, same(f.data, data), os.Chmod(outside, privateMode)); err != nil {
		return err
	}
	if free := w.record.namesOf(nil); len(free) > 0 {
		target := pick(w, free)
		w.record[target] = &file{data, attributes{mode: privateMode}}
		_, err = w.gpufs("cp", outside, w.path(target))
	}
	return err
}
