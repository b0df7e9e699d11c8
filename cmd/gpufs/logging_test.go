package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestJSONLogGivesATerminalNothingToActOn(t *testing.T) {
	const name = "é\x1b\x7f\u009b\u202e\u2066\n"
	log, err := (&logFlags{level: "warn", format: "json"}).open()
	require.NoError(t, err)
	var out strings.Builder
	log.Out = &out
	log.Warn(name)

	assert.Regexp(t, `\A[ -~]+é[ -~]+\n\z`, out.String())
	var entry struct{ Msg string }
	require.NoError(t, json.Unmarshal([]byte(out.String()), &entry))
	assert.Equal(t, name, entry.Msg)
}
