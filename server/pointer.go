package server

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/content"
	"gpufs/internal/tree"
	"gpufs/internal/volume"
)

// Pointer is a file's own memory, for this process's kernels to read and write. Until Release it does
// not move: shrinking, converting or parking the file gets EBUSY, and removing it frees nothing.
type Pointer struct {
	Ptr  device.Ptr
	Size int64

	mu   sync.Mutex
	file *volume.Attachment // nil once released
}

// Pointer wakes a file of either backend, and returns its memory with all earlier writes in it.
// A relative path starts at the mount's root.
func (s *Server) Pointer(path string) (*Pointer, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(s.dir, path)
	}
	pointer, err := s.pointer(path)
	if err != nil {
		return nil, fmt.Errorf("no pointer to %q: %w", path, err)
	}
	return pointer, nil
}

func (s *Server) pointer(path string) (*Pointer, error) {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return nil, err
	}
	if stat.Dev != s.dev() {
		return nil, errors.New("it is not on this mount")
	}
	// This process has all of the mount's memory anyway.
	grant := volume.Grant{Inode: tree.ID(stat.Ino), UID: uint32(os.Getuid()), Read: true, Write: true}
	file, err := s.volume.Attach(grant, content.Terms{Writes: true})
	if err != nil {
		return nil, err
	}
	view, err := file.View(false)
	if err != nil {
		file.Detach()
		return nil, err
	}
	return &Pointer{Ptr: view.At, Size: view.Size, file: file}, nil
}

// Sync shows finished writes to those who have the file open. Wait for the kernels first.
func (p *Pointer) Sync() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.file == nil {
		return os.ErrClosed
	}
	return p.file.Sync()
}

// Release syncs and lets go. Wait for the kernels first. Releasing again does nothing.
func (p *Pointer) Release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.file != nil {
		p.file.Detach()
		p.file = nil
	}
}
