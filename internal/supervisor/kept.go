package supervisor

import (
	"maps"
	"os"
	"slices"
	"sync"

	"gpufs/fs"
	"gpufs/internal/fdpass"
)

// kept is the descriptors that outlive daemons. Of their keys it understands the FUSE connection's alone.
type kept struct {
	mu    sync.Mutex
	files map[string]*os.File
	fuse  *fs.Connection
}

func (k *kept) keep(key string, file *os.File) {
	k.drop(key)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.files[key] = file
	if k.fuse == nil {
		k.fuse = fs.Inherit(map[string]*os.File{key: file})
	}
}

func (k *kept) drop(key string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if file, ok := k.files[key]; ok {
		delete(k.files, key)
		_ = file.Close()
	}
}

// connection is nil until the first daemon has mounted.
func (k *kept) connection() *fs.Connection {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.fuse
}

// bequeath sends everything to a daemon that is the only one alive, and has it start.
func (k *kept) bequeath(heir *child) error {
	k.mu.Lock()
	files := maps.Clone(k.files)
	k.mu.Unlock()
	for keys := range slices.Chunk(slices.Collect(maps.Keys(files)), fdpass.MaxFiles) {
		batch := make([]*os.File, len(keys))
		for i, key := range keys {
			batch[i] = files[key]
		}
		if err := heir.call(message{Op: opInherit, Keys: keys}, batch...); err != nil {
			return err
		}
	}
	return heir.call(message{Op: opStart})
}
