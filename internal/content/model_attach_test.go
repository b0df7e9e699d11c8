package content_test

import (
	"bytes"
	"slices"

	"github.com/stretchr/testify/require"

	"gpufs/device"
	"gpufs/internal/content"
	"gpufs/internal/hint"
	"gpufs/internal/layout"
	"gpufs/internal/suballoc"
	"gpufs/internal/volume"
)

// pin is an attachment, and where its file was first seen.
type pin struct {
	*volume.Attachment
	at device.Ptr
}

func (m *model) attach(writes bool, align *int64) error {
	attachment, err := m.Attach(m.grant(), content.Terms{Writes: writes, Exports: m.kind == layout.VMM, Align: align})
	if err != nil {
		return err
	}
	m.pins = append(m.pins, &pin{Attachment: attachment})
	if len(m.pins) == 1 && m.kind == layout.VMM {
		m.requireAligned(m.file().Layout().Address(), align)
	}
	return nil
}

func (m *model) requireAligned(at device.Ptr, align *int64) {
	if align != nil && m.size() > 0 {
		require.Zero(m.t, at.Add(*align)%suballoc.Alignment)
	}
}

func (m *model) detach(i int) {
	m.pins[i].Detach()
	m.pins = slices.Delete(m.pins, i, i+1)
}

func (m *model) detachAll() {
	for len(m.pins) > 0 {
		m.detach(0)
	}
}

// reattach plays the clients that outlive a daemon. A um file has none.
func (m *model) reattach() {
	if m.kind == layout.UM {
		m.pins = nil
	}
	for i, old := range m.pins {
		attachment, err := m.Reattach(m.id, old.Writes)
		require.NoError(m.t, err)
		m.pins[i] = &pin{Attachment: attachment}
	}
}

// checkPin looks at the file as a client does, and returns how far its memory reaches.
func (m *model) checkPin(p *pin) (capacity int64, err error) {
	view, err := p.View(true)
	if err != nil {
		return 0, err
	}
	if p.at == 0 {
		p.at = view.At
	}
	require.Equal(m.t, p.at, view.At, "an attached pointer moved")
	require.Equal(m.t, m.size(), view.Size)
	capacity = view.Size
	if m.kind == layout.VMM {
		capacity = -view.Skew
		for _, chunk := range view.Chunks {
			capacity += chunk.Size
		}
	}
	got, err := m.peek(view.At.Add(-view.Skew), view.Skew+capacity)
	if err != nil {
		return 0, err
	}
	head, tail := got[:view.Skew], got[view.Skew+view.Size:]
	sameBytes(m.t, m.want, got[view.Skew:][:view.Size], 0)
	sameBytes(m.t, make([]byte, len(head)), head, -view.Skew)
	sameBytes(m.t, make([]byte, len(tail)), tail, view.Size)
	return capacity, nil
}

// checkPrivateCopy attaches a copy, and overwrites it.
func (m *model) checkPrivateCopy(align *int64) error {
	attachment, err := m.AttachCopy(m.grant(), align)
	if err != nil {
		return err
	}
	defer attachment.Detach()
	duplicate, p := &model{world: m.world, id: attachment.Inode, want: bytes.Clone(m.want)}, &pin{Attachment: attachment}
	if _, err := duplicate.checkPin(p); err != nil {
		return err
	}
	m.requireAligned(p.at, align)
	return duplicate.writeThrough(p, hint.Range{End: min(m.size(), kib)})
}

// writeThrough writes as a client's kernel does. Past the end of the file, that is lost.
func (m *model) writeThrough(p *pin, r hint.Range) error {
	data := payload(r.End - r.Offset)
	err := m.Store.Compute(nil, false, func(w content.Workspace, _ []content.Range) error {
		return w.Stream.Upload(p.at.Add(r.Offset), w.Bytes[:copy(w.Bytes, data)])
	})
	return ifDone(err, func() { copy(m.part(r), data) })
}

// peek copies device memory, behind the back of any file.
func (w *world) peek(at device.Ptr, size int64) ([]byte, error) {
	got := make([]byte, size)
	return got, w.Store.Compute(nil, false, func(w content.Workspace, _ []content.Range) error {
		for part := range slices.Chunk(got, len(w.Bytes)) {
			if err := w.Stream.Download(w.Bytes[:len(part)], at); err != nil {
				return err
			}
			if err := w.Stream.Sync(); err != nil {
				return err
			}
			at = at.Add(int64(copy(part, w.Bytes)))
		}
		return nil
	})
}
