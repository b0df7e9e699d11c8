package bench

import (
	"fmt"
	"strings"

	"gpufs/internal/bytesize"
)

// Report is the result of a run, in the form that is saved as JSON.
type Report struct {
	Hardware Hardware `json:"hardware"`
	Quick    bool     `json:"quick"`
	Rows     []Row    `json:"rows"`
}

// Row is one piece of work.
type Row struct {
	Group         string `json:"group"`
	Work          string `json:"work"`
	Unit          string `json:"unit"`
	LowerIsBetter bool   `json:"lower_is_better"`
	Cells         []Cell `json:"figures"` // gpufs's first
}

// Cell is how one contestant did.
type Cell struct {
	Label string  `json:"label"`
	Value float64 `json:"value"`           // in the row's unit
	Ratio float64 `json:"ratio,omitempty"` // how many times better gpufs did
	Error string  `json:"error,omitempty"`
}

// unit is how a row shows its figures.
type unit struct {
	name          string
	size          float64 // in the figures' own terms, such as bytes or seconds
	lowerIsBetter bool
}

var (
	gigabytesPerSecond = unit{"GB/s", 1e9, false}
	perSecond          = unit{"/s", 1, false}
	percent            = unit{"%", 0.01, false}
	milliseconds       = unit{"ms", 1e-3, true}
	microseconds       = unit{"µs", 1e-6, true}
	mebibytes          = unit{"MiB", float64(bytesize.MiB), true}
	plainBytes         = unit{"B", 1, true}
	overhead           = unit{"x", 1, true}
)

func newRow(group, work string, in unit, gpufs figure, baselines []figure) Row {
	ours := in.cell(gpufs.as("gpufs"))
	row := Row{Group: group, Work: work, Unit: in.name, LowerIsBetter: in.lowerIsBetter, Cells: []Cell{ours}}
	for _, baseline := range baselines {
		theirs := in.cell(baseline)
		theirs.Ratio = in.ratio(ours.Value, theirs.Value)
		row.Cells = append(row.Cells, theirs)
	}
	return row
}

func (u unit) cell(f figure) Cell {
	if f.err != nil {
		return Cell{Label: f.label, Error: strings.ReplaceAll(f.err.Error(), "\n", "; ")}
	}
	return Cell{Label: f.label, Value: f.value / u.size}
}

// ratio is zero where there is nothing to compare.
func (u unit) ratio(ours, theirs float64) float64 {
	switch {
	case ours <= 0 || theirs <= 0:
		return 0
	case u.lowerIsBetter:
		return theirs / ours
	default:
		return ours / theirs
	}
}

func (r Report) failure() error {
	failed := 0
	for _, row := range r.Rows {
		for _, cell := range row.Cells {
			if cell.Error != "" {
				failed++
			}
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of the measurements failed", failed)
	}
	return nil
}
