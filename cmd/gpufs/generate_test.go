package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// interpret generates a file, and runs a program with its path as the last argument.
func interpret(t *testing.T, kind, program string, args ...string) string {
	if _, err := exec.LookPath(program); err != nil {
		t.Skip(err)
	}
	var text strings.Builder
	generators[kind](&text, publicCommands())
	home := t.TempDir()
	path := filepath.Join(home, "_gpufs")
	require.NoError(t, os.WriteFile(path, []byte(text.String()), 0o644))
	cmd := exec.CommandContext(t.Context(), program, append(args, path)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home}
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func TestManPage(t *testing.T) {
	page := interpret(t, "man", "groff", "-man", "-ww", "-Tascii", "-P-cbou")
	assert.NotContains(t, page, "warning:")
	assert.NotContains(t, page, "mount-helper")
	for _, c := range publicCommands() {
		assert.Contains(t, page, "gpufs "+c.name)
		for _, flag := range c.flagDocs() {
			assert.Contains(t, page, "--"+flag.Name)
		}
	}
}

func TestBashCompletion(t *testing.T) {
	const script = `. "$0"
		try() { COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _gpufs gpufs "${!#}"; echo "${COMPREPLY[*]}"; }
		try gpufs d; try gpufs mount --ke; try gpufs unmount --f; try gpufs mount dir`
	assert.Equal(t, "doctor\n--keep-free\n--force\n\n", interpret(t, "bash", "bash", "-c", script))
}

func TestFishCompletion(t *testing.T) {
	const script = `function gpufs; end; source $argv; complete -C 'gpufs do'; complete -C 'gpufs mount --ke'`
	assert.Regexp(t, `\Adoctor\t.+\n--keep-free\t.+\n\z`, interpret(t, "fish", "fish", "--no-config", "-c", script))
}

func TestZshCompletion(t *testing.T) {
	// zsh completes only on a terminal.
	const script = `zmodload zsh/zpty; zpty shell zsh -f
		zpty -w shell "fpath+=(${0:h}); autoload compinit; compinit -uD; gpufs() { print -r -- \"got \$*.\"; }"
		zpty -w shell $'gpufs mou\t--ke\t1G'
		zpty -w shell exit
		zpty -r shell; true`
	assert.Contains(t, interpret(t, "zsh", "zsh", "-fc", script), "got mount --keep-free=1G.")
}
