# shellcheck shell=bash
# mount(8) finds the helper, with the device as the source or as an option.
dpkg --install "$1"
mkdir mnt

env -i "$(command -v mount)" -nv -t fuse.gpufs -o size=64M host mnt
main_job mnt
same "$(df --output=size -BM mnt | tail -1 | xargs)" 64M
umount mnt

echo "gpufs $PWD/mnt fuse.gpufs defaults,nofail,device=host,mode=1777,x-systemd.mount-timeout=30 0 0" >/etc/fstab
mount --all
mount --all # finds it mounted
same "$(stat -c %a mnt)" 1777
umount mnt

mount --fake mnt
refused mount -o colour=red mnt
refused mountpoint mnt
mount -s -o colour=red mnt
umount mnt

# An ordinary user mounts what fstab allows, where /dev/fuse is open to all.
mknod -m 666 fuse c 10 229
mount --bind fuse /dev/fuse
install -d -o nobody /run/mine
echo "host /run/mine fuse.gpufs user,noauto 0 0" >/etc/fstab
(cd / && setpriv --reuid nobody --regid nogroup --clear-groups sh -ec \
	'mount /run/mine; touch /run/mine/file; gpufs unmount /run/mine')
