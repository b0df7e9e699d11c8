package control

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"gpufs/internal/protocol"
	"gpufs/internal/refusal"
	"gpufs/internal/tree"
	"gpufs/internal/volume"
)

// deed is all that the next daemon must know of an attachment. It is written in the pipe's key.
type deed struct {
	token    string
	inode    tree.ID
	mode     protocol.Mode
	uid, pid uint32
}

// deedFormat is part of the saved format.
const deedFormat = "attachment %s %d %s %d %d"

func (d deed) key() string { return fmt.Sprintf(deedFormat, d.token, d.inode, d.mode, d.uid, d.pid) }

func parseDeed(key string) (d deed, ok bool) {
	_, err := fmt.Sscanf(key, deedFormat, &d.token, &d.inode, &d.mode, &d.uid, &d.pid)
	return d, err == nil
}

// attachment lasts until the client detaches, or its end of the pipe is closed.
type attachment struct {
	deed
	pipe *os.File

	mu   sync.Mutex         // held while the file's chunks are in use, which detaching may close
	file *volume.Attachment // nil once detached
}

// userShare of the daemon's descriptors is the most that one user's attachments take.
const userShare = 4

// claimPipe counts an attachment that is about to be made.
func (s *Server) claimPipe(uid uint32) error {
	ledger := s.Volume.Store.Ledger()
	s.mu.Lock()
	defer s.mu.Unlock()
	if limit := ledger.Limits().Descriptors / userShare; s.attachedBy[uid] >= limit {
		return refusal.New(unix.EMFILE, "one user may have %d attachments; close some, or mount with a higher ulimit -n", limit)
	}
	if err := ledger.ClaimDescriptors(1); err != nil {
		return err
	}
	s.attachedBy[uid]++
	return nil
}

func (s *Server) returnPipe(uid uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.Volume.Store.Ledger().ClaimDescriptors(-1) // giving back cannot fail
	if s.attachedBy[uid]--; s.attachedBy[uid] == 0 {
		delete(s.attachedBy, uid)
	}
}

func (s *Server) restoreAttachments(kept map[string]*os.File) error {
	for key, pipe := range kept {
		deed, ok := parseDeed(key)
		if !ok {
			continue
		}
		if err := s.claimPipe(deed.uid); err != nil {
			return err
		}
		file, err := s.Volume.Reattach(deed.inode, deed.mode != protocol.Read)
		if err != nil { // the last daemon died while detaching it
			s.dropPipe(deed, pipe)
			continue
		}
		s.watch(&attachment{deed: deed, pipe: pipe, file: file})
	}
	return nil
}

// watch registers an attachment, and ends it when its client does.
func (s *Server) watch(a *attachment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.attachments[a.token] = a
	go func() {
		_, _ = a.pipe.Read(make([]byte, 1)) // a client that writes is detached too
		if s.gate.Acquire(s.lifetime, 1) == nil {
			defer s.gate.Release(1)
			s.release(a)
		}
	}()
}

// release returns once the attachment has ended, whoever ends it.
func (s *Server) release(a *attachment) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.file == nil {
		return
	}
	a.file.Detach()
	a.file = nil
	s.dropPipe(a.deed, a.pipe)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.attachments, a.token)
}

func (s *Server) dropPipe(d deed, pipe *os.File) {
	s.Keeper.Drop(d.key())
	_ = pipe.Close()
	s.returnPipe(d.uid)
}

func (s *Server) find(token string) *attachment {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.attachments[token]
}

func (s *Server) attached() []*attachment {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.attachments))
}

var errNoAttachment = refusal.New(unix.EBADF, "there is no such attachment; it may have been closed")

// use keeps the attachment, which may be nil, from ending during some work.
func (a *attachment) use(work func(*volume.Attachment) error) error {
	if a == nil {
		return errNoAttachment
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.file == nil {
		return errNoAttachment
	}
	return work(a.file)
}

// abandoned reports whether the client has let go, though the attachment may be yet to end.
func (a *attachment) abandoned() bool {
	poll := []unix.PollFd{{}}
	raw, err := a.pipe.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			poll[0].Fd = int32(fd)
			_, _ = unix.Poll(poll, 0) // after a failure it counts as held
		})
	}
	return err != nil || poll[0].Revents&unix.POLLHUP != 0
}
