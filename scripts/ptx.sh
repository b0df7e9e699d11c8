#!/usr/bin/env bash
# Compiles kernels/cuda/*.cu to kernels/ptx/. With --check, fails if that would change anything.
set -euo pipefail

# One release keeps the output reproducible, and an old one keeps it loadable by old drivers.
readonly release=12.0
nvcc=${NVCC:-nvcc}
kernels=$(dirname "$0")/../kernels

die() {
	echo "ptx.sh: $*" >&2
	exit 1
}

[[ $* == "" || $* == --check ]] || die "usage: [NVCC=path] scripts/ptx.sh [--check]"
[[ $("$nvcc" --version) == *"release $release,"* ]] ||
	die "set NVCC to nvcc $release, such as conda-forge's cuda-nvcc=$release"

fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT
for source in "$kernels"/cuda/*.cu; do
	"$nvcc" -ptx -arch=compute_60 -std=c++17 -Werror all-warnings "$source" -o "$fresh/$(basename "$source" .cu).ptx"
done

if [[ $* == --check ]]; then
	diff -rq "$kernels/ptx" "$fresh" >&2 || die "the PTX is stale: run scripts/ptx.sh and commit the result"
else
	rm -f "$kernels"/ptx/*.ptx
	cp "$fresh"/*.ptx "$kernels/ptx/"
fi
