#!/bin/sh
# Runs a command in a new root that has the system's programs and devices, and the named binds alone.
# It needs a user and a mount namespace of its own.
#
#   container.sh EMPTY-DIR [SOURCE:TARGET]... -- COMMAND...
set -eu
PATH=$PATH:/usr/sbin:/sbin
root=$1
shift
mount -t tmpfs tmpfs "$root"

bind() {
	if [ -d "$1" ]; then mkdir -p "$root$2"; else install -D /dev/null "$root$2"; fi
	mount --rbind "$1" "$root$2"
}

for dir in /bin /dev /etc /lib /lib64 /proc /sys /usr; do
	if [ -e "$dir" ]; then bind "$dir" "$dir"; fi
done
while [ "$1" != -- ]; do
	bind "${1%%:*}" "${1#*:}"
	shift
done
shift

cd "$root"
pivot_root . .
umount --lazy .
cd /
exec "$@"
