// Package tests tries the gpufs program from outside, on real mounts.
//
// A case is a function that starts in an empty working directory. Cases share a mount, which takes
// most of a second to make on a GPU.
package tests

import (
	"os"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/tests/mounttest"
)

// posixCase holds on any Linux filesystem. It runs on a plain directory too, which proves it right.
type posixCase func(t *testing.T)

// mountCase is about gpufs alone.
type mountCase func(t *testing.T, m *mounttest.Mount)

func TestMain(m *testing.M) {
	unix.Umask(0o022)
	m.Run()
}

func TestFilesystem(t *testing.T) {
	runEverywhere(t, slices.Concat(dataCases, cacheCases, nameCases, listingCases, attributeCases, permissionCases))
}

func runEverywhere(t *testing.T, cases []posixCase) {
	t.Run("plain", func(t *testing.T) {
		for _, test := range cases {
			t.Run(nameOf(test), func(t *testing.T) {
				t.Chdir(mounttest.TempDir(t))
				test(t)
			})
		}
	})
	mounttest.Each(t, func(t *testing.T, kind mounttest.Kind) {
		var flags []string
		if os.Geteuid() == 0 {
			flags = append(flags, "--allow-other")
		}
		m := kind.Mount(t, flags...)
		for _, test := range cases {
			t.Run(nameOf(test), func(t *testing.T) {
				enter(t, m)
				test(t)
			})
		}
	})
}

func runOn(t *testing.T, m *mounttest.Mount, cases []mountCase) {
	for _, test := range cases {
		t.Run(nameOf(test), func(t *testing.T) {
			enter(t, m)
			test(t, m)
		})
	}
}

// enter moves into a new directory on the mount. When the test ends it is removed, and every byte and
// inode that the test used must come back.
func enter(t *testing.T, m *mounttest.Mount) {
	before := m.Space()
	dir, err := os.MkdirTemp(m.Dir, "case")
	require.NoError(t, err)
	require.NoError(t, os.Chmod(dir, 0o755))
	t.Cleanup(func() {
		require.NoError(t, os.RemoveAll(dir))
		eventually(t, func(t *assert.CollectT) {
			after := m.Space()
			assert.Equal(t, before.Used, after.Used, "bytes in use")
			assert.Equal(t, before.Files, after.Files, "inodes in use")
		})
	})
	t.Chdir(dir)
}

func nameOf(function any) string {
	return strings.TrimPrefix(path.Ext(runtime.FuncForPC(reflect.ValueOf(function).Pointer()).Name()), ".")
}
