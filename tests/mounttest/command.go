package mounttest

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience is how long a test waits for something that happens in the background.
const Patience = 20 * time.Second

// PollInterval is how often it looks.
const PollInterval = 5 * time.Millisecond

// commandDeadline ends a program that hangs.
const commandDeadline = 2 * time.Minute

// Command prepares a program, which is killed if it outlives the test or its deadline.
func Command(t testing.TB, program string, args ...string) *exec.Cmd {
	// Not t.Context, which is cancelled before the cleanup that unmounts.
	ctx, cancel := context.WithTimeout(context.Background(), commandDeadline)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = Patience
	return cmd
}

// Result is what a program printed, and how it ended.
type Result struct {
	Stdout, Stderr string
	Status         int // -1 after a signal
}

// Run runs a program to its end. Its exit status is the caller's to judge.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(t, err, "%s", cmd)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
}

// Output runs a program that must succeed, and returns its standard output.
func Output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	result := Run(t, cmd)
	require.Zero(t, result.Status, "%s\n%s%s", cmd, result.Stdout, result.Stderr)
	return result.Stdout
}

// Refusal runs a gpufs command that must fail with one line on standard error, and returns the line.
func Refusal(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	result := Run(t, cmd)
	require.Positive(t, result.Status, "%s\n%s", cmd, result.Stderr)
	require.Regexp(t, `\Agpufs: .+\n\z`, result.Stderr)
	require.Empty(t, result.Stdout)
	return result.Stderr
}
