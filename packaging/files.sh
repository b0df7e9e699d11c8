#!/usr/bin/env bash
# The one list of installed files, for make install, make uninstall and the Debian package.
#
#   files.sh install DESTDIR PREFIX PROGRAM
#   files.sh uninstall DESTDIR PREFIX
set -euo pipefail
action=$1 destdir=$2 prefix=${3%/} program=${4-}
prefix=${prefix/#\~/$HOME} # make leaves a tilde as it is
[[ $prefix == /* || -z $prefix ]] || prefix=$PWD/$prefix

# mount(8) looks for helpers in /sbin alone. Other prefixes are private, or /usr, whose sbin is the same.
helpers=$prefix/sbin
[[ $prefix != /usr/local ]] || helpers=/sbin

# entry MODE PATH COMMAND... stands for a file that holds what the command prints.
entry() {
	local mode=$1 path=$destdir$2
	if [[ $action == uninstall ]]; then
		rm -f "$path"
		return
	fi
	mkdir -p "$(dirname "$path")"
	# A rename leaves running mounts their program, and never shows a restart half of the new one.
	"${@:3}" >"$path.new"
	chmod "$mode" "$path.new"
	mv -f "$path.new" "$path"
}

configure() { sed "s|@PREFIX@|$prefix|g" "packaging/$1"; }

# The program being installed may be for another architecture.
generate() { GOARCH='' CGO_ENABLED=0 go run -trimpath ./cmd/gpufs generate "$1"; }

umask 022
entry 755 "$prefix/bin/gpufs" cat "$program"
entry 755 "$helpers/mount.fuse.gpufs" configure mount.fuse.gpufs
entry 644 "$prefix/lib/systemd/system/gpufs@.service" configure gpufs@.service
entry 644 "$prefix/share/man/man1/gpufs.1" generate man
entry 644 "$prefix/share/bash-completion/completions/gpufs" generate bash
entry 644 "$prefix/share/zsh/site-functions/_gpufs" generate zsh
entry 644 "$prefix/share/fish/vendor_completions.d/gpufs.fish" generate fish
