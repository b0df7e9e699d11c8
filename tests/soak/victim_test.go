package soak

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/client"
	"gpufs/tests/load"
	"gpufs/tests/mounttest"
)

// victimVariable makes the test binary a client that works on the file at this path until it is killed.
const victimVariable = "SOAK_VICTIM"

const attached = "attached\n"

// victimData ends in a zero, which shrinking by a byte and growing again leaves as it was.
var victimData = bytes.Repeat([]byte("a victim's data\x00"), 200_000)

func TestMain(m *testing.M) {
	if path := os.Getenv(victimVariable); path != "" {
		fmt.Println(beVictim(path))
		return
	}
	m.Run()
}

// beVictim writes the same bytes over and over, so that they are right whenever it dies.
func beVictim(path string) error {
	buffer, errAttach := client.Attach(path, client.Write)
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err = errors.Join(errAttach, err); err == nil {
		fmt.Print(attached)
	}
	for err == nil {
		_, err = file.WriteAt(victimData, 0)
		err = errors.Join(err, load.Upload(buffer, 0, victimData), buffer.Sync())
	}
	return err
}

// newVictimFile makes a file that can be attached however full the mount becomes.
func newVictimFile(t *testing.T, m *mounttest.Mount) (path string) {
	path = m.Path("victim")
	require.NoError(t, os.WriteFile(path, victimData, 0o600))
	require.NoError(t, unix.Setxattr(path, "user.gpufs.advise", []byte("preferred-location=gpu"), 0))
	return path
}

func killAttachedClient(t *testing.T, path string) {
	self, err := os.Executable()
	require.NoError(t, err)
	victim := mounttest.Command(t, self)
	victim.Env = append(os.Environ(), victimVariable+"="+path)
	output, err := victim.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, victim.Start())
	lines := bufio.NewReader(output)
	said, _ := lines.ReadString('\n') // the comparison shows an early end
	assert.Equal(t, attached, said)

	time.Sleep(rand.N(50 * time.Millisecond))
	require.NoError(t, victim.Process.Kill())
	said, _ = lines.ReadString('\n')
	assert.Empty(t, said)
	_ = victim.Wait() // it was killed

	mounttest.RequireFile(t, path, victimData)
	mounttest.Eventually(t, func(t *assert.CollectT) {
		assert.NoError(t, os.Truncate(path, int64(len(victimData)-1)), "the attachment outlives its client")
	})
	require.NoError(t, os.Truncate(path, int64(len(victimData))))
}
