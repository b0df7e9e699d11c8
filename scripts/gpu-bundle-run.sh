#!/usr/bin/env bash
# The run.sh of a GPU bundle. GPUFS_TEST_GPU picks the GPU; the default is 0.
#
#   run.sh                                      the tests, then the benchmark
#   run.sh tests [PACKAGE]... [-test.FLAG]...   for example: tests tests -test.run=/gpu-vmm
#   run.sh bench [ARG]...                       gpufs bench
set -euo pipefail
bundle=$(cd "$(dirname "$0")" && pwd)

# The host's own tools come first: its fusermount3 is set-uid, and the bundle's works only for root.
export PATH=$PATH:$bundle/bin
export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$bundle/lib
export GPUFS_BIN=$bundle/bin/gpufs
export GPUFS_TEST_GPU=${GPUFS_TEST_GPU:-0}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# missing_programs prints those that TestPrograms would run and this host lacks, as a|b|c.
missing_programs() {
	local program
	{
		for program in git rsync sqlite3 fio; do
			command -v "$program" >/dev/null || echo "$program"
		done
		[[ -n ${GPUFS_TEST_PYTHON-} ]] || echo python
	} | paste -sd '|'
}

# test_package PACKAGE FLAG... prints one line for a package that passes, and more for one that fails.
test_package() {
	local package=$1 log=$work/log start=$SECONDS
	shift
	if ! (cd "$work/$package" && ./test -test.v -test.timeout=8m "$@") >"$log" 2>&1; then
		grep -vE '^ *(=== (RUN|PAUSE|CONT)|--- PASS)' "$log"
		echo "FAIL $package"
		return 1
	fi
	if grep -E -- '--- SKIP: .*(/gpu\b|GPU)' "$log"; then
		echo "FAIL $package skipped GPU tests"
		return 1
	fi
	grep -- '--- SKIP' "$log"
	echo "ok   $package: $(grep -c -- '--- PASS' "$log") tests in $((SECONDS - start)) s"
}

tests() {
	local packages=() missing package status=0
	local skip='/^host-(vmm|um)$' # make test covers these mounts, and GPU time is dear
	while (($#)) && [[ $1 != -* ]]; do
		packages+=("$1")
		shift
	done
	tar -C "$work" -xJf "$bundle/tests.tar.xz" || return
	((${#packages[@]})) || mapfile -t packages < <(find "$work" -type f -name test -printf '%P\n' | xargs dirname | sort)

	if [[ -z ${GPUFS_TEST_PYTHON-} ]] && python3 -c 'import numpy, safetensors' 2>/dev/null; then
		export GPUFS_TEST_PYTHON=python3
	fi
	missing=$(missing_programs)
	if [[ -n $missing ]]; then
		echo "Leaving out the tests of programs that this host lacks: $missing"
		skip+="|^TestPrograms$//^($missing)$"
	fi

	# One at a time, because some tests fill the GPU.
	for package in "${packages[@]}"; do
		test_package "$package" -test.skip="$skip" "$@" || status=1
	done
	return $status
}

bench() { "$GPUFS_BIN" bench --device "$GPUFS_TEST_GPU" "$@"; }

case ${1-all} in
all) tests && bench ;;
tests) tests "${@:2}" ;;
bench) bench "${@:2}" ;;
*) echo "usage: $0 [tests [PACKAGE]... [-test.FLAG]... | bench [ARG]...]" >&2 && exit 2 ;;
esac
