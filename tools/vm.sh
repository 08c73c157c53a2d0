# shellcheck shell=bash disable=SC2154 # sourced by ./dev, which sets checkout, build and programs
# Runs tests in a Debian 12 virtual machine: an old kernel, cgroup v2 only, and a real systemd --user.

need_vm_packages() (
    # shellcheck disable=SC2317 # called by need_packages
    package_table() {
        cat <<'END'
vm qemu-system-x86        qemu-system-x86_64
vm debootstrap            /usr/sbin/debootstrap
vm debian-archive-keyring /usr/share/keyrings/debian-archive-keyring.gpg
vm e2fsprogs              /sbin/mkfs.ext4
END
    }
    need_packages vm
)

listed_debian_mirror() {
    # shellcheck disable=SC2016 # apt's own placeholder
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 2>/dev/null | sed -n '/^\(https\?\|file\):/{p;q}'
}

debian_mirror() {
    local mirror=${CORDON_VM_MIRROR:-$(listed_debian_mirror)}
    if [[ -z $mirror ]]; then
        as_root apt-get update -qq >&2 </dev/null || true
        mirror=$(listed_debian_mirror) || true
    fi
    [[ -n $mirror ]] || die "apt's sources name no Debian mirror; set CORDON_VM_MIRROR to one"
    echo "$mirror"
}

# usage: need_vm_image FOLDER. It is made again when its recipe changes.
need_vm_image() {
    local recipe=$checkout/tests/vm/make-image.sh mirror proxy=${http_proxy:-}
    if cmp -s "$recipe" "$1/recipe"; then return; fi
    mirror=$(debian_mirror)
    eval "$(apt-config shell proxy Acquire::http::Proxy 2>/dev/null)"
    say "making the virtual machine's image, which takes a few minutes"
    rm -f "$1/recipe"
    # Its own namespaces take debootstrap's mounts and processes with them, however it ends.
    as_root env "http_proxy=$proxy" unshare --mount --pid --fork --kill-child --mount-proc \
        bash "$recipe" "$1" "$mirror" >"$1/image.log" 2>&1 </dev/null ||
        die "could not make the image; $1/image.log ends:"$'\n'"$(tail -n 20 "$1/image.log")"
    cp "$recipe" "$1/recipe"
}

# usage: fill_vm_share FOLDER [PYTEST_ARG...]. Copies, so that the guest's user can read them whoever owns the checkout.
fill_vm_share() {
    local share=$1 binaries=("${programs[@]/#/$build/}")
    shift
    if [[ -n ${CORDON_PROGRAMS:-} ]]; then IFS=: read -ra binaries <<<"$CORDON_PROGRAMS"; fi
    rm -rf "$share"
    mkdir -p "$share/bin" "$share/checkout"
    install -t "$share/bin" "${binaries[@]}" || die "could not copy the programs"
    tar -C "$checkout" -c --anchored --exclude=./.git --exclude='./build*' --exclude=./subprojects . |
        tar -C "$share/checkout" -x
    if (($#)); then printf '%s\0' "$@"; fi >"$share/arguments"
    chmod -R a+rX "$share"
}

# usage: boot_vm FOLDER SECONDS. Prints what the tests print; the guest writes their exit status to FOLDER/status.
boot_vm() (
    cd "$1" || exit
    exec timeout --foreground --kill-after 10 "$2" qemu-system-x86_64 \
        -nodefaults -no-user-config -display none -no-reboot -nic none -accel tcg -smp 2 -m 2048 \
        -kernel vmlinuz -initrd initrd.img \
        -append 'root=/dev/vda rw console=ttyS0 panic=-1 mitigations=off cgroup_no_v1=all' \
        -drive file=root.img,format=raw,if=virtio,snapshot=on \
        -virtfs local,path=share,mount_tag=share,security_model=none,readonly=on \
        -serial file:console.log -device virtio-rng -device virtio-serial \
        -chardev file,id=output,path=/dev/stdout -device virtserialport,chardev=output,name=output \
        -chardev file,id=status,path=status -device virtserialport,chardev=status,name=status </dev/null
)

run_vm_tests() {
    local vm=$build/vm seconds=${CORDON_VM_SECONDS:-1800} status=0 lock
    [[ $(uname -m) == x86_64 ]] || die "the virtual machine runs x86-64 programs only"
    if [[ -z ${CORDON_PROGRAMS:-} ]]; then build_programs; fi
    need_vm_packages
    mkdir -p "$vm"
    exec {lock}>"$vm/lock"
    flock --nonblock "$lock" || { say "waiting for another virtual machine to end" && flock "$lock"; }
    need_vm_image "$vm"
    fill_vm_share "$vm/share" "$@"

    say "booting; the console goes to $vm/console.log"
    : >"$vm/status"
    boot_vm "$vm" "$seconds" | tee "$vm/test.log" || status=$?
    if ((status == 124)); then
        say "stopped the virtual machine after $seconds s (CORDON_VM_SECONDS)"
    elif [[ ! -s $vm/status ]]; then
        say "the virtual machine ended before the tests did; its console ends:"$'\n'"$(tail -n 20 "$vm/console.log")"
    fi
    [[ $(<"$vm/status") == 0 ]] || status=1
    # With -v, pytest frames its closing line.
    sed 's/^==* //' "$vm/test.log" | awk -v status="$status" -f "$checkout/tools/count-tests.awk"
}
