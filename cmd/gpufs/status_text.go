package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"gpufs/internal/bytesize"
	"gpufs/internal/protocol"
)

// statusText is text in sections, each with columns of its own.
type statusText struct{ *tabwriter.Writer }

func (r statusText) line(format string, args ...any) { fmt.Fprintf(r, format+"\n", args...) }

var human = bytesize.Format

func printStatus(out io.Writer, s protocol.Status) error {
	r := statusText{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	r.summary(s)
	r.files("Largest files", s.Largest)
	r.files("Parked", s.Parked)
	r.files("Lost", s.Lost)
	if s.Unlisted > 0 {
		r.line("\nParked or lost, and not listed: %d", s.Unlisted)
	}
	r.attachments(s.Attachments)
	r.regions(s.Regions)
	return r.Flush()
}

func (r statusText) summary(s protocol.Status) {
	supervisor := "no supervisor"
	if s.SupervisorPID != 0 {
		supervisor = fmt.Sprint("supervisor ", s.SupervisorPID)
	}
	spill := "off"
	if s.Host.Spill {
		spill = "on"
	}
	device, memory, host, regions := s.Device, s.Memory, s.Host, s.Regions
	r.line("Daemon\tpid %d, %s, generation %d", s.PID, supervisor, s.Generation)
	r.line("Device\t%s (%s): %s free, %s used, %s total", device.Name, device.UUID, human(device.Free), human(device.Used), human(device.Total))
	r.line("Memory\t%s in files (%s managed, %s wasted), %s cached, %s free, limit %s",
		human(memory.InFiles), human(memory.Managed), human(memory.Wasted), human(memory.Cached), human(memory.Free), human(memory.Limit))
	r.line("Host\t%s parked, %s cached, %s unpinned, limit %s, spill %s",
		human(host.Parked), human(host.Cached), human(host.Unpinned), human(host.Limit), spill)
	r.line("Files\t%d of %d, with %d descriptors", s.Files, s.MaxFiles, s.Descriptors)
	r.line("Regions\t%d: %s used of %s, largest free block %s, fragmentation %.0f%%",
		regions.Count, human(regions.Used), human(regions.Size), human(regions.LargestFree), 100*regions.Fragmentation)
	r.line("Driver\t%v in calls, %d waits", time.Duration(s.DriverSeconds*float64(time.Second)).Round(time.Microsecond), s.Waits)
}

func (r statusText) files(title string, files []protocol.File) {
	if len(files) > 0 {
		r.line("\n%s", title)
	}
	for _, file := range files {
		name := printable(file.Path)
		if file.Error != "" {
			name += ": " + file.Error
		} else if file.Parked > 0 && file.Parked < file.Size {
			name += fmt.Sprintf(" (%s parked)", human(file.Parked))
		}
		r.line("  %s\t%s\t%s\t%s", human(file.Size), file.Backend, file.Location, name)
	}
}

func (r statusText) attachments(attachments []protocol.Attachment) {
	if len(attachments) > 0 {
		r.line("\nAttached")
	}
	for _, a := range attachments {
		name := cmp.Or(printable(a.Path), fmt.Sprintf("(inode %d)", a.Inode))
		r.line("  %s\t%s\tpid %d\t%s\tuser %d\t%s", human(a.Size), a.Mode, a.PID, printable(a.Command), a.UID, name)
	}
}

func (r statusText) regions(regions protocol.Regions) {
	if regions.Count > 0 {
		r.line("\nRegions of small files (. free, 1-9 tenths used, # full)")
	}
	for _, region := range regions.First {
		r.line("  %s\t%s", human(region.Size), region.Map)
	}
	if more := regions.Count - len(regions.First); more > 0 {
		r.line("  and %d more", more)
	}
}

// printable quotes a name only if it would not show as itself.
func printable(name string) string {
	if quoted := strconv.Quote(name); strings.TrimSpace(name) != name || quoted[1:len(quoted)-1] != name {
		return quoted
	}
	return name
}
