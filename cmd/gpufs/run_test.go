package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRunExplainsMistakes(t *testing.T) {
	for line, want := range map[string]string{
		"fill f 1.5":            "choose another type with --dtype",
		"fill f 1.5 --dtype u8": "0 to 255; see",
		"fill f much":           "is not a number; see",
		"fill f 1 --dtype -1":   `no dtype "-1"`,
		"checksum":              "checksum expected a file",
	} {
		assert.ErrorContains(t, runCommand().execute(strings.Fields(line)), want, line)
	}
}
