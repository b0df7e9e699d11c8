package tests

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"gpufs/tests/mounttest"
)

// Each case is named for its program, so that a host without one can say -skip 'TestPrograms//^fio$'.
func TestPrograms(t *testing.T) {
	runEverywhere(t, []posixCase{cp, parallelCp, dd, tar, rsync, git, sqlite3, fio, python})
}

// requireCopies has a script copy a varied tree from $1 to $2: in, within, and out again.
func requireCopies(t *testing.T, script string) {
	outside := mounttest.TempDir(t)
	source := filepath.Join(outside, "source")
	require.NoError(t, os.MkdirAll(source+"/dir/empty", 0o750))
	put(t, source+"/large", noise(1, 5*MiB+1))
	put(t, source+"/dir/small", noise(2, 700))
	require.NoError(t, unix.Setxattr(source+"/large", "user.origin", []byte("test"), 0))
	sh(t, `cd "$1"; touch nothing; ln large link; ln -s dir/small symlink; mkfifo fifo; chmod 444 dir/small
		find . -exec touch -h -d 2001-02-03 {} +`, source)

	from := source
	for _, to := range []string{"in", "within", filepath.Join(outside, "out")} {
		sh(t, script, from, to)
		assert.Equal(t, describeTree(t, source), describeTree(t, to), to)
		assert.Equal(t, "test", getxattr(t, to+"/large", "user.origin"), to)
		from = to
	}
}

func describeTree(t *testing.T, dir string) string {
	return sh(t, `cd "$1"; find . -printf '%p %M %n %U:%G %T@ %l\n' | sort; find . -type f -exec cksum {} + | sort`, dir)
}

func cp(t *testing.T) { requireCopies(t, `cp -a --preserve=xattr "$1" "$2"`) }

func rsync(t *testing.T) { requireCopies(t, `rsync -aHX "$1/" "$2"`) }

func tar(t *testing.T) {
	// tar only warns of an attribute that it cannot set.
	requireCopies(t, `mkdir "$2"; warnings=$({ tar --xattrs -C "$1" -c . | tar --xattrs -C "$2" -xp; } 2>&1)
		echo "$warnings"; [[ -z $warnings ]]`)
}

func parallelCp(t *testing.T) {
	source := filepath.Join(mounttest.TempDir(t), "source")
	put(t, source, noise(1, 24*MiB+1))
	for range 3 {
		sh(t, `seq 4 | xargs -P 4 -n 1 cp "$1"; seq 4 | xargs -P 4 -n 1 cmp "$1"`, source)
	}
}

func dd(t *testing.T) {
	source := filepath.Join(mounttest.TempDir(t), "source")
	put(t, source, noise(1, 4*MiB))
	for _, flags := range [][2]string{
		{"bs=4099", "bs=1M"},
		{"bs=1M oflag=direct", "bs=4K iflag=direct"},
		{"bs=128K oflag=sync conv=notrunc", "bs=4M iflag=direct"},
		{"bs=3M conv=fsync", "bs=4099"},
	} {
		sh(t, `dd if="$1" of=f $2; dd if=f $3 | cmp - "$1"`, source, flags[0], flags[1])
	}
}

func git(t *testing.T) {
	put(t, "large", noise(1, 2*MiB+1))
	assert.Equal(t, "3", sh(t, `
		export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
		commit() { git add .; git -c user.name=Test -c user.email=test@example.com commit -qm "$1"; }
		git init -q repo
		cd repo
		for i in {1..20}; do seq $i 1000 >file$i; done; commit first
		cp ../large .; git mv file1 moved; commit second
		git checkout -qb branch HEAD~; git checkout -q -
		rm file2; commit third
		git gc -q
		git clone -q . ../clone
		cd ../clone
		git fsck --strict --no-progress
		git status --porcelain
		git rev-list --count HEAD`))
	requireFile(t, "clone/large", noise(1, 2*MiB+1))
}

// In WAL mode, writers share an index through mmap and take turns by locking it.
func sqlite3(t *testing.T) {
	assert.Equal(t, "wal\nok\n6000", sh(t, `
		sqlite3 db 'PRAGMA journal_mode = WAL; CREATE TABLE t (b)'
		insert='INSERT INTO t SELECT randomblob(900) FROM generate_series(1, 200);'
		seq 30 | xargs -P 3 -I{} sqlite3 -cmd '.timeout 60000' db "$insert"
		sqlite3 db 'VACUUM; PRAGMA integrity_check; SELECT count(*) FROM t'`))
}

func fio(t *testing.T) {
	sh(t, `fio --size=6M --verify=crc32c --verify_fatal=1 --verify_state_save=0 \
		--name=sequential --rw=write --bs=1M \
		--name=random --rw=randwrite --bsrange=512-256K --fallocate=none --numjobs=2 \
		--name=mixed --rw=randrw --bs=16K --verify_backlog=16 \
		--name=direct --rw=randwrite --bs=64K --direct=1 --ioengine=libaio --iodepth=8 \
		--name=mapped --rw=randwrite --bs=16K --ioengine=mmap`)
}

func python(t *testing.T) {
	mounttest.Output(t, mounttest.Command(t, mounttest.Python(t), "-c", `
import numpy
from safetensors.numpy import load_file, save_file

tensors = {"odd": numpy.arange(7, dtype="u1"), "weight": numpy.arange(1 << 20, dtype="f4").reshape(1024, -1)}
save_file(tensors, "model.safetensors")
numpy.testing.assert_equal(load_file("model.safetensors"), tensors)

mapped = numpy.memmap("array", dtype="f4", mode="w+", shape=(1024, 1024))
mapped[:] = tensors["weight"]
del mapped
numpy.testing.assert_equal(numpy.fromfile("array", dtype="f4"), tensors["weight"].ravel())
numpy.testing.assert_equal(numpy.memmap("array", dtype="f4", mode="r"), tensors["weight"].ravel())
`))
}
