#!/usr/bin/env bash
# Runs a scenario where whatever it installs is lost afterwards. It needs mount and pid namespaces of its own.
#
#   sandbox.sh EMPTY-DIR SCENARIO [ARG]...
set -euo pipefail
(($$ == 1)) || exit 2
work=$1 scenario=$PWD/tests/install/testdata/$2.sh

# These copies of other tests' mounts would keep their files alive.
umount --all --lazy --types fuse.gpufs

mount -t tmpfs -o mode=755 tmpfs "$work"
mount -t tmpfs -o mode=755 tmpfs /run
for dir in /usr /etc /var /sbin; do
	[[ -L $dir ]] && continue
	mkdir -p "$work/.overlay$dir"/{upper,work}
	mount -t overlay -o "lowerdir=$dir,upperdir=$work/.overlay$dir/upper,workdir=$work/.overlay$dir/work" overlay "$dir"
done

# What follows is for the scenarios.

same() { [[ $1 == "$2" ]]; }

# refused COMMAND... is not subject to the exception that set -e makes for "!".
refused() { if "$@"; then return 1; fi; }

eventually() {
	for _ in {1..200}; do
		"$@" && return
		sleep 0.1
	done
	return 1
}

daemon_of() { gpufs status --json "$1" | grep -oP '"pid": ?\K\d+'; }

version_serving() { "/proc/$(daemon_of "$1")/exe" version | cut -d' ' -f2; }

# main_job DIR leaves a file behind, for holds_files.
main_job() {
	gpufs cp sample "$1/file"
	truncate -s +20M "$1/file"
	cmp -n "$(stat -c %s sample)" sample "$1/file"
	truncate -r sample "$1/file"
	holds_files "$1"
}

holds_files() { cmp sample "$1/file"; }

export CHECKOUT=$PWD
export -f same refused eventually daemon_of version_serving main_job holds_files
cd "$work"
head -c 3000000 /dev/urandom >sample
timeout 8m bash -euxo pipefail "$scenario" "${@:3}"
