package tree

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"gpufs/internal/codec"
)

// Record is one change. It holds everything that the change depends on, the time included.
type Record interface {
	// plan checks the record, and returns the change, which cannot fail.
	plan(t *Tree) (change func() (subject *Inode), err error)
}

// kinds numbers the records. These numbers and the order of each record's fields are the saved format.
var kinds = []reflect.Type{
	reflect.TypeFor[Begin](),
	reflect.TypeFor[Restore](),
	reflect.TypeFor[restoreName](),
	reflect.TypeFor[Create](),
	reflect.TypeFor[Link](),
	reflect.TypeFor[Remove](),
	reflect.TypeFor[Rename](),
	reflect.TypeFor[Forget](),
	reflect.TypeFor[SetAttr](),
	reflect.TypeFor[SetXattr](),
	reflect.TypeFor[SetContents](),
}

// AppendRecord encodes a record.
func AppendRecord(data []byte, record Record) []byte {
	kind := slices.Index(kinds, reflect.TypeOf(record))
	return append(append(data, byte(kind)), codec.Marshal(record)...)
}

// DecodeRecord undoes AppendRecord.
func DecodeRecord(data []byte) (Record, error) {
	if len(data) == 0 || int(data[0]) >= len(kinds) {
		return nil, errors.New("a record of an unknown kind")
	}
	record := reflect.New(kinds[data[0]])
	if err := codec.Unmarshal(data[1:], record.Interface()); err != nil {
		return nil, fmt.Errorf("a damaged %s record: %w", kinds[data[0]].Name(), err)
	}
	return record.Elem().Interface().(Record), nil
}
