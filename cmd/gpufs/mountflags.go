package main

import (
	"errors"
	"fmt"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"gpufs/internal/volume"
	"gpufs/server"
)

// mountFlags are what gpufs mount hands on to each daemon.
type mountFlags struct {
	server.Options
	logFlags
	device string
	set    *pflag.FlagSet
}

func declareMountFlags(flags *pflag.FlagSet) *mountFlags {
	m := &mountFlags{set: pflag.NewFlagSet("mount", pflag.ContinueOnError)}
	m.Root = new(server.DefaultRoot())
	f := m.set
	f.SortFlags = false
	declareDevice(f, &m.device)
	f.Var(&m.Size, "size", "the most memory that files may take (default the whole GPU; 50% for host)")
	f.Var(&m.KeepFree, "keep-free", "GPU memory always left to other programs (default 1G)")
	f.StringVar(&m.Backend, "backend", "vmm", "the memory of new files: vmm or um")
	f.Var(&m.Reserve, "reserve", "memory claimed at mount and kept for reuse")
	f.BoolVar(&m.NoCache, "no-cache", false, "no pooling or packing, for memory checkers")
	f.Var(&m.HostSize, "host-size", "the most host memory that parked files may take (default 50%)")
	f.BoolVar(&m.Spill, "spill", false, "when the GPU is full, park the least recently used files")
	f.Int64Var(&m.MaxFiles, "max-files", 0, "the most files and directories (default one for each 8 KiB of RAM)")
	f.Var(&number{&m.Root.UID, 10, "USER", lookUpUser}, "uid", "the owner of the root directory")
	f.Var(&number{&m.Root.GID, 10, "GROUP", lookUpGroup}, "gid", "the group of the root directory")
	f.Lookup("uid").DefValue, f.Lookup("gid").DefValue = "yours", "yours"
	f.Var(&number{&m.Root.Mode, 8, "OCTAL", nil}, "mode", "the permissions of the root directory")
	f.BoolVar(&m.AllowOther, "allow-other", false, "let other users in, as the permissions allow")
	m.declare(f)
	f.StringVar(&m.MetricsAddr, "metrics-addr", "", "serve Prometheus metrics on `HOST:PORT`")
	flags.AddFlagSet(f)
	return m
}

func declareDevice(flags *pflag.FlagSet, name *string) {
	flags.StringVar(name, "device", "0", "a GPU's ordinal or UUID, or host")
}

// check refuses what can be refused without a device.
func (m *mountFlags) check() (err error) {
	if _, err := volume.ParseBackend(m.Backend); err != nil {
		return usagef("--backend: %w", err)
	}
	for name, amount := range map[string]server.Amount{"size": m.Size, "keep-free": m.KeepFree, "reserve": m.Reserve, "host-size": m.HostSize} {
		if err := amount.CheckUnit(); err != nil {
			return usagef("--%s: %w", name, err)
		}
	}
	switch {
	case m.set.Changed("max-files") && m.MaxFiles < 1:
		return usagef("--max-files %d leaves no room for a file", m.MaxFiles)
	case m.Root.Mode > 0o7777:
		return usagef("--mode %o has more than permission bits", m.Root.Mode)
	case m.file != "":
		m.file, err = filepath.Abs(m.file)
	}
	return err
}

// args are the flags that were given, for a process in another directory.
func (m *mountFlags) args() (args []string) {
	m.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			args = append(args, "--"+flag.Name+"="+flag.Value.String())
		}
	})
	return args
}

// mountExtras are what mount(8) and fstab add. Each is either how gpufs always mounts, or not its concern.
var mountExtras = []string{
	"defaults", "rw", "auto", "noauto", "user", "users", "nouser", "owner", "group", "nofail", "-netdev", "comment",
	"suid", "nosuid", "dev", "nodev", "exec", "async", "atime", "noatime", "nodiratime", "relatime", "lazytime", "default-permissions",
}

var errNoOption = errors.New("there is no option")

// applyOptions sets flags from the value of -o.
func (m *mountFlags) applyOptions(list string) error {
	for option := range strings.SplitSeq(list, ",") {
		name, value, hasValue := strings.Cut(option, "=")
		name = strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "_", "-")
		flag := m.set.Lookup(name)
		switch {
		case name == "" && !hasValue || slices.Contains(mountExtras, name) || strings.HasPrefix(name, "x-"):
			continue
		case flag == nil:
			return fmt.Errorf("%w %q", errNoOption, name)
		case !hasValue && flag.NoOptDefVal == "":
			return fmt.Errorf("the option %s needs a value, as in %[1]s=VALUE", name)
		case !hasValue:
			value = flag.NoOptDefVal
		}
		if err := m.set.Set(name, strings.TrimSpace(value)); err != nil {
			return err
		}
	}
	return nil
}

// number is a flag in some base, which may also be given by name.
type number struct {
	value  *uint32
	base   int
	kind   string
	lookUp func(name string) (digits string, err error)
}

func (n *number) Set(text string) error {
	text = strings.TrimSpace(text)
	value, err := strconv.ParseUint(strings.TrimPrefix(text, "0o"), n.base, 32)
	switch {
	case err == nil:
		*n.value = uint32(value)
		return nil
	case n.lookUp == nil:
		return fmt.Errorf("%q is not a number in base %d", text, n.base)
	}
	digits, err := n.lookUp(text)
	if err != nil {
		return err
	}
	return n.Set(digits)
}

func (n *number) String() string { return strconv.FormatUint(uint64(*n.value), n.base) }
func (n *number) Type() string   { return n.kind }

func lookUpUser(name string) (string, error) {
	found, err := user.Lookup(name)
	if err != nil {
		return "", err
	}
	return found.Uid, nil
}

func lookUpGroup(name string) (string, error) {
	found, err := user.LookupGroup(name)
	if err != nil {
		return "", err
	}
	return found.Gid, nil
}
