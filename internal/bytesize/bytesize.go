// Package bytesize reads and writes sizes such as 64M, 1.5g, 512Mi and 2GiB, always in powers of 1024.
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

var (
	// spelling picks out the number and the unit's first letter. The library alone would refuse Mi, and
	// take signs, exponents, NaN and Inf.
	spelling = regexp.MustCompile(`^([0-9]+\.?[0-9]*|\.[0-9]+)[\s\pZ]*(?:([kmgtp])i?)?b?$`)
	// unitless is a number such as 0.5 or 1.000, by which nobody means so few bytes. A longer one may
	// come from a script's arithmetic.
	unitless = regexp.MustCompile(`^(?:[0-9]{0,3}\.[0-9]*[1-9][0-9]*|[1-9][0-9]{0,2}\.000)$`)
)

// Parse reads a size.
func Parse(text string) (int64, error) {
	if err := checkUnit(text); err != nil {
		return 0, err
	}
	return parse(text)
}

func parse(text string) (int64, error) {
	if parts := spelling.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text))); parts != nil {
		if size, err := units.RAMInBytes(parts[1] + parts[2]); err == nil && size >= 0 && size <= Largest {
			return size, nil
		}
	}
	return 0, fmt.Errorf("%q is not a size such as 4096, 64M or 1.5G", text)
}

func checkUnit(text string) error {
	if unitless.MatchString(strings.TrimSpace(text)) {
		return fmt.Errorf("%q has a decimal point and no unit: write it as 4096, 64M or 1.5G", text)
	}
	return nil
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
		size, err := parse(text)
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

// CheckUnit refuses a size that has lost its unit, such as 0.5. Set does not, because an upgraded daemon
// must take whatever flags its mount was made with.
func (a Amount) CheckUnit() error { return checkUnit(a.text) }

// String implements pflag.Value.
func (a Amount) String() string { return a.text }

// Type implements pflag.Value.
func (Amount) Type() string { return "SIZE" }
