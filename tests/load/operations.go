package load

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// operation first changes the record to what success would mean, and then makes its calls.
type operation struct {
	name  string
	do    func(w *worker, name string, f *file) error
	tears bool // if it fails, some of its bytes may have been written
}

// creation is what happens to a name that is free.
var creation = operation{"create", (*worker).create, true}

func operationsFor(config Config) []operation {
	operations := []operation{
		{"read", (*worker).read, false},
		{"append", (*worker).append, true},
		{"overwrite", (*worker).overwrite, true},
		{"write mapped", (*worker).writeMapped, true},
		{"write beside a reader", (*worker).writeBesideReader, true},
		{"truncate", (*worker).truncate, false},

		{"rename", (*worker).rename, false},
		{"link", (*worker).link, false},
		{"unlink", (*worker).unlink, false},
		{"chmod", (*worker).chmod, false},
		{"setxattr", (*worker).setNote, false},

		{"park", setsOneOf("prefetch", "cpu"), false},
		{"wake", setsOneOf("prefetch", "gpu"), false},
		{"advise", setsOneOf("advise", "read-mostly", "none"), false},

		{"attach aligned", (*worker).attachAligned, false},
		{"write attached", (*worker).writeAttached, true},
		{"grow attached", (*worker).growAttached, true},
	}
	if config.Managed {
		operations = append(operations, operation{"convert", (*worker).convert, false})
	}
	if config.Commands {
		operations = append(operations,
			operation{"gpufs run", (*worker).runKernels, false}, operation{"gpufs cp", (*worker).copyOutAndIn, false})
	}
	return operations
}

func (w *worker) rename(name string, f *file) error {
	target := pick(w, names)
	if w.record[target] != f { // between two names of one file it does nothing
		w.record[target] = f
		delete(w.record, name)
	}
	return unix.Rename(w.path(name), w.path(target))
}

func (w *worker) link(name string, f *file) error {
	free := w.record.namesOf(nil)
	if len(free) == 0 {
		return nil
	}
	target := pick(w, free)
	w.record[target] = f
	return os.Link(w.path(name), w.path(target))
}

func (w *worker) unlink(name string, _ *file) error {
	delete(w.record, name)
	return unix.Unlink(w.path(name))
}

func (w *worker) chmod(name string, f *file) error {
	f.mode = privateMode | w.random.Uint32N(0o100)
	return unix.Chmod(w.path(name), f.mode)
}

func (w *worker) setNote(name string, f *file) error {
	f.note = strconv.Itoa(w.random.Int())
	return unix.Setxattr(w.path(name), noteName, []byte(f.note), 0)
}

func setsOneOf(attribute string, values ...string) func(*worker, string, *file) error {
	return func(w *worker, name string, _ *file) error {
		return unix.Setxattr(w.path(name), "user.gpufs."+attribute, []byte(pick(w, values)), 0)
	}
}

func (w *worker) convert(name string, f *file) error {
	backend := "vmm"
	if f.managed = !f.managed; f.managed {
		backend = "um"
	}
	return unix.Setxattr(w.path(name), backendName, []byte(backend), 0)
}
