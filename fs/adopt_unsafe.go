package fs

import (
	"os"
	"reflect"

	"bazil.org/fuse"
)

// adopt makes a Conn of a descriptor that is past its handshake. bazil has no call for that, so this is
// the one place that reaches into its unexported fields.
func adopt(file *os.File) *fuse.Conn {
	conn := &fuse.Conn{}
	setField(conn, "dev", file)
	setField(conn, "proto", protocol)
	return conn
}

// setField panics if bazil has no such field of this type.
func setField(conn *fuse.Conn, name string, value any) {
	field := reflect.ValueOf(conn).Elem().FieldByName(name)
	reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().Set(reflect.ValueOf(value))
}
