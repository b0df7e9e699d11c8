# shellcheck shell=bash
# make install works from a fresh clone, and needs nothing of it afterwards.
git clone --quiet "file://$CHECKOUT" clone

make -C clone install DESTDIR="$PWD/staged" PREFIX=/opt/gpufs
grep -F '"/opt/gpufs/bin/gpufs" mount' staged/opt/gpufs/lib/systemd/system/gpufs@.service
make -C clone uninstall DESTDIR="$PWD/staged" PREFIX=/opt/gpufs
same "$(find staged -type f)" ''

make -C clone install
rm -rf clone
mkdir mnt
mount -t fuse.gpufs host mnt
main_job mnt
gpufs restart mnt
holds_files mnt
gpufs unmount mnt
