package supervisor

import (
	"errors"
	"os"
	"strconv"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"gpufs/internal/fdpass"
	"gpufs/internal/journal"
	"gpufs/internal/refusal"
)

const (
	linkFD = 3
	// versionVariable tells a new daemon the version of the state that it is to take over.
	versionVariable = "GPUFS_STATE_VERSION"
)

// Ward is the daemon's side of supervision. If the supervisor dies, the daemon carries on alone.
type Ward struct {
	link      *link
	inherited map[string]*os.File
	started   chan struct{}
	handOvers chan chan<- error
}

func newWard(link *link) *Ward {
	return &Ward{link: link, inherited: map[string]*os.File{}, started: make(chan struct{}), handOvers: make(chan chan<- error)}
}

// Join connects a daemon to the supervisor that started it.
func Join(log logrus.FieldLogger) (*Ward, error) {
	conn, err := fdpass.Adopt(os.NewFile(linkFD, "supervisor"))
	if err != nil {
		return nil, errors.New("only gpufs mount can start the daemon")
	}
	go fdpass.MakeRoom()
	w := newWard(newLink(conn))
	go func() {
		w.link.serve(w.handle)
		log.Warn("the supervisor is gone, so the files will not survive a crash of the daemon")
	}()
	return w, nil
}

func (w *Ward) handle(m message, files []*os.File) func() error {
	switch m.Op {
	case opInherit:
		for i, file := range files {
			_ = w.inherited[m.Keys[i]].Close() // if the key has come before
			w.inherited[m.Keys[i]] = file
		}
	case opStart:
		announce(w.started)
	case opHandOver:
		return func() error {
			result := make(chan error)
			w.handOvers <- result
			return <-result
		}
	default:
		return reject(m, files)
	}
	return nil
}

// CheckState refuses to take over state that this program cannot read.
func (*Ward) CheckState() error {
	if version, err := strconv.Atoi(os.Getenv(versionVariable)); err == nil {
		return journal.CheckVersion(version)
	}
	return nil
}

// Inherit waits until any earlier daemon has gone, and returns what it left.
func (w *Ward) Inherit() (map[string]*os.File, error) {
	if err := w.link.call(message{Op: opHello, Version: journal.Version}); err != nil {
		return nil, err
	}
	select {
	case <-w.started:
		return w.inherited, nil
	case <-w.link.gone:
		return nil, errGone
	}
}

// Keep implements memory.Keeper.
func (w *Ward) Keep(key string, file *os.File) error {
	if err := w.link.call(message{Op: opKeep, Keys: []string{key}}, file); err != nil && !errors.Is(err, errGone) {
		return refusal.New(unix.ENFILE, "the supervisor cannot hold another descriptor: %w", err)
	}
	return nil
}

// Drop implements memory.Keeper.
func (w *Ward) Drop(key string) { w.tell(message{Op: opDrop, Keys: []string{key}}) }

// Notify has the supervisor notify the kernel, and reports whether it did.
func (w *Ward) Notify(notification []byte) bool {
	return w.tell(message{Op: opNotify, Data: notification})
}

// Ready reports that the daemon has taken the mount over.
func (w *Ward) Ready() { w.tell(message{Op: opReady}) }

// Finish reports why the daemon is about to exit: a failure, or with nil the end of the mount.
// It returns whether the supervisor has heard.
func (w *Ward) Finish(err error) bool {
	if err != nil {
		return w.tell(message{Op: opFailed, Text: err.Error()})
	}
	return w.tell(message{Op: opUnmounted})
}

// HandOvers yields requests to make way for another daemon. The daemon sends each the result,
// and after success does nothing more until it is killed.
func (w *Ward) HandOvers() <-chan chan<- error { return w.handOvers }

// Gone is closed once the supervisor has died.
func (w *Ward) Gone() <-chan struct{} { return w.link.gone }

func (w *Ward) tell(m message) (heard bool) { return w.link.call(m) == nil }
