package control_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"gpufs/client"
	"gpufs/tests/mounttest"
)

// holdVariable makes the test binary a client, which holds that file until its input ends.
const holdVariable = "CONTROL_TEST_HOLD"

func TestMain(m *testing.M) {
	path := os.Getenv(holdVariable)
	if path == "" {
		os.Exit(m.Run())
	}
	buffer, err := client.Attach(path, client.Read)
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println("attached", buffer.Size())
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func holderCommand(t *testing.T, path string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := mounttest.Command(t, self)
	cmd.Env = append(os.Environ(), holdVariable+"="+path, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// startHolder returns once another process has the file attached.
func startHolder(t *testing.T, path string) (pid int, kill func()) {
	cmd := holderCommand(t, path)
	_, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	kill = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	t.Cleanup(kill)
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	require.Regexp(t, "^attached ", line)
	return cmd.Process.Pid, kill
}
