package main

import (
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// FuzzOptions checks that whatever -o accepts reaches the daemon, by way of args, with the same meaning.
func FuzzOptions(f *testing.F) {
	for _, seed := range []string{
		"", ",,", "=", "rw,nosuid,_netdev,x-systemd.automount", "Size = 1.5g,keep_free=10%,allow_other,spill=0",
		"uid=root,gid=0,mode=0o1777", "max-files=0x10", "device=--size,log-file=a=b", "metrics-addr=:9400", "size",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, list string) {
		given := declareMountFlags(pflag.NewFlagSet("mount", pflag.ContinueOnError))
		if given.applyOptions(list) != nil {
			return
		}
		flags := pflag.NewFlagSet("daemon", pflag.ContinueOnError)
		received := declareMountFlags(flags)
		require.NoError(t, flags.Parse(given.args()))
		assert.Empty(t, flags.Args())
		assert.Equal(t, given.Options, received.Options)
		assert.Equal(t, given.logFlags, received.logFlags)
		assert.Equal(t, given.device, received.device)
	})
}

func TestFstabEntries(t *testing.T) {
	for _, test := range []struct {
		source, options string
		sloppy          bool
		want            []string
		refusal         string
	}{
		{source: "gpufs", options: "defaults,nofail"},
		{source: "none", options: "size=1G", want: []string{"--size=1G"}},
		{source: "1", want: []string{"--device=1"}},
		{source: "label", options: "device=host", want: []string{"--device=host"}},
		{source: "gpufs", options: "rw,noexec,nosuid,nodev,user"},
		{source: "gpufs", options: "noexec", refusal: `no option "noexec"`},
		{source: "gpufs", options: "ro", refusal: `no option "ro"`},
		{source: "gpufs", options: "ro", sloppy: true, refusal: `no option "ro"`},
		{source: "gpufs", options: "colour=red,spill", sloppy: true, want: []string{"--spill=true"}},
		{source: "gpufs", options: "size=much", sloppy: true, refusal: "not a size"},
		{source: "gpufs", options: "size=1Gi", want: []string{"--size=1Gi"}},
		{source: "gpufs", options: "keep-free=0.5", refusal: `--keep-free: "0.5" has a decimal point and no unit`},
		{source: "gpufs", options: "backend=disk", refusal: "--backend"},
	} {
		t.Run(test.source+" "+test.options, func(t *testing.T) {
			m, err := parseEntry(test.source, test.options, test.sloppy)
			if test.refusal != "" {
				require.ErrorContains(t, err, test.refusal)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, test.want, m.args())
		})
	}
}
