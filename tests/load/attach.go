package load

import (
	"errors"

	"gpufs/client"
	"gpufs/device"
)

// attached uses a file through a pointer. A um file can only be copied.
func (w *worker) attached(name string, f *file, mode client.Mode, align int, use func(*client.Buffer) error) error {
	if f.managed {
		mode = client.Private
	}
	buffer, err := client.AttachAligned(w.path(name), mode, int64(align))
	if err != nil {
		return err
	}
	return errors.Join(use(buffer), buffer.Close())
}

func (w *worker) attachAligned(name string, f *file) error {
	mode := pick(w, []client.Mode{client.Read, client.Private})
	return w.attached(name, f, mode, w.upTo(len(f.data)), func(buffer *client.Buffer) error { return Expect(buffer, f.data) })
}

func (w *worker) writeAttached(name string, f *file) error {
	offset, data := w.patch(len(f.data))
	if !f.managed {
		f.write(offset, data)
	}
	return w.attached(name, f, client.Write, 0, func(buffer *client.Buffer) error { return Upload(buffer, offset, data) })
}

func (w *worker) growAttached(name string, f *file) error {
	return w.attached(name, f, client.Read, 0, func(buffer *client.Buffer) error {
		if err := w.append(name, f); err != nil || f.managed {
			return err
		}
		if err := buffer.Refresh(); err != nil {
			return err
		}
		return Expect(buffer, f.data)
	})
}

// Expect fails unless the device holds these bytes at a buffer's pointer.
func Expect(buffer *client.Buffer, want []byte) error {
	got, err := Download(buffer)
	if err != nil {
		return err
	}
	return same(want, got)
}

// Download reads all of a buffer through its pointer.
func Download(buffer *client.Buffer) ([]byte, error) {
	data := make([]byte, buffer.Size())
	return data, device.Transfer(buffer.Device(), len(data), func(stream device.Stream, pinned []byte) error {
		defer copy(data, pinned)
		return errors.Join(stream.Download(pinned, buffer.Ptr()), stream.Sync())
	})
}

// Upload writes through a buffer's pointer, and waits for that.
func Upload(buffer *client.Buffer, offset int, data []byte) error {
	return device.Transfer(buffer.Device(), len(data), func(stream device.Stream, pinned []byte) error {
		copy(pinned, data)
		return errors.Join(stream.Upload(buffer.Ptr().Add(int64(offset)), pinned), stream.Sync())
	})
}
