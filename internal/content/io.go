package content

import (
	"gpufs/device"
	"gpufs/internal/memory"
	"gpufs/internal/staging"
)

// MaxRead is the most that one Read may ask for.
const MaxRead = staging.BufferSize

// Read calls deliver once, unless it fails. The bytes are valid only during that call, and are fewer
// than asked for only at the end of the file.
func (f *File) Read(offset int64, size int, deliver func([]byte)) error {
	if err := f.lease(0); err != nil {
		return err
	}
	defer f.release(0)
	end := offset + min(int64(size), f.layout.Size-offset)
	if offset >= end {
		deliver(nil)
		return nil
	}
	f.store.BytesRead.Add(end - offset)
	if f.address != 0 {
		limit := f.layout.Size
		if f.writers > 0 { // the GPU may change any byte at any time, so none is fetched early
			limit = end
		}
		return f.queue.Read(f.store.pool, f.address.Add(offset), int(end-offset), f.address.Add(limit), deliver)
	}

	var gathered []byte
	gather := func(bytes []byte) { gathered = append(gathered, bytes...) }
	for span := range f.layout.Spans(offset, end) {
		switch {
		case span.Host != nil && span.Size == end-offset:
			gathered = span.Bytes()
		case span.Host != nil:
			gather(span.Bytes())
		default:
			if err := f.queue.Read(f.store.pool, span.Device, int(span.Size), span.Device.Add(span.Size), gather); err != nil {
				return err
			}
		}
	}
	deliver(gathered)
	return nil
}

// Write calls accepted as soon as the write is certain, so that the caller can go on while the data is
// copied. Later reads see it. If it never reaches the device, everything later on the file fails.
// accepted runs under the lease and, unless the file was empty, may still change the data.
func (f *File) Write(offset int64, data []byte, accepted func()) error {
	if err := f.lease(write); err != nil {
		return err
	}
	defer f.release(write)
	end := offset + int64(len(data))
	if len(f.layout.Extents) == 0 && offset == 0 && end <= memory.MaxBlock {
		return f.writeFirst(data, accepted)
	}
	f.unsynced.Store(true)
	if err := f.grow(max(f.layout.Size, end), f.layout.Promised); err != nil {
		return err
	}
	if !f.mapped {
		if err := f.remap(); err != nil {
			return err
		}
	}
	f.store.BytesWritten.Add(int64(len(data)))
	accepted()

	if f.address != 0 {
		f.queue.Write(f.store.pool, f.address.Add(offset), data)
		return nil
	}
	for span := range f.layout.Spans(offset, end) {
		if part := data[span.Offset-offset:][:span.Size]; span.Host != nil {
			copy(span.Bytes(), part)
		} else {
			f.queue.Write(f.store.pool, span.Device, part)
		}
	}
	return nil
}

// writeFirst fills new memory with the data instead of zeros, so a small file costs one wait, not two.
func (f *File) writeFirst(data []byte, accepted func()) error {
	size := int64(len(data))
	f.growing.Store(f.opens.Load() > 0)
	err := f.relayout(edit{modified: true, head: data}, f.resized(size, 0, f.want(size)))
	if err == nil {
		f.store.BytesWritten.Add(size)
		accepted()
	}
	return err
}

// Workspace is what a kernel needs besides its files.
type Workspace struct {
	*staging.Buffer
	Scratch device.Ptr // at least a MiB of dirty device memory
}

// Compute lends files to work on the GPU, and waits for that. Only the first is written, if any is.
func (s *Store) Compute(files []*File, writes bool, work func(Workspace, []Range) error) error {
	first := onDevice
	if writes {
		first |= write
	}
	return leaseAll(files, first, onDevice, func() error {
		if writes {
			if err := files[0].record(files[0].layout, State{Modified: true}); err != nil {
				return err
			}
		}
		ranges := make([]Range, len(files))
		for i, f := range files {
			ranges[i] = Range{f.address, f.layout.Size}
		}
		s.scratch.Lock()
		defer s.scratch.Unlock()
		return s.pool.Do(func(buffer *staging.Buffer) error {
			return work(Workspace{buffer, s.canary.at.Add(canarySize)}, ranges)
		})
	})
}
