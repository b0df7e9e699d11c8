#!/usr/bin/env bash
# Packs a program that was built for $GOARCH as DIR/gpufs_VERSION_ARCH.deb.
#
#   deb.sh PROGRAM GIT-DESCRIPTION DIR
set -euo pipefail
program=$1 version=$(packaging/version.sh "$2") dir=$3

umask 022
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"

packaging/files.sh install "$root" /usr "$program"
mv "$root"/usr/share/zsh/{site-functions,vendor-completions} # where Debian's zsh looks
gzip -9n "$root/usr/share/man/man1/gpufs.1"
install -D -m 644 -t "$root/usr/share/doc/gpufs" docs/*.md
install -D -m 644 packaging/debian/needrestart.conf "$root/etc/needrestart/conf.d/gpufs.conf"

size=$(du -sk "$root" | cut -f1)
install -D -t "$root/DEBIAN" packaging/debian/{postinst,postrm}
find "$root/etc" -type f -printf '/etc/%P\n' >"$root/DEBIAN/conffiles"
sed "s/@VERSION@/$version/; s/@ARCH@/$(go env GOARCH)/; s/@SIZE@/$size/" packaging/debian/control >"$root/DEBIAN/control"
dpkg-deb --root-owner-group -Zgzip --build "$root" "$dir"
