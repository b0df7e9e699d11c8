// Package bench times gpufs beside other filesystems and the driver's own calls. It compares only
// figures from one run, because machines with the same GPU differ by as much as the contestants do.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"gpufs/device"
	"gpufs/device/devices"
)

// Options says what to time.
type Options struct {
	Executable string   // the gpufs command, to mount with
	Device     string   // as for gpufs mount
	Against    []string // directories on other filesystems, each as [LABEL=]DIR
	Only       []string // the groups to run; all if empty
	Quick      bool     // make everything small, which shows that it works and little more
}

// run is the state that outlasts a group.
type run struct {
	Options
	device  device.Device
	bareRSS float64 // of this process, when it had opened the device and done nothing else
	peers   []peer
	table   table
	report  Report
}

// Run prints each row to out as it finishes. It carries on past failures, and returns them beside
// the rows that it has. It leaves no mount or file behind, even if ctx ends early.
func Run(ctx context.Context, options Options, out io.Writer) (report Report, err error) {
	chosen, err := choose(options.Only)
	if err != nil {
		return report, err
	}
	r := &run{Options: options, table: table{out: out}}
	if r.device, err = devices.Open(options.Device); err != nil {
		return report, fmt.Errorf("%w; without a GPU, use --device host", err)
	}
	defer func() { err = errors.Join(err, r.device.Close()) }()
	if r.bareRSS, err = r.residentBytes(os.Getpid()); err != nil {
		return report, err
	}
	for _, against := range options.Against {
		p, unusable := newPeer(against)
		if unusable != nil {
			return report, unusable
		}
		defer func() { err = errors.Join(err, os.RemoveAll(p.dir)) }()
		r.peers = append(r.peers, p)
	}

	r.report = Report{Hardware: describe(r.device.Info()), Quick: options.Quick}
	r.table.title(r.report.Hardware)
	for _, g := range chosen {
		if ctx.Err() == nil {
			r.runGroup(ctx, g)
		}
	}
	return r.report, errors.Join(context.Cause(ctx), r.report.failure())
}

func (r *run) runGroup(ctx context.Context, g group) {
	ctx, cancel := context.WithTimeoutCause(ctx, g.limit, fmt.Errorf("not finished after %v", g.limit))
	defer cancel()
	s := &suite{run: r, ctx: ctx, group: g.name}
	err := guarded(func() error { return g.run(s) })
	if err = errors.Join(cmp.Or(context.Cause(ctx), err), s.cleanUp()); err != nil {
		r.record(newRow(g.name, "the group as a whole", unit{}, figure{err: err}, nil))
	}
}

func (r *run) record(row Row) {
	r.report.Rows = append(r.report.Rows, row)
	r.table.row(row)
}

func (r *run) onHost() bool { return r.device.Info().UUID == device.HostUUID }
