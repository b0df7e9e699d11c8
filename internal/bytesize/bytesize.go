// Package bytesize reads and writes sizes such as 64M, 1.5g and 2GiB, always in powers of 1024.
package bytesize

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/docker/go-units"
)

// The units.
const (
	KiB int64 = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

// Largest bounds what Parse accepts, leaving room to add and round sizes without overflow.
const Largest = 1 << 60

// plain keeps out the signs, exponents, NaN and Inf that the library would take for a number.
var plain = regexp.MustCompile(`^([0-9]+\.?[0-9]*|\.[0-9]+) ?[A-Za-z]*$`)

// Parse reads a size.
func Parse(text string) (int64, error) {
	trimmed := strings.TrimSpace(text)
	size, err := units.RAMInBytes(trimmed)
	if err != nil || !plain.MatchString(trimmed) || size < 0 || size > Largest {
		return 0, fmt.Errorf("%q is not a size such as 4096, 64M or 1.5G", text)
	}
	return size, nil
}

// Format writes a size for people, to four digits.
func Format(size int64) string { return units.BytesSize(float64(size)) }

// Amount is a size or a percentage, and a pflag.Value. The zero Amount is unset.
type Amount struct {
	text    string
	bytes   int64
	percent float64
}

// Bytes returns an Amount of exactly this size.
func Bytes(size int64) Amount {
	text := Format(size)
	if parsed, err := Parse(text); err != nil || parsed != size {
		text = strconv.FormatInt(size, 10) // four digits are too few, and String must survive Set
	}
	return Amount{text: text, bytes: size}
}

// Percent returns an Amount that is a share of the whole.
func Percent(percent float64) Amount {
	return Amount{text: fmt.Sprint(percent, "%"), percent: percent}
}

// Of returns the amount in bytes, given the whole that a percentage refers to.
func (a Amount) Of(whole int64) int64 { return a.bytes + int64(a.percent/100*float64(whole)) }

// Or returns the amount if it is set, and otherwise the fallback.
func (a Amount) Or(fallback Amount) Amount {
	if a.text == "" {
		return fallback
	}
	return a
}

// Set implements pflag.Value.
func (a *Amount) Set(text string) error {
	number, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	if !isPercent {
		size, err := Parse(text)
		if err == nil {
			*a = Amount{text: text, bytes: size}
		}
		return err
	}
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if inRange := percent >= 0 && percent <= 100; err != nil || !inRange {
		return fmt.Errorf("%q is not a percentage from 0%% to 100%%", text)
	}
	*a = Percent(percent)
	return nil
}

// String implements pflag.Value.
func (a Amount) String() string { return a.text }

// Type implements pflag.Value.
func (Amount) Type() string { return "SIZE" }
