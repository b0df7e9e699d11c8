// Package server wires a mount together. A Go program calls Mount to embed one, and can then reach
// its files by device pointer.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/fs"
	"gpufs/internal/control"
	"gpufs/internal/journal"
	"gpufs/internal/memory"
	"gpufs/internal/metrics"
	"gpufs/internal/mounts"
	"gpufs/internal/rundir"
	"gpufs/internal/tree"
	"gpufs/internal/volume"
)

// Server is one mount.
type Server struct {
	dir        string
	log        logrus.FieldLogger
	keeper     memory.Keeper
	doubt      journal.Doubt
	connection *fs.Connection
	kernel     *fs.Kernel
	volume     *volume.Volume
	edge       *fs.Server
	loop       *fs.Loop
	control    *control.Server
	metrics    *metrics.Server // nil unless asked for
	close      func() error
}

// Mount serves a filesystem from this process until Close. The device stays the caller's to close.
func Mount(dir string, dev device.Device, options Options) (*Server, error) {
	dir, err := mounts.CheckPoint(dir)
	if err != nil {
		return nil, err
	}
	s, err := open(dir, dev, options, nil, nil)
	if err == nil {
		err = s.start()
	}
	if err == nil {
		err = s.refusePolling()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// open mounts, or takes over the mount among the kept descriptors. A supervised daemon has a ward.
// Even after an error there is a server, which holds whatever was set up.
func open(dir string, dev device.Device, options Options, ward Ward, kept map[string]*os.File) (*Server, error) {
	s := &Server{dir: dir, log: cmp.Or[logrus.FieldLogger](options.Log, logrus.StandardLogger()), keeper: memory.NoKeeper{}}
	s.close = sync.OnceValue(s.shutDown)
	if ward != nil {
		s.keeper = ward
	}
	backend, err := volume.ParseBackend(cmp.Or(options.Backend, "vmm"))
	if err != nil {
		return s, err
	}
	limits, err := options.limits(dev.Info())
	if err != nil {
		return s, err
	}
	if options.MetricsAddr != "" {
		if s.metrics, err = metrics.Listen(options.MetricsAddr, s.keeper, kept); err != nil {
			return s, fmt.Errorf("--metrics-addr %q: %w; give a free HOST:PORT", options.MetricsAddr, err)
		}
	}
	names, err := s.openTree(options, ward != nil, kept)
	if err != nil {
		return s, err
	}
	if err := s.connect(options, ward, kept, names); err != nil {
		return s, err
	}

	ledger := memory.New(dev, limits, s.keeper, s.log)
	s.volume, err = volume.Open(volume.Config{
		Tree: names, Ledger: ledger, Estate: ledger.Inherit(kept), Kernel: s.kernel,
		Backend: backend, Spill: options.Spill, Socket: s.socket(), Log: s.log,
	})
	if err != nil {
		return s, err
	}
	// A later daemon must serve the files even if the reserve can no longer be had.
	if err := ledger.FillReserve(); err != nil && kept[s.connection.Key()] == nil {
		return s, fmt.Errorf("cannot claim --reserve %v: %w", options.Reserve, err)
	}
	s.control, err = control.Open(control.Config{
		Volume: s.volume, Keeper: s.keeper, Socket: s.socket(), AllowOther: options.AllowOther,
		Dev: s.dev(), SupervisorPID: func() int { return supervisorOf(ward) },
	}, kept)
	if err != nil {
		return s, err
	}
	s.edge = fs.NewServer(s.kernel, s.volume)
	return s, nil
}

// start serves for the first time. Until then, calls wait.
func (s *Server) start() error {
	if err := s.serve(); err != nil {
		return err
	}
	if s.metrics != nil {
		s.metrics.Serve(metrics.Mount{Volume: s.volume, Attachments: s.control.Attachments})
	}
	go s.clearDoubt()
	return nil
}

// openTree replays the records that an earlier daemon left, or makes a root.
func (s *Server) openTree(options Options, journaled bool, kept map[string]*os.File) (*tree.Tree, error) {
	names := tree.New(options.maxFiles())
	resumed, doubt, err := journal.Resume(names, s.keeper, kept)
	if err == nil && resumed == nil {
		root, now := *cmp.Or(options.Root, new(DefaultRoot())), tree.Now()
		_, err = names.Apply(tree.Restore{Inode: tree.Inode{Attr: tree.Attr{
			ID: tree.Root, Mode: unix.S_IFDIR | root.Mode&0o7777, UID: root.UID, GID: root.GID, Atime: now, Mtime: now, Ctime: now,
		}}})
		if err == nil && journaled {
			_, err = journal.Start(names, s.keeper)
		}
	}
	if err == nil {
		_, err = names.Apply(tree.Begin{Generation: names.Generation() + 1})
	}
	s.doubt = doubt
	return names, err
}

func (s *Server) connect(options Options, ward Ward, kept map[string]*os.File, names *tree.Tree) (err error) {
	if s.connection = fs.Inherit(kept); s.connection == nil {
		if s.connection, err = fs.Mount(s.dir, options.AllowOther); err != nil {
			return err
		}
		if err := s.keeper.Keep(s.connection.Key(), s.connection.File); err != nil {
			return err
		}
	}
	s.kernel, err = s.connection.Open(fs.Succession{Inherited: names.LastID(), Notify: func(message []byte) {
		if ward == nil || !ward.Notify(message) {
			s.connection.Notify(message)
		}
	}})
	return err
}

func (s *Server) dev() uint64 {
	return unix.Mkdev(uint32(s.connection.Major), uint32(s.connection.Minor))
}

func (s *Server) socket() string {
	return rundir.Control(os.Getuid(), s.connection.Major, s.connection.Minor)
}

// serve opens the edges. The control socket's requests may wait for FUSE's, so it opens last.
func (s *Server) serve() (err error) {
	if s.loop, err = s.edge.Serve(); err != nil {
		return err
	}
	return s.control.Serve()
}

// How long a pause waits for the control socket's requests, one of which may be stuck on a client's disk.
const (
	handOverPatience = 30 * time.Second
	exitPatience     = 2 * time.Second
)

// pause undoes serve, once every request in progress is answered. If it fails, FUSE is still served.
func (s *Server) pause(patience time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if s.control != nil {
		if err := s.control.Pause(ctx); err != nil {
			return err
		}
	}
	if s.loop != nil {
		s.loop.Stop()
		s.loop = nil
	}
	return nil
}

// clearDoubt tells the kernel of changes that the last daemon made but died before acknowledging.
func (s *Server) clearDoubt() {
	for _, name := range s.doubt.Names {
		s.kernel.DropName(name.Parent, name.Name)
		s.kernel.DropAttributes(name.Parent)
	}
	for _, id := range s.doubt.Inodes {
		s.kernel.DropAttributes(id)
	}
}

// Dir is the mount point's real path.
func (s *Server) Dir() string { return s.dir }

// Close unmounts, even while files are open, and frees all memory. Every Pointer must have been released.
func (s *Server) Close() error { return s.close() }

func (s *Server) shutDown() error {
	err := s.disconnect()
	if s.metrics != nil {
		err = errors.Join(err, s.metrics.Close())
	}
	if s.volume != nil && s.loop == nil { // or else a stuck request still uses the memory
		err = errors.Join(err, s.volume.Store.Close())
	}
	return err
}

func (s *Server) disconnect() (err error) {
	if s.connection == nil {
		return nil
	}
	err = s.connection.Detach(s.dir)
	stuck := s.pause(exitPatience)
	if s.control != nil {
		err = errors.Join(err, s.control.Close())
	}
	if stuck != nil {
		return errors.Join(err, stuck)
	}
	if s.kernel != nil {
		err = errors.Join(err, s.kernel.Close())
	}
	return errors.Join(err, s.connection.File.Close())
}
