#!/bin/busybox sh
# The first process of every guest. /jobs is written for each boot.
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /tmp /root /etc /usr
ln -s /bin /usr/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts
mount -t devpts devpts /dev/pts
mount -t tracefs tracefs /sys/kernel/tracing
mount -t cgroup2 cgroup2 /sys/fs/cgroup
ln -s /proc/self/fd /dev/fd
chmod 1777 /tmp
chmod 755 /
echo 'root:x:0:0::/root:/bin/sh' >/etc/passwd
echo 'nobody:x:65534:65534::/tmp:/bin/sh' >>/etc/passwd

# Until a controller is enabled, opening a cgroup event fails with ENOENT.
echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
cd /proc/sys/kernel || exit
echo 2 >perf_event_paranoid
# Emulated interrupts are slow, and the kernel would answer by lowering the sampling limit.
echo 0 >perf_cpu_time_max_percent
if [ -e perf_user_access ]; then echo 1 >perf_user_access; fi
cd / || exit
ulimit -H -n 524288

export PATH=/usr/local/bin:/bin HOME=/root TERM=dumb RUST_TEST_THREADS=1
# The host reads these marks; see machine.rs.
job() {
    (cd "$1" && shift && exec env "$@") </dev/null
    echo "@@lab status $?"
}
. /jobs
echo "@@lab finished"
poweroff -f
