# shellcheck shell=bash
# The unit, under a real service manager. That is a user's, which leaves the machine's settings alone.
old=$1 next=$2
hierarchy=$(findmnt --noheadings --first-only --output TARGET --types cgroup2) || exit 77
mkdir cgroups
mount --bind "$hierarchy" cgroups # the manager's view will cover the original
cgroup=$(mktemp -d "cgroups$(sed -n 's/^0:://p' /proc/self/cgroup)/gpufs-test-XXXXXX") || exit 77
emptied() { find "$cgroup" -depth -type d -delete; }
trap 'echo 1 >"$cgroup/cgroup.kill"; eventually emptied' EXIT

dpkg --install "$old"
unit=gpufs@run-my\\x2dgpu.service dir=/run/my-gpu
same "$(systemd-analyze verify --recursive-errors=no "/usr/lib/systemd/system/gpufs@.service:$unit" 2>&1)" ''

mkdir -p /run/systemd/system /run/user/0 /etc/gpufs/run home
cp /usr/lib/systemd/system/gpufs@.service /usr/lib/systemd/user
export XDG_RUNTIME_DIR=/run/user/0 HOME=$PWD/home
(
	echo $BASHPID >"$cgroup/cgroup.procs"
	exec unshare --cgroup sh -c 'mount -t cgroup2 cgroup2 /sys/fs/cgroup && exec /usr/lib/systemd/systemd --user --unit=paths.target'
) &
ctl() { systemctl --user "$@"; }
eventually ctl is-active paths.target
supervisor() { ctl show --value --property MainPID "$unit"; }
serves_without() { [[ ! -e /proc/$1 ]] && holds_files "$dir"; }

echo 'GPUFS_OPTIONS="--device host --size 0"' >/etc/gpufs/run/my-gpu.conf
refused ctl start "$unit"

echo 'GPUFS_OPTIONS="--device host --size 64M"' >/etc/gpufs/run/my-gpu.conf
ctl start "$unit"
mountpoint "$dir"
main_job "$dir"

daemon=$(daemon_of "$dir")
ctl reload "$unit"
serves_without "$daemon"

dpkg --install "$next"
same "$(version_serving "$dir")" v1.0.1
holds_files "$dir"

# The OOM killer would choose the daemon, and end it so.
daemon=$(daemon_of "$dir")
(($(<"/proc/$daemon/oom_score_adj") > $(<"/proc/$(supervisor)/oom_score_adj")))
kill -KILL "$daemon"
eventually serves_without "$daemon"

ctl stop "$unit"
refused mountpoint "$dir"
same "$(ctl show --value --property Result "$unit")" success

# The daemon carries on without its supervisor, and stopping still unmounts.
ctl start "$unit"
main_job "$dir"
killed=$(supervisor)
kill -KILL "$killed"
eventually serves_without "$killed"
ctl is-active "$unit"
ctl stop "$unit"
refused findmnt "$dir"
