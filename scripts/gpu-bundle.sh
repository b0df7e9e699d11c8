#!/usr/bin/env bash
# Packs bin/gpufs and the GPU tests into one folder, for a GPU host that has no Go and no network.
set -euo pipefail
cd "$(dirname "$0")/.."
bundle=$1

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir "$stage"/{bin,lib,tests}

# A test can reach a GPU only through devicetest.
packages_with_gpu_tests() {
	go list -test -f '{{range .Deps}}{{if eq . "gpufs/device/devicetest"}}{{$.ImportPath}}{{end}}{{end}}' ./... |
		sed -n 's|^gpufs/\([^ ]*\)\.test$|\1|p'
}

# The C library is left to the host: it has to match the host's loader and the driver.
add_program() {
	local path
	path=$(command -v "$1")
	install -m 0755 "$path" "$stage/bin"
	ldd "$path" | awk '$2 == "=>" && $1 !~ /^libc\.so/ { print $3 }' | xargs -r install -m 0644 -t "$stage/lib"
}

for package in $(packages_with_gpu_tests); do
	CGO_ENABLED=0 go test -c -trimpath -ldflags '-s -w' -o "$stage/tests/$package/test" "./$package"
	if [[ -d $package/testdata ]]; then cp -r "$package/testdata" "$stage/tests/$package"; fi
done
for program in fusermount3 setfattr getfattr; do
	add_program "$program"
done

rm -rf "$bundle"
mkdir -p "$bundle"
cp -r "$stage"/{bin,lib} "$bundle"
cp bin/gpufs "$bundle/bin"
install -m 0755 scripts/gpu-bundle-run.sh "$bundle/run.sh"
# The test binaries are mostly the same code, which a dictionary larger than one of them stores once.
tar -C "$stage/tests" -c . | xz --lzma2=preset=1,dict=32MiB >"$bundle/tests.tar.xz"
du -sh "$bundle"
