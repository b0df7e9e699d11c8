package mounttest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"
)

// mountDeadline is the longest a test may keep a mount. A call that hangs in FUSE cannot be
// interrupted, so only ending the daemon lets the test go on and fail.
const mountDeadline = 4 * time.Minute

// troubleInLog matches logrus's worst levels, as text or JSON, and a crash of the Go runtime.
var troubleInLog = regexp.MustCompile(`level"?[=:]"?(error|fatal|panic)|^(panic|fatal error):`)

// watch enforces the deadline, and arranges the checks that end every test.
func (m *Mount) watch() {
	m.watchdog = time.AfterFunc(mountDeadline, func() {
		m.t.Errorf("%s is still in use at its deadline", m.Dir)
		m.Abort()
	})
	m.t.Cleanup(func() {
		m.watchdog.Stop()
		if !assert.False(m.t, m.Mounted(), "the test left %s mounted", m.Dir) {
			Run(m.t, Command(m.t, "fusermount3", "-uz", m.Dir))
		}
		m.AwaitExit()
		m.checkLog()
		m.checkRaces()
	})
}

// ExtendDeadline lets the test keep the mount for this long, and then the usual time.
func (m *Mount) ExtendDeadline(by time.Duration) { m.watchdog.Reset(by + mountDeadline) }

// Abort ends a mount that hangs, and leaves its stack traces in the log.
func (m *Mount) Abort() {
	m.Signal(unix.SIGQUIT)
	time.Sleep(time.Second)
	m.Signal(unix.SIGKILL)
}

// processTag is an environment variable that follows the mount's processes wherever they detach to.
func (m *Mount) processTag() string { return "MOUNTTEST_HOME=" + m.home }

// Processes returns the live processes that descend from this mount's gpufs commands, oldest first.
func (m *Mount) Processes() []procfs.ProcStat {
	all, err := procfs.AllProcs()
	assert.NoError(m.t, err)
	var tagged []procfs.ProcStat
	for _, process := range all {
		// A process that cannot be read has ended, or is somebody else's.
		if environ, err := process.Environ(); err == nil && slices.Contains(environ, m.processTag()) {
			if stat, err := process.Stat(); err == nil {
				tagged = append(tagged, stat)
			}
		}
	}
	slices.SortStableFunc(tagged, func(a, b procfs.ProcStat) int { return int(a.Starttime) - int(b.Starttime) })
	return tagged
}

// Signal sends a signal to all of the mount's processes.
func (m *Mount) Signal(signal unix.Signal) {
	for _, process := range m.Processes() {
		if err := unix.Kill(process.PID, signal); !errors.Is(err, unix.ESRCH) {
			assert.NoError(m.t, err)
		}
	}
}

// AwaitExit waits for the mount's processes to end. If they stay, it kills them and fails the test.
func (m *Mount) AwaitExit() {
	m.t.Helper()
	gone := func() bool { return len(m.Processes()) == 0 }
	if !assert.Eventually(m.t, gone, Patience, PollInterval, "a process outlived the mount") {
		m.Signal(unix.SIGKILL)
	}
}

// Log returns what has been logged so far.
func (m *Mount) Log() string {
	log, err := os.ReadFile(m.LogFile)
	if !errors.Is(err, fs.ErrNotExist) {
		assert.NoError(m.t, err)
	}
	return string(log)
}

// ExpectError lets the daemon log errors that contain this text.
func (m *Mount) ExpectError(text string) { m.expectedErrors = append(m.expectedErrors, text) }

func (m *Mount) checkLog() {
	log := m.Log()
	for line := range strings.Lines(log) {
		expected := slices.ContainsFunc(m.expectedErrors, func(text string) bool { return strings.Contains(line, text) })
		if troubleInLog.MatchString(line) && !expected {
			m.t.Errorf("the daemon logged an error: %s", line)
		}
	}
	if m.t.Failed() {
		m.t.Logf("the log of %s:\n%s", m.Dir, log)
	}
}

// raceOptions sends race reports to files of their own, since a daemon has no standard error.
func (m *Mount) raceOptions() string {
	return "GORACE=atexit_sleep_ms=0 log_path=" + filepath.Join(m.home, "race")
}

func (m *Mount) checkRaces() {
	reports, err := filepath.Glob(filepath.Join(m.home, "race.*"))
	assert.NoError(m.t, err)
	for _, path := range reports {
		report, err := os.ReadFile(path)
		assert.NoError(m.t, err)
		m.t.Errorf("gpufs has a data race:\n%s", report)
	}
}
