package control

import (
	"io"

	"gpufs/internal/bytesize"
	"gpufs/internal/protocol"
)

func (e *exchange) importPart() error {
	if err := e.checkPart(); err != nil {
		return err
	}
	return e.done(e.Volume.Import(e.grants[0], e.outside, e.Offset, e.End))
}

func (e *exchange) exportPart() error {
	if err := e.checkPart(); err != nil {
		return err
	}
	// The daemon's writes would count against its own quota, and might keep set-id bits.
	if !trusted(e.peer.UID) {
		return unsuitable("the daemon writes outside files only for the mount's owner")
	}
	var target io.WriterAt = e.outside
	if e.outside.wantsWindow() {
		if window, err := e.outside.mapWindow(e.Offset, e.End); err == nil {
			defer window.unmap()
			target = window
		}
	}
	return e.done(e.Volume.Export(e.grants[0], target, e.Offset, e.End))
}

// checkPart bounds the time for which the file stays locked.
func (e *exchange) checkPart() error {
	if e.Offset < 0 || e.End < e.Offset || e.End-e.Offset > protocol.MaxPart {
		return invalid("bytes %d to %d are not a range of at most %s", e.Offset, e.End, bytesize.Format(protocol.MaxPart))
	}
	return nil
}

func (e *exchange) copyFile() error { return e.done(e.Volume.Copy(e.grants[0], e.grants[1])) }
