package protocol

import (
	"context"
	"encoding/json"
)

// Status describes a mount. Sizes are in bytes, and paths are relative to the mount's root.
type Status struct {
	PID           int    `json:"pid"`
	SupervisorPID int    `json:"supervisor_pid,omitempty"`
	Generation    uint32 `json:"generation"` // how many daemons have served the mount
	Files         int64  `json:"files"`      // names of any type
	MaxFiles      int64  `json:"max_files"`
	Descriptors   int64  `json:"descriptors"`

	Device Device `json:"device"`
	Memory Memory `json:"memory"`
	Host   Host   `json:"host"`

	DriverSeconds float64 `json:"driver_seconds"`
	Waits         int64   `json:"waits"`

	Regions     Regions      `json:"regions"`
	Attachments []Attachment `json:"attachments"`

	// These hold only files that the caller could list.
	Largest []File `json:"largest"`
	Parked  []File `json:"parked"`
	Lost    []File `json:"lost"`
	// Unlisted counts the parked and lost files that are left out: too many, or not the caller's to see.
	Unlisted int `json:"unlisted"`
}

// Device is the whole GPU, as its driver sees it.
type Device struct {
	Name  string `json:"name"`
	UUID  string `json:"uuid"`
	Total int64  `json:"total"`
	Used  int64  `json:"used"`
	Free  int64  `json:"free"`
}

// Memory is the mount's share of the device.
type Memory struct {
	Limit   int64 `json:"limit"`
	InFiles int64 `json:"in_files"`
	Managed int64 `json:"managed"` // part of InFiles
	Wasted  int64 `json:"wasted"`  // part of InFiles: past the ends of files
	Cached  int64 `json:"cached"`
	Free    int64 `json:"free"` // as df shows it
}

// Host is the host memory for parked files.
type Host struct {
	Limit    int64 `json:"limit"`
	Parked   int64 `json:"parked"`
	Cached   int64 `json:"cached"`
	Unpinned int64 `json:"unpinned"` // moves more slowly, until it is pinned
	Spill    bool  `json:"spill"`
}

// Regions describes the memory that small files share.
type Regions struct {
	Count       int   `json:"count"`
	Size        int64 `json:"size"`
	Used        int64 `json:"used"`
	LargestFree int64 `json:"largest_free"`
	// Fragmentation is the share of the free bytes that lies outside their region's largest hole.
	Fragmentation float64  `json:"fragmentation"`
	First         []Region `json:"first"`
}

// Region has a character in Map for each equal part: '.' is free, '#' full, and '1' to '9' tenths.
type Region struct {
	Size int64  `json:"size"`
	Used int64  `json:"used"`
	Map  string `json:"map"`
}

// File is a regular file.
type File struct {
	Path     string `json:"path"`
	Size     int64  `json:"size"`
	Backend  string `json:"backend,omitempty"`
	Location string `json:"location"` // as the attribute has it, or "lost", or "busy" during a move
	Parked   int64  `json:"parked,omitempty"`
	Error    string `json:"error,omitempty"`
}

// Attachment says who holds a file. It has no Path if the file has no name that the caller could list.
type Attachment struct {
	Path    string `json:"path,omitempty"`
	Inode   uint64 `json:"inode"`
	Size    int64  `json:"size"`
	Mode    Mode   `json:"mode"`
	PID     int32  `json:"pid"` // that attached it, in the daemon's namespace
	UID     uint32 `json:"uid"`
	Command string `json:"command,omitempty"`
}

// AskStatus asks the daemon at a socket. A brief status leaves out all that takes a look at each file.
func AskStatus(ctx context.Context, socket string, brief bool) (status Status, err error) {
	call := Call{Request: Request{Op: OpStatus, Brief: brief}, Socket: socket}
	err = call.Do(ctx, func(reply *Reply) error {
		var document Document
		err := reply.Decode(&document)
		var text []byte
		for err == nil && len(text) < document.Length {
			var piece []byte
			piece, _, err = reply.receive()
			text = append(text, piece...)
		}
		if err != nil {
			return err
		}
		return json.Unmarshal(text, &status)
	})
	return status, err
}
