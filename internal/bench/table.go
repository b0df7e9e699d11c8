package bench

import (
	"fmt"
	"io"
	"strconv"
	"strings"
)

// The widths are fixed, because a row is printed before the next is known.
const (
	workWidth  = 54
	valueWidth = 9
	unitWidth  = 4
	ratioWidth = 8
)

// table prints rows, with a heading wherever the group or the contestants change.
type table struct {
	out     io.Writer
	heading string
}

func (t *table) title(hardware Hardware) {
	t.print(hardware.String())
	t.print("A ratio above 1 means that gpufs did better. A pass over a file stops early after " + passLimit.String() + ".")
}

func (t *table) row(row Row) {
	ours := row.Cells[0]
	heading := fmt.Sprintf("%-*s %*s %*s", workWidth, row.Group, valueWidth, ours.Label, unitWidth, "")
	line := fmt.Sprintf("%-*s %*s %-*s", workWidth, "  "+row.Work, valueWidth, ours.value(), unitWidth, row.Unit)
	for _, theirs := range row.Cells[1:] {
		heading += fmt.Sprintf("  %*s", valueWidth+1+ratioWidth, theirs.Label)
		line += fmt.Sprintf("  %*s %*s", valueWidth, theirs.value(), ratioWidth, theirs.ratio())
	}
	if heading != t.heading {
		t.heading = heading
		t.print("\n" + heading)
	}
	t.print(line)
	for _, cell := range row.Cells {
		if cell.Error != "" {
			t.print("    " + cell.Label + ": " + cell.Error)
		}
	}
}

// print drops errors: a broken pipe must not keep the run from cleaning up and saving its report.
func (t *table) print(line string) { _, _ = fmt.Fprintln(t.out, strings.TrimRight(line, " ")) }

func (c Cell) value() string {
	if c.Error != "" {
		return "failed"
	}
	return rounded(c.Value)
}

func (c Cell) ratio() string {
	if c.Ratio == 0 {
		return ""
	}
	return rounded(c.Ratio) + "x"
}

// rounded keeps three digits, or all those before the point.
func rounded(value float64) string {
	decimals := 0
	for limit := 100.0; value < limit && decimals < 3; limit /= 10 {
		decimals++
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}
