package journal

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"gpufs/internal/memory"
	"gpufs/internal/tree"
)

// Doubt is what the last records touched. Their requests may have died unanswered, so that the kernel
// believes them to have failed.
type Doubt struct {
	Names  []tree.Name
	Inodes []tree.ID
}

// inDoubt is more than the requests that can be between their record and their answer at once.
const inDoubt = 256

// Resume replays the journal among kept descriptors into an empty tree, and carries on with it.
// It returns nil if there is none.
func Resume(t *tree.Tree, keeper memory.Keeper, kept map[string]*os.File) (*Journal, Doubt, error) {
	j := &Journal{keeper: keeper}
	var keys []string
	for key, file := range kept {
		var number uint64
		if _, err := fmt.Sscanf(key, keyFormat, &number); err != nil {
			continue
		}
		if keys = append(keys, key); number > j.number {
			j.file, j.number = file, number
		}
	}
	if j.file == nil {
		return nil, Doubt{}, nil
	}
	stat, err := j.file.Stat()
	if err != nil {
		return nil, Doubt{}, err
	}
	var doubt Doubt
	if j.size, doubt, err = Replay(t, j.file, stat.Size()); err == nil {
		err = j.file.Truncate(j.size)
	}
	if err != nil {
		return nil, Doubt{}, fmt.Errorf("cannot read the mount's state: %w", err)
	}
	for _, key := range keys {
		if kept[key] != j.file {
			keeper.Drop(key)
			_ = kept[key].Close()
		}
		delete(kept, key)
	}
	t.KeepIn(j)
	return j, doubt, nil
}

// Replay applies the records in a journal of this size, and returns where the last whole one ends.
func Replay(t *tree.Tree, journal io.ReaderAt, size int64) (end int64, doubt Doubt, err error) {
	in := bufio.NewReaderSize(io.NewSectionReader(journal, 0, size), 64<<10)
	header, err := in.ReadSlice('\n')
	var version int
	if _, errHeader := fmt.Sscanf(string(header), headerFormat, &version); errors.Join(err, errHeader) != nil {
		return 0, doubt, errors.New("it has no header")
	}
	if err := CheckVersion(version); err != nil {
		return 0, doubt, err
	}
	for end = int64(len(header)); ; {
		prefix, _ := in.Peek(binary.MaxVarintLen64) // shorter near the end
		length, width := binary.Uvarint(prefix)
		if width <= 0 || length > uint64(size-end-int64(width)) {
			return end, Doubt{last(doubt.Names), last(doubt.Inodes)}, nil
		}
		frame := make([]byte, width+int(length))
		if _, err := io.ReadFull(in, frame); err != nil {
			return end, doubt, err
		}
		record, err := tree.DecodeRecord(frame[width:])
		var subject tree.Attr
		if err == nil {
			subject, err = t.Apply(record)
		}
		if err != nil {
			return end, doubt, fmt.Errorf("at byte %d: %w", end, err)
		}
		doubt = Doubt{append(last(doubt.Names), tree.NamesOf(record)...), append(last(doubt.Inodes), subject.ID)}
		end += int64(len(frame))
	}
}

func last[T any](items []T) []T { return items[max(0, len(items)-inDoubt):] }
