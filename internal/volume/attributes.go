package volume

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/content"
	"gpufs/internal/hint"
	"gpufs/internal/refusal"
	"gpufs/internal/suballoc"
	"gpufs/internal/tree"
)

// These are stored in the tree, and all but the last are inherited.
const (
	backendName = hint.Prefix + "backend"
	adviseName  = hint.Prefix + "advise"
	shareName   = hint.Prefix + "share"
	matrixName  = hint.Prefix + "matrix"
)

// attribute says what each call does on a file and on a directory. What is nil cannot be done.
type attribute struct {
	file, dir access
	unset     func(request) error
}

type access struct {
	get func(request) (string, error)
	set func(request, string) error
}

func (a attribute) on(node *tree.Inode) access {
	if node.IsDir() {
		return a.dir
	}
	if node.IsRegular() {
		return a.file
	}
	return access{}
}

var attributes = map[string]attribute{
	backendName: {
		file:  access{request.fileBackend, request.convert},
		dir:   access{request.dirBackend, request.setDirBackend},
		unset: request.unsetBackend,
	},
	adviseName: {
		file:  access{request.fileAdvice, request.adviseFile},
		dir:   access{request.dirAdvice, request.adviseDir},
		unset: request.unsetAdvice,
	},
	shareName: {
		file:  access{request.share, request.setShare},
		dir:   access{request.share, request.setShare},
		unset: func(r request) error { return r.setShare(shareWriters) },
	},
	matrixName: {
		file:  access{request.matrix, request.setMatrix},
		unset: func(r request) error { return r.store(matrixName, "") },
	},
	hint.Prefix + "prefetch": {file: access{set: request.prefetchFile}, dir: access{set: request.prefetchDir}},
	hint.Prefix + "discard":  {file: access{set: request.discard}},
	hint.Prefix + "pitch":    {file: access{get: request.pitch}},
	hint.Prefix + "address":  {file: access{get: request.address}},
	hint.Prefix + "chunks":   {file: access{get: request.chunks}},
	hint.Prefix + "location": {file: access{get: request.fileLocation}, dir: access{get: request.dirLocation}},
	hint.Prefix + "error":    {file: access{get: request.failure}, dir: access{get: request.failure}},
	hint.SocketName:          {file: access{get: request.socketPath}, dir: access{get: request.socketPath}},
	hint.PIDName:             {dir: access{get: func(request) (string, error) { return strconv.Itoa(os.Getpid()), nil }}},
}

// request is one call on one of gpufs's attributes. The kernel runs one set on an inode at a time.
type request struct {
	*Volume
	node   *tree.Inode
	file   *content.File // nil for a directory
	caller Caller
}

func (v *Volume) request(node *tree.Inode, caller Caller) request {
	return request{v, node, v.Store.File(uint64(node.ID)), caller}
}

func invalid(err error) error { return refusal.New(unix.EINVAL, "%w", err) }

// store removes the attribute if the value is empty.
func (r request) store(name, value string) error {
	record := tree.SetXattr{Inode: r.node.ID, Name: name, Time: tree.Now()}
	if value != "" {
		record.Value = &value
	}
	_, err := r.Tree.Apply(record)
	return err
}

func (r request) socketPath() (string, error) { return r.socket, nil }

func (r request) failure() (string, error) {
	if r.file != nil {
		if info, _ := r.file.Info(); info.Lost != nil {
			return info.Lost.Error(), nil
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failures[r.node.ID], nil
}

func (r request) address() (string, error) {
	address, err := r.file.Address()
	return fmt.Sprintf("%#x", uint64(address)), err
}

func (r request) chunks() (string, error) {
	info, err := r.file.Info()
	return strings.Trim(fmt.Sprint(info.Chunks), "[]"), err
}

func (r request) discard(text string) error {
	span, err := hint.ParseDiscard(text)
	if err != nil {
		return invalid(err)
	}
	return r.Overwrite(r.node.ID, r.caller.UID, func() error { return r.file.Discard(span) })
}

// pitchOf starts each row as well aligned as the file itself.
func pitchOf(rowBytes int64) int64 { return device.RoundUp(rowBytes, suballoc.Alignment) }

func (r request) setMatrix(text string) error {
	rows, rowBytes, err := hint.ParseMatrix(text)
	if err != nil {
		return invalid(err)
	}
	old, _ := r.node.Xattr(matrixName)
	if err := r.store(matrixName, fmt.Sprintf("%dx%d", rows, rowBytes)); err != nil {
		return err
	}
	err = r.Overwrite(r.node.ID, r.caller.UID, func() error { return r.file.Truncate(rows * pitchOf(rowBytes)) })
	if err != nil {
		_ = r.store(matrixName, old) // it fitted before
	}
	return err
}

// shape holds only while the file has the size that the matrix gave it.
func (r request) shape() (text string, pitch int64, err error) {
	text, _ = r.node.Xattr(matrixName)
	rows, rowBytes, err := hint.ParseMatrix(text)
	if err != nil || rows*pitchOf(rowBytes) != r.node.Size {
		return "", 0, tree.ErrNoXattr
	}
	return text, pitchOf(rowBytes), nil
}

func (r request) matrix() (string, error) {
	text, _, err := r.shape()
	return text, err
}

func (r request) pitch() (string, error) {
	_, pitch, err := r.shape()
	return strconv.FormatInt(pitch, 10), err
}
