package control

import (
	"crypto/rand"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/content"
	"gpufs/internal/fdpass"
	"gpufs/internal/protocol"
	"gpufs/internal/refusal"
	"gpufs/internal/volume"
)

func (e *exchange) attach() error {
	if err := e.claimPipe(e.peer.UID); err != nil {
		return err
	}
	ours, theirs, err := os.Pipe()
	if err != nil {
		e.returnPipe(e.peer.UID)
		return refusal.New(unix.ENFILE, "the daemon cannot open a pipe: %w", err)
	}
	defer theirs.Close()
	a := &attachment{deed: deed{token: rand.Text(), mode: e.Mode, uid: e.peer.UID, pid: e.peer.PID}, pipe: ours}
	if a.file, err = e.pin(); err != nil {
		e.dropPipe(a.deed, ours)
		return err
	}
	a.inode = a.file.Inode
	e.watch(a)
	if err = e.Keeper.Keep(a.key(), ours); err == nil {
		err = e.describe(a, 0, theirs)
	}
	if err != nil {
		e.release(a)
	}
	return err
}

func (e *exchange) pin() (*volume.Attachment, error) {
	if e.Align != nil && *e.Align < 0 {
		return nil, invalid("align is an offset in the file, so it cannot be %d", *e.Align)
	}
	switch e.Mode {
	case protocol.Read, protocol.Write:
		return e.Volume.Attach(e.grants[0], content.Terms{Writes: e.Mode == protocol.Write, Exports: true, Align: e.Align})
	case protocol.Private:
		return e.Volume.AttachCopy(e.grants[0], e.Align)
	}
	return nil, invalid("the mode is read, write or private, not %q", e.Mode)
}

// describe replies with the file as it is now, less the chunks that the client has mapped.
func (e *exchange) describe(a *attachment, mapped int, pipe ...*os.File) error {
	return a.use(func(file *volume.Attachment) error {
		view, err := file.View(true)
		if err != nil {
			return err
		}
		if mapped < 0 || mapped > len(view.Chunks) {
			return invalid("the file has %d chunks, so %d cannot be mapped", len(view.Chunks), mapped)
		}
		ledger, fresh := e.Volume.Store.Ledger(), view.Chunks[mapped:]
		err = e.reply(protocol.Mapping{
			Token: a.token, Device: ledger.Device().Info().UUID, Size: view.Size, Skew: view.Skew, Chunks: len(fresh),
			Reserve: ledger.Limits().Size + device.Granularity, // a skew may take one chunk more
		}, pipe...)
		if err != nil {
			return err
		}
		return e.sendChunks(fresh)
	})
}

func (e *exchange) sendChunks(chunks []content.Export) error {
	for some := range slices.Chunk(chunks, fdpass.MaxFiles) {
		var batch protocol.Batch
		var files []*os.File
		for _, chunk := range some {
			batch.Sizes, files = append(batch.Sizes, chunk.Size), append(files, chunk.File)
		}
		if err := e.send(batch, files...); err != nil {
			return err
		}
	}
	return nil
}

func (e *exchange) refresh() error { return e.describe(e.find(e.Token), e.Mapped) }

func (e *exchange) sync() error { return e.done(e.find(e.Token).use((*volume.Attachment).Sync)) }

func (e *exchange) detach() error {
	if a := e.find(e.Token); a != nil {
		e.release(a)
	}
	return e.done(nil)
}
