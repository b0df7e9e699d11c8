// Package protocol has the messages of the control socket, and the client's side of an exchange.
// docs/protocol.md is the specification.
package protocol

import (
	"encoding/json"
	"net"
	"os"
	"syscall"

	"gpufs/internal/fdpass"
	"gpufs/kernels"
)

// Version changes only when an old client would misunderstand a new daemon.
const Version = 1

// Limits, in bytes.
const (
	MaxRequest = 4 << 10
	MaxMessage = 64 << 10
	MaxPart    = 1 << 30 // of one import or export
)

// The operations.
const (
	OpAttach  = "attach"
	OpRefresh = "refresh"
	OpSync    = "sync"
	OpDetach  = "detach"
	OpImport  = "import"
	OpExport  = "export"
	OpCopy    = "copy"
	OpRun     = "run"
	OpStatus  = "status"
)

// Mode is how a file is attached.
type Mode string

// The modes.
const (
	Read    Mode = "read"
	Write   Mode = "write"
	Private Mode = "private"
)

// Request is the first message of a connection. Each operation uses a few of its fields.
type Request struct {
	Version int      `json:"version"`
	Op      string   `json:"op"`
	Tickets []string `json:"tickets,omitempty"`

	Mode  Mode   `json:"mode,omitempty"`
	Align *int64 `json:"align,omitempty"`

	Token  string `json:"token,omitempty"`
	Mapped int    `json:"mapped,omitempty"`

	Offset int64 `json:"offset,omitempty"`
	End    int64 `json:"end,omitempty"`

	Job kernels.Job `json:"job,omitzero"`

	Brief bool `json:"brief,omitempty"`
}

// Empty is a message with nothing to say.
type Empty struct{}

// Failure is the reply to a request that was not granted.
type Failure struct {
	Errno   syscall.Errno `json:"errno"`
	Message string        `json:"error"`
}

func (f *Failure) Error() string { return f.Message }
func (f *Failure) Unwrap() error { return f.Errno }

// Mapping is the reply to attach and refresh. Batches follow it.
type Mapping struct {
	Token   string `json:"token"`
	Device  string `json:"device"`
	Size    int64  `json:"size"`
	Skew    int64  `json:"skew"`
	Reserve int64  `json:"reserve"`
	Chunks  int    `json:"chunks"`
}

// Batch gives the sizes of the chunks whose descriptors it carries.
type Batch struct {
	Sizes []int64 `json:"sizes"`
}

// Outcome is the reply to run.
type Outcome struct {
	kernels.Result
	Sizes []int64 `json:"sizes"`
}

// Document announces JSON that may be too long for one message, and follows in pieces.
type Document struct {
	Length int `json:"length"`
}

// Send sends one message.
func Send(conn *net.UnixConn, message any, files ...*os.File) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return fdpass.Send(conn, data, files...)
}
