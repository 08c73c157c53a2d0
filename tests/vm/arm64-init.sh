#!/bin/bash
# The arm64 machine's pid 1. Its files are packages that were unpacked and never configured; see tools/arm64.sh.
set -u
export PATH=/usr/sbin:/usr/bin LANG=C.UTF-8

# bwrap cannot pivot away from the initramfs, but can from a mount of it.
if [[ ! -d /moved ]]; then
    mkdir /moved && mount --bind / /moved && cd /moved && mount --move . / && exec chroot . "$0"
    exit
fi

mkdir -p /proc /sys /dev /run /tmp /var/tmp /srv /root
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
# This kernel's tmpfs has no extended attributes for users. NVMe is the one kind of disk that needs no module.
until [[ -b /dev/nvme0n1 ]]; do sleep 0.1; done
mount -t ext4 /dev/nvme0n1 /srv
chmod 1777 /tmp /var/tmp
mkdir /dev/pts /dev/shm
mount -t devpts -o ptmxmode=666 devpts /dev/pts
mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
ln -s gcc /usr/bin/cc
cp /usr/share/base-passwd/passwd.master /etc/passwd
cp /usr/share/base-passwd/group.master /etc/group
echo '127.0.0.1 localhost' >/etc/hosts
ip link set lo up

cd /share/checkout/tests/e2e || exit
mapfile -d '' arguments </share/arguments
if ((${#arguments[@]} == 0)); then
    # The broker is put to work too, since its system calls have other numbers and structures here.
    arguments=(
        helper/test_helper.py
        ../vm/kernel_settings.py
        'broker/test_guard.py::test_no_way_'{changes_a_protected_or_denied_file,creates_a_protected_or_denied_name}'[user-abi'{2,-landlock}']'
        'broker/test_git_guard.py::test_everyday_git_works[user-abi]'
        broker/test_unix_sockets.py::test_datagrams_wait_for_a_slow_reader_and_keep_their_order
    )
fi

echo "Linux $(uname -rm), $(bwrap --version), a helper of $(stat -c %s /share/bin/sandbox-helper) bytes"
programs=(/share/bin/*)
# As root, so that the tests can be both root and an unprivileged user.
CORDON_PROGRAMS=$(IFS=: && echo "${programs[*]}") CORDON_TEST_VM=1 python3 -B -u -m pytest \
    -o addopts= --rootdir .. -q -p no:cacheprovider --timeout 300 "${arguments[@]}" 2>&1 </dev/null | cat
echo "pytest exited with ${PIPESTATUS[0]}"
# Setting a terminal waits until its output has been sent.
stty sane
echo o >/proc/sysrq-trigger
sleep 60
