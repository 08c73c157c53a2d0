#!/usr/bin/env bash
# usage, as root: make-image.sh FOLDER MIRROR. Leaves root.img, vmlinuz and initrd.img in FOLDER, for tools/vm.sh.
set -euo pipefail
export PATH=/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C
umask 022

folder=$1 mirror=$2
packages=(
    linux-image-amd64 initramfs-tools systemd-sysv udev dbus dbus-user-session libpam-systemd bubblewrap
    python3-pytest python3-pytest-timeout python3-pytest-xdist python3-jsonschema python3-pip python3-venv
    git curl procps iproute2 make gcc libc6-dev nodejs vim-tiny less strace libcap2-bin
    openssl ca-certificates openssh-client openssh-server nginx tinyproxy-bin
)

# Not in FOLDER, where a leftover would be root's and the file system may forbid devices.
root=$(mktemp -d /var/tmp/cordon-vm-XXXXXX)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

put() { install -D -m "${2:-644}" /dev/stdin "$root/$1"; }

put etc/dpkg/dpkg.cfg.d/unsafe-io <<<force-unsafe-io
put etc/initramfs-tools/conf.d/small <<<MODULES=list
printf '%s\n' virtio_pci virtio_blk virtio_console ext4 9p 9pnet_virtio | put usr/share/initramfs-tools/modules.d/vm
debootstrap --variant=minbase --include="$(IFS=, && echo "${packages[*]}")" bookworm "$root" "$mirror"

put etc/hostname <<<cordon-vm
put etc/hosts <<<'127.0.0.1 localhost cordon-vm'
put etc/resolv.conf </dev/null
put etc/fstab <<<'share /mnt/share 9p ro,trans=virtio,cache=loose,msize=512000 0 0'
put etc/systemd/system/tests.service <<'END'
[Unit]
Requires=user@1000.service
After=user@1000.service systemd-user-sessions.service systemd-logind.service
RequiresMountsFor=/mnt/share
OnFailure=poweroff.target
SuccessAction=poweroff-immediate

[Service]
Type=oneshot
ExecStart=bash /mnt/share/checkout/tests/vm/guest.sh
StandardOutput=journal+console

[Install]
WantedBy=multi-user.target
END
put etc/systemd/system/user@.service.d/delegate.conf <<<$'[Service]\nDelegate=memory pids cpu'
put var/lib/systemd/linger/tester </dev/null
chroot "$root" useradd --uid 1000 --create-home --shell /bin/bash --groups systemd-journal tester
chroot "$root" systemctl enable tests.service
chroot "$root" systemctl mask nginx.service ssh.service getty.target timers.target e2scrub_reap.service \
    modprobe@drm.service
rm -rf "$root"/var/cache/apt/archives/*.deb "$root"/var/lib/apt/lists/*

rm -f "$folder/root.img"
mkfs.ext4 -q -d "$root" "$folder/root.img" 6G
install -m 644 "$root"/boot/vmlinuz-* "$folder/vmlinuz"
install -m 644 "$root"/boot/initrd.img-* "$folder/initrd.img"
chown --reference="$folder" "$folder"/{root.img,vmlinuz,initrd.img}
