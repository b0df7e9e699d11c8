#!/usr/bin/env bash
# Mounts bin/gpufs on a temporary directory, runs the tour in scripts/tour/, and unmounts.
#
# The tour's steps run in the order of their names, each in an empty directory on the mount. They are
# written with say, run and expect, and may read $device (0 or host) and $scratch (a plain directory).
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
PATH=$repository/bin:$PATH

say() { printf '\n# %s\n' "$*"; }

# run COMMAND shows a command and its output, and leaves the output in $output.
run() {
	local status=0
	echo "\$ $1"
	output=$(eval "$1" 2>&1) || status=$?
	[[ -z $output ]] || echo "$output"
	((status == 0)) || fail "it exited with $status"
}

# expect PATTERN COMMAND also checks the output against a shell pattern.
expect() {
	run "$2"
	# shellcheck disable=SC2053 # it is meant as a pattern
	[[ $output == $1 ]] || fail "expected $1"
}

fail() {
	echo "The demo failed: $*" >&2
	exit 1
}

mount_gpu_or_host() {
	local reason
	if reason=$(gpufs mount --size 2G "$mount" 2>&1); then
		device=0
		say "Mounted GPU 0 on $mount."
	else
		device=host
		gpufs mount --size 2G --device host "$mount"
		say "Mounted the host device on $mount: ordinary memory behind the same code."
		echo "# The GPU was not used. $reason"
	fi
}

clean_up() {
	cd /
	if mountpoint -q "$mount"; then gpufs unmount --force "$mount"; fi
	rm -rf "$scratch"
}

scratch=$(mktemp -d -t gpufs-demo.XXXXXX)
mount=$scratch/gpu
mkdir "$mount"
trap clean_up EXIT
mount_gpu_or_host

for step in "$repository"/scripts/tour/*.sh; do
	mkdir "$mount/demo"
	cd "$mount/demo"
	# shellcheck source=/dev/null
	source "$step"
	cd "$scratch"
	rm -r "$mount/demo"
done

say "Unmounting frees everything."
run "gpufs unmount $mount"
say "Every result was as expected, on device $device."
