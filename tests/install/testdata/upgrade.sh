# shellcheck shell=bash
# Upgrading and removing the package keep every mount's files.
old=$1 next=$2
dpkg --install "$old"
gpufs doctor --device host

mkdir packaged $'odd name\n' private
cp /usr/bin/gpufs private-gpufs
gpufs mount --device host packaged
gpufs mount --device host $'odd name\n'
./private-gpufs mount --device host private
for dir in */; do main_job "$dir"; done
untouched=$(daemon_of private)
exec 3<packaged/file

dpkg --install "$next"
same "$(version_serving packaged)" v1.0.1
same "$(version_serving $'odd name\n')" v1.0.1
same "$(daemon_of private)" "$untouched"
cmp sample <&3
exec 3<&-

dpkg --purge gpufs
for dir in */; do
	holds_files "$dir"
	umount "$dir"
done
