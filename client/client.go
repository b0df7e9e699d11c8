// Package client maps the files of a gpufs mount as device memory, without a copy.
//
//	buffer, err := client.Attach("/mnt/gpu/weights", client.Read)
//	if err != nil {
//		return err
//	}
//	defer buffer.Close()
//	launch(buffer.Ptr(), buffer.Size())
//
// Pointers belong to the GPU's primary context, which the CUDA runtime uses too.
package client

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/device/host"
	"gpufs/internal/protocol"
)

// Mode is how a file is attached.
type Mode = protocol.Mode

// The modes.
const (
	// Read maps the file's own memory, read-only.
	Read = protocol.Read
	// Write maps the file's own memory.
	Write = protocol.Write
	// Private maps a writable copy, which is made on the device and freed by Close.
	Private = protocol.Private
)

// Buffer is an attached file. It is safe for concurrent use, and survives restarts of the daemon.
// Errors from the daemon match their errno in errors.Is.
type Buffer struct {
	socket, token string
	skew          int64

	mu   sync.Mutex
	pipe *os.File // closing it detaches; nil after Close
	size int64
	mapping
}

// open keeps buffers from the garbage collector, which would close a pipe while its pointer is in use.
var open sync.Map

// Attach maps a file. Its pointer never moves, and the file cannot shrink or move until Close.
func Attach(path string, mode Mode) (*Buffer, error) {
	return attach(path, protocol.Request{Mode: mode})
}

// AttachAligned also asks that an offset in the file fall on a 256-byte boundary. The daemon moves the
// data for that only if nobody has the file attached.
func AttachAligned(path string, mode Mode, offset int64) (*Buffer, error) {
	return attach(path, protocol.Request{Mode: mode, Align: &offset})
}

func attach(path string, request protocol.Request) (*Buffer, error) {
	request.Op = protocol.OpAttach
	var granted grant
	ask := func(write bool) error {
		call := protocol.Call{Request: request, Claims: []protocol.Claim{{Path: path, Write: write}}}
		return call.Do(context.Background(), granted.read)
	}
	err := ask(request.Mode == Write)
	_, refused := errors.AsType[*protocol.Failure](err)
	// Write permission is one of the ways to share a file's memory.
	if refused && request.Mode == Read && errors.Is(err, os.ErrPermission) {
		if again := ask(true); !errors.Is(again, os.ErrPermission) && !errors.Is(again, unix.EROFS) {
			err = again
		}
	}
	if err != nil && refused {
		return nil, fmt.Errorf("cannot attach %q: %w", path, err)
	} else if err != nil {
		return nil, err
	}
	defer granted.closeChunks()

	b := &Buffer{socket: granted.socket, token: granted.Token, skew: granted.Skew, pipe: granted.pipe, size: granted.Size}
	open.Store(b, nil)
	if err = b.reserve(granted, request.Mode); err == nil {
		err = b.extend(granted.chunks)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot map %q: %w", path, err), b.Close())
	}
	return b, nil
}

// Device is the device that the pointer belongs to. It stays open for the life of the process.
func (b *Buffer) Device() device.Device { return b.dev }

// Ptr is the address of the file's first byte.
func (b *Buffer) Ptr() device.Ptr { return b.base.Add(b.skew) }

// Size is the file's size at Attach or the last Refresh.
func (b *Buffer) Size() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.size
}

// Bytes is the memory itself on the host device, valid until Close. On a GPU it is nil.
func (b *Buffer) Bytes() []byte {
	if b.dev.Info().UUID != device.HostUUID {
		return nil
	}
	return host.Bytes(b.Ptr(), b.Size())
}

// Refresh follows the file's growth, at the same pointer.
func (b *Buffer) Refresh() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	var granted grant
	if err := b.call(protocol.Request{Op: protocol.OpRefresh, Mapped: b.chunks}, granted.read); err != nil {
		return err
	}
	defer granted.closeChunks()
	err := b.extend(granted.chunks)
	if err == nil {
		b.size = granted.Size
	}
	return err
}

// Sync shows finished writes to those who have the file open. Wait for the GPU's work first.
func (b *Buffer) Sync() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.call(protocol.Request{Op: protocol.OpSync}, nil)
}

// Close unmaps, syncs and detaches. Wait for the GPU's work first. Closing again does nothing.
func (b *Buffer) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pipe == nil {
		return nil
	}
	errUnmap := b.unmap()
	err := b.call(protocol.Request{Op: protocol.OpDetach}, nil)
	if errors.Is(err, protocol.ErrUnreachable) { // the mount has ended
		err = nil
	}
	err = errors.Join(errUnmap, err, b.pipe.Close())
	b.pipe, b.size = nil, 0
	open.Delete(b)
	return err
}

func (b *Buffer) call(request protocol.Request, read func(*protocol.Reply) error) error {
	if b.pipe == nil {
		return os.ErrClosed
	}
	request.Token = b.token
	return protocol.Call{Request: request, Socket: b.socket}.Do(context.Background(), read)
}
