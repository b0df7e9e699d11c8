package server

import (
	"os"

	"gpufs/device"
	"gpufs/internal/memory"
	"gpufs/internal/rundir"
)

// Ward is a daemon's line to its supervisor.
type Ward interface {
	memory.Keeper
	Inherit() (map[string]*os.File, error)
	Notify(notification []byte) bool
	Ready()
	HandOvers() <-chan chan<- error
	Gone() <-chan struct{}
}

// RunDaemon serves under a supervisor. It returns nil once the mount has ended, as it does when stop
// yields, and otherwise the reason why another daemon must take over. Either way it frees nothing:
// the process must exit.
func RunDaemon(dir string, dev device.Device, options Options, ward Ward, stop <-chan os.Signal) error {
	kept, err := ward.Inherit()
	if err != nil {
		return err
	}
	s, err := open(dir, dev, options, ward, kept)
	if err != nil {
		return err
	}
	s.volume.Reap()
	ward.Ready()
	s.volume.Store.TakeBack() // only now, since a daemon that failed to start would take um files with it
	if err := s.start(); err != nil {
		return err
	}
	orphaned := ward.Gone()
	for {
		select {
		case <-orphaned:
			// gpufs unmount finds the process to stop, and to wait for, by this socket.
			defer rundir.Occupy(rundir.Supervisor(os.Getuid(), s.connection.Major, s.connection.Minor))()
			orphaned = nil
		case <-s.loop.Ended():
			if err := s.loop.Err(); err != nil {
				return err
			}
			return s.disconnect()
		case <-stop:
			if err := s.disconnect(); err != nil {
				s.log.WithError(err).Error("cannot unmount")
			}
			return nil
		case err := <-s.volume.Poisoned():
			_ = s.pause(exitPatience) // so that the requests in progress get their errors
			return err
		case result := <-ward.HandOvers():
			if stuck := s.pause(handOverPatience); stuck != nil {
				result <- stuck
				if err := s.control.Serve(); err != nil {
					return err
				}
				continue
			}
			err := s.volume.Store.HandOver()
			if result <- err; err == nil {
				<-ward.Gone() // the supervisor kills this process, unless it dies first
			}
			if err := s.serve(); err != nil {
				return err
			}
		}
	}
}

// supervisorOf returns the supervisor's process ID, or zero if there is none.
func supervisorOf(ward Ward) int {
	if ward == nil {
		return 0
	}
	select {
	case <-ward.Gone():
		return 0
	default:
		return os.Getppid()
	}
}
