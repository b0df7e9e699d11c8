package control

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"gpufs/internal/fdpass"
	"gpufs/internal/memory"
	"gpufs/internal/protocol"
	"gpufs/internal/tree"
	"gpufs/internal/volume"
)

const (
	mappedRegions = 32
	cellsInMap    = 64
)

func (e *exchange) status() error {
	status, err := e.books()
	if err != nil {
		return err
	}
	status.Attachments = e.holders()
	if !e.Brief {
		if err := e.addFiles(&status); err != nil {
			return err
		}
	}
	text, err := json.Marshal(status)
	if err == nil {
		err = e.reply(protocol.Document{Length: len(text)})
	}
	for piece := range slices.Chunk(text, protocol.MaxMessage) {
		if err == nil && fdpass.Send(e.conn, piece) != nil {
			err = errHungUp
		}
	}
	return err
}

func (s *Server) books() (protocol.Status, error) {
	store := s.Volume.Store
	ledger := store.Ledger()
	dev, limits := ledger.Device().Info(), ledger.Limits()
	usage, err := s.Volume.Usage()
	if err != nil {
		return protocol.Status{}, err
	}
	free, err := ledger.Device().Free(dev.Place)
	files, maxFiles := s.Volume.Tree.Files()
	return protocol.Status{
		PID: os.Getpid(), SupervisorPID: s.SupervisorPID(), Generation: s.Volume.Tree.Generation(),
		Files: files, MaxFiles: maxFiles, Descriptors: usage.Descriptors,
		Device: protocol.Device{Name: dev.Name, UUID: dev.UUID, Total: dev.Total, Used: dev.Total - free, Free: free},
		Memory: protocol.Memory{Limit: limits.Size, InFiles: usage.InFiles, Managed: usage.Managed, Cached: usage.Cached, Free: usage.Free},
		Host: protocol.Host{
			Limit: limits.HostSize, Parked: usage.Parked, Cached: usage.HostCached, Unpinned: usage.Unpinned, Spill: store.Spill,
		},
		DriverSeconds: usage.DriverTime.Seconds(), Waits: store.Waits(), Regions: regionsOf(ledger),
	}, err
}

func regionsOf(ledger *memory.Ledger) protocol.Regions {
	all := protocol.Regions{First: []protocol.Region{}}
	var scattered int64
	for _, region := range ledger.Regions() {
		all.Count++
		all.Size += region.Size
		all.Used += region.Used
		all.LargestFree = max(all.LargestFree, region.LargestFree)
		scattered += region.Size - region.Used - region.LargestFree
		if len(all.First) < mappedRegions {
			all.First = append(all.First, protocol.Region{Size: region.Size, Used: region.Used, Map: draw(ledger.Occupancy(region.ID, cellsInMap))})
		}
	}
	all.Fragmentation = float64(scattered) / float64(max(all.Size-all.Used, 1))
	return all
}

func draw(shares []float64) string {
	cells := make([]byte, len(shares))
	for i, share := range shares {
		switch share {
		case 0:
			cells[i] = '.'
		case 1:
			cells[i] = '#'
		default:
			cells[i] = '0' + byte(min(max(math.Round(10*share), 1), 9))
		}
	}
	return string(cells)
}

// Attachments is how many there are.
func (s *Server) Attachments() int { return len(s.attached()) }

func (s *Server) holders() []protocol.Attachment {
	holders := []protocol.Attachment{}
	commands := map[uint32]string{}
	for _, a := range slices.DeleteFunc(s.attached(), (*attachment).abandoned) {
		if _, known := commands[a.pid]; !known {
			command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", a.pid)) // none, if it left the pipe to a child
			commands[a.pid] = strings.TrimSuffix(string(command), "\n")
		}
		node, _ := s.Volume.Tree.Inode(a.inode) // unless it was freed just now
		holders = append(holders, protocol.Attachment{
			Inode: uint64(a.inode), Size: node.Size, Mode: a.mode, PID: int32(a.pid), UID: a.uid, Command: commands[a.pid],
		})
	}
	slices.SortFunc(holders, func(a, b protocol.Attachment) int {
		return cmp.Or(cmp.Compare(a.PID, b.PID), cmp.Compare(a.Inode, b.Inode))
	})
	return holders
}

func (e *exchange) addFiles(status *protocol.Status) error {
	// One at a time, so that however many ask, they take one core.
	if e.surveying.Acquire(e.serving, 1) != nil {
		return errBusy
	}
	defer e.surveying.Release(1)
	var attached []tree.ID
	for _, holder := range status.Attachments {
		attached = append(attached, tree.ID(holder.Inode))
	}
	survey := e.Volume.Survey(e.peer, attached)
	for i, id := range attached {
		status.Attachments[i].Path = survey.Paths[id]
	}
	status.Memory.Wasted, status.Unlisted = survey.Wasted, survey.Unlisted
	status.Largest, status.Parked, status.Lost = []protocol.File{}, []protocol.File{}, []protocol.File{}
	for _, file := range survey.Largest {
		status.Largest = append(status.Largest, e.report(file))
	}
	for _, file := range survey.Displaced {
		if file.Lost != nil {
			status.Lost = append(status.Lost, e.report(file))
		} else {
			status.Parked = append(status.Parked, e.report(file))
		}
	}
	return nil
}

func (s *Server) report(file volume.Surveyed) protocol.File {
	report := protocol.File{Path: file.Path, Size: file.Size, Backend: file.Kind.String(), Parked: file.Parked}
	switch {
	case file.Busy:
		report.Location, report.Backend = "busy", ""
	case file.Lost != nil:
		report.Location, report.Error = "lost", file.Lost.Error()
	default:
		report.Location = s.Volume.FormatLocation(file.Location)
	}
	return report
}
