package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/tests/mounttest"
)

func TestLogToStandardOutput(t *testing.T) {
	m := mounttest.New(t)
	out, err := os.Create(m.LogFile)
	require.NoError(t, err)
	defer out.Close()
	mount := m.Gpufs("mount", "--device", "host", "--log-level", "info", "--log-file", "/dev/stdout", m.Dir)
	mount.Stdout = out
	require.NoError(t, mount.Run())

	assert.Error(t, unix.Setxattr(m.Dir, "user.gpufs.prefetch", []byte("moon"), 0))
	m.Unmount()
	assert.Contains(t, m.Log(), "msg=mounted", "from the supervisor")
	assert.Contains(t, m.Log(), "moon", "from the daemon")
}
