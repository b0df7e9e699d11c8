// Package journal keeps a tree's records in a memfd, from which the next daemon rebuilds it.
//
// The format is the line "gpufs state VERSION", then records, each after its length as a uvarint.
// A last record that is cut short was never acknowledged.
package journal

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"os"

	"golang.org/x/sys/unix"

	"gpufs/internal/memory"
	"gpufs/internal/tree"
)

const (
	headerFormat = "gpufs state %d\n"
	keyFormat    = "records %d" // of several, the one with the highest number counts
	// leastGrowth keeps a small tree from being rewritten all the time.
	leastGrowth = 4 << 20
)

// Journal implements tree.Log.
type Journal struct {
	keeper memory.Keeper
	file   *os.File
	number uint64
	size   int64
	// Of the last snapshot.
	snapshotSize, snapshotWeight int64

	record, frame []byte
}

// Start writes a tree's state to a new journal, which takes all later records. The tree must be idle.
func Start(t *tree.Tree, keeper memory.Keeper) (*Journal, error) {
	j := &Journal{keeper: keeper}
	if err := j.rewrite(t.Snapshot); err != nil {
		return nil, err
	}
	t.KeepIn(j)
	return j, nil
}

// Append implements tree.Log. It compacts when history outweighs the tree, or half of the tree has gone.
func (j *Journal) Append(record tree.Record, weight int64, snapshot iter.Seq[tree.Record]) error {
	j.snapshotWeight = max(j.snapshotWeight, weight)
	if j.size > 2*j.snapshotSize+leastGrowth || j.size > leastGrowth && weight < j.snapshotWeight/2 {
		if j.rewrite(snapshot) != nil {
			j.snapshotSize = j.size // the old journal is still good, so try again later
		}
		j.snapshotWeight = weight
	}
	frame := j.encode(record)
	if _, err := j.file.WriteAt(frame, j.size); err != nil {
		return errors.Join(fmt.Errorf("cannot record the change: %w", err), j.file.Truncate(j.size))
	}
	j.size += int64(len(frame))
	return nil
}

func (j *Journal) encode(record tree.Record) []byte {
	j.record = tree.AppendRecord(j.record[:0], record)
	j.frame = append(binary.AppendUvarint(j.frame[:0], uint64(len(j.record))), j.record...)
	return j.frame
}

// rewrite hands the keeper the new journal only when it is whole.
func (j *Journal) rewrite(snapshot iter.Seq[tree.Record]) error {
	fd, err := unix.MemfdCreate("gpufs-records", unix.MFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "records")
	out := bufio.NewWriterSize(file, 64<<10) // keeps its first error for Flush
	size, _ := fmt.Fprintf(out, headerFormat, Version)
	for record := range snapshot {
		written, _ := out.Write(j.encode(record))
		size += written
	}
	if err = out.Flush(); err == nil {
		err = j.keeper.Keep(fmt.Sprintf(keyFormat, j.number+1), file)
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}
	if j.file != nil {
		j.keeper.Drop(fmt.Sprintf(keyFormat, j.number))
		_ = j.file.Close()
	}
	j.file, j.number, j.size, j.snapshotSize = file, j.number+1, int64(size), int64(size)
	return nil
}

// Close lets go of this process's descriptor.
func (j *Journal) Close() error { return j.file.Close() }
