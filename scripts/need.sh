#!/usr/bin/env bash
# Installs tools that are missing, and does nothing when they are there.
#
#   need.sh debian PROGRAM...     from Debian's or Ubuntu's packages
#   need.sh golangci-lint DIR     with go install
#   need.sh python|nvcc DIR       as a conda-forge environment
set -euo pipefail

die() {
	echo "$*" >&2
	exit 1
}

have() { command -v "$1" >/dev/null; }

packages_of() {
	case $1 in
	fusermount3) echo fuse3 ;;
	setfattr) echo attr ;;
	gcc) echo gcc libc6-dev ;;
	xz) echo xz-utils ;;
	*) echo "$1" ;;
	esac
}

debian() {
	local program missing=() as_root=()
	for program; do
		have "$program" || read -ra missing <<<"${missing[*]} $(packages_of "$program")"
	done
	((${#missing[@]})) || return 0

	have apt-get || die "Install your system's equivalent of these Debian packages: ${missing[*]}"
	if ((EUID != 0)); then
		have sudo || die "As root, run: apt-get install ${missing[*]}"
		as_root=(sudo)
	fi
	echo "Installing ${missing[*]}"
	"${as_root[@]}" apt-get update -qq
	"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

golangci_lint() {
	have golangci-lint || GOBIN=$1 go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
}

# conda_forge DIR PROGRAM PACKAGE... makes an environment in DIR, unless PROGRAM is already in it.
conda_forge() {
	local dir=$1 program=$2
	shift 2
	[[ -x $dir/bin/$program ]] && return
	have micromamba || die "Install micromamba and try again: it fetches $* from conda-forge."
	echo "Installing $* into $dir"
	micromamba create --yes --quiet --prefix "$dir" --channel conda-forge "$@"
}

case ${1-} in
debian) debian "${@:2}" ;;
golangci-lint) golangci_lint "$2" ;;
python) conda_forge "$2" pytest python=3.12 pytorch-cpu safetensors numpy pytest ruff mypy pip setuptools ;;
nvcc) conda_forge "$2" nvcc cuda-nvcc=12.0 ;; # newer PTX is refused by older drivers
*) die "usage: $0 debian PROGRAM... | golangci-lint DIR | python DIR | nvcc DIR" ;;
esac
