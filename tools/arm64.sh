# shellcheck shell=bash disable=SC2154 # sourced by ./dev, which sets checkout, build and programs
# Cross-builds for aarch64 and runs tests on Debian's arm64 kernel. The arm64 packages are only unpacked,
# so this machine's own list of architectures stays as it is.

arm64_libraries=(
    musl-dev libcap-dev libssl-dev libidn2-dev libunistring-dev zlib1g-dev
    libboost1.81-dev libspdlog-dev libfmt-dev libcli11-dev libdtl-dev libtomlplusplus-dev
)
arm64_guest=(
    base-passwd bash dash coreutils diffutils findutils grep sed tar gzip mount util-linux procps iproute2
    bubblewrap git make gcc libc6-dev python3-pytest python3-pytest-timeout python3-jsonschema
)

need_arm64_tools() (
    # shellcheck disable=SC2317 # called by need_packages
    package_table() {
        cat <<'TABLE'
arm64 g++-aarch64-linux-gnu aarch64-linux-gnu-g++
arm64 qemu-system-arm       qemu-system-aarch64
arm64 cpio                  cpio
arm64 e2fsprogs             /sbin/mkfs.ext4
TABLE
    }
    need_packages arm64
)

# usage: arm64_apt STATE PROGRAM ARG... As on an arm64 machine with this one's sources and nothing installed.
arm64_apt() {
    "$2" -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=true \
        -o "Dir::State=$1" -o "Dir::State::Lists=$1/lists" -o "Dir::State::status=$1/status" -o "Dir::Cache=$1" \
        -o "Dir::Cache::Archives=$1/archives" -o "APT::Sandbox::User=$(id -un)" "${@:3}" </dev/null
}

# usage: unpack_into FOLDER DEB... With /usr merged, as Debian 12 has it.
unpack_into() {
    local name deb
    for name in bin sbin lib; do mkdir -p "$1/usr/$name" && ln -sfn "usr/$name" "$1/$name"; done
    for deb in "${@:2}"; do
        dpkg-deb --fsys-tarfile "$deb" | tar -C "$1" -x --keep-directory-symlink --no-same-owner \
            --exclude=./usr/share/{doc,info,locale,man} --exclude=./lib/modules
    done
}

# usage: pack_folder FOLDER. Prints it as an initramfs, all root's.
pack_folder() (
    cd "$1" && chmod -R a+rX . && find . -print0 | cpio --quiet --null --create --format=newc --owner=0:0
)

# usage: need_arm64_packages FOLDER. Leaves libraries/, vmlinuz and root.cpio there, anew when the lists change.
need_arm64_packages() {
    local apt=$1/apt wanted="${arm64_libraries[*]} ${arm64_guest[*]}" kernel
    if [[ -e $1/unpacked && $(<"$1/unpacked") == "$wanted" ]]; then return; fi
    command -v apt-get >/dev/null || die "the arm64 machine is made of Debian 12's packages, and needs apt"
    say "unpacking Debian's arm64 packages into $1"
    rm -rf "$apt" "$1"/{unpacked,libraries,root,build}
    mkdir -p "$apt"/{lists/partial,archives/partial,libraries,kernel}
    : >"$apt/status"
    arm64_apt "$apt" apt-get update >&2 || say "some package lists could not be updated"
    kernel=$(arm64_apt "$apt" apt-cache depends linux-image-cloud-arm64 | sed -n 's/^ *Depends: //p') || true
    {
        (cd "$apt/libraries" && arm64_apt "$apt" apt-get download "${arm64_libraries[@]}") &&
            (cd "$apt/kernel" && arm64_apt "$apt" apt-get download "$kernel") &&
            arm64_apt "$apt" apt-get install --download-only --yes --no-install-recommends "${arm64_guest[@]}"
    } >&2 || die "could not download the arm64 packages; apt's sources must offer Debian 12 for arm64"

    unpack_into "$1/libraries" "$apt"/libraries/*.deb
    unpack_into "$apt/kernel" "$apt"/kernel/*.deb
    mv "$apt"/kernel/boot/vmlinuz-* "$1/vmlinuz"
    unpack_into "$1/root" "$apt"/archives/*.deb
    # Bytecode is the same on every processor, and slow to make on an emulated one.
    /usr/bin/python3 -m compileall -qq -s "$1/root" -p / "$1"/root/usr/lib/python3* || true
    pack_folder "$1/root" >"$1/root.cpio"
    rm -rf "$apt" "$1/root"
    echo "$wanted" >"$1/unpacked"
}

# usage: build_arm64 FOLDER. The helper is as released; the other two are unoptimised, which halves the wait.
build_arm64() {
    local build=$1/build
    fetch_simdjson
    if [[ ! -e $build/build.ninja ]]; then
        printf "[constants]\npackages = '%s'\n" "$1/libraries" >"$1/packages.ini"
        quietly meson setup "$build" "$checkout" -Dtests=false -Doptimization=0 \
            --cross-file "$checkout/packaging/aarch64-linux-gnu.ini" --cross-file "$1/packages.ini"
    fi
    compile "${programs[@]}"
}

# usage: boot_arm64 FOLDER SECONDS. Prints the console, where the guest's last line has the tests' exit status.
boot_arm64() (
    cd "$1" || exit
    timeout --foreground --kill-after 10 "$2" qemu-system-aarch64 \
        -nodefaults -no-user-config -display none -no-reboot -nic none -accel tcg -smp 2 -m 3072 \
        -machine virt -cpu cortex-a72 -kernel vmlinuz -initrd initrd.cpio -serial stdio \
        -drive file=scratch.img,format=raw,if=none,id=scratch,cache=unsafe -device nvme,serial=1,drive=scratch \
        -append 'console=ttyAMA0 loglevel=1 panic=-1 mitigations=off rdinit=/share/checkout/tests/vm/arm64-init.sh' \
        </dev/null | sed -u 's/\r$//'
)

run_arm64_tests() {
    local vm=$build/arm64 seconds=${CORDON_VM_SECONDS:-1800} status=0 lock binaries
    need_packages build
    need_arm64_tools
    mkdir -p "$vm"
    exec {lock}>"$vm/lock"
    flock --nonblock "$lock" || { say "waiting for another virtual machine to end" && flock "$lock"; }
    need_arm64_packages "$vm"
    build_arm64 "$vm"

    binaries=("${programs[@]/#/$vm/build/}")
    CORDON_PROGRAMS=$(IFS=: && echo "${binaries[*]}") fill_vm_share "$vm/overlay/share" "$@"
    aarch64-linux-gnu-strip "$vm"/overlay/share/bin/*
    { cat "$vm/root.cpio" && pack_folder "$vm/overlay"; } >"$vm/initrd.cpio"
    quietly /sbin/mkfs.ext4 -F "$vm/scratch.img" 2G

    say "booting"
    boot_arm64 "$vm" "$seconds" | tee "$vm/test.log" || status=$?
    rm "$vm"/{initrd.cpio,scratch.img}
    if ((status == 124)); then say "stopped the virtual machine after $seconds s (CORDON_VM_SECONDS)"; fi
    grep -qx 'pytest exited with 0' "$vm/test.log" || status=1
    sed 's/^==* //' "$vm/test.log" | awk -v status="$status" -f "$checkout/tools/count-tests.awk"
}
