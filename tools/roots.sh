# shellcheck shell=bash disable=SC2154 # sourced by ./dev, which sets checkout and build
# Installs cordon in each way, as a newcomer would, in fresh Debian systems. tests/roots has what runs inside.

# A release's packages are built on this, the oldest system that can build cordon.
packaging_release=bookworm
all_root_checks=(bookworm:{source,tarball,deb} trixie:{source,tarball,deb} bullseye:too-old)

need_root_packages() (
    # shellcheck disable=SC2317 # called by need_packages
    package_table() {
        cat <<'END'
roots debootstrap            /usr/sbin/debootstrap
roots debian-archive-keyring /usr/share/keyrings/debian-archive-keyring.gpg
roots git                    git
END
    }
    need_packages roots
)

# usage: with_scratch_root COMMAND ARG... Its first argument is an empty folder. Mounts in that exist only in
# namespaces that have ended by the time that it is removed.
with_scratch_root() (
    scratch=$(mktemp -d /var/tmp/cordon-root-XXXXXX)
    trap 'grep -qF " $scratch" /proc/self/mountinfo || as_root rm -rf --one-file-system "$scratch"' EXIT
    chmod 755 "$scratch"
    "$1" "$scratch" "${@:2}"
)

# usage: bootstrap_root ROOT RELEASE
bootstrap_root() {
    local root=$1
    shift
    local mirror proxy=${http_proxy:-} recipe=$checkout/tests/roots/bootstrap folder=$build/roots/$1
    if cmp -s "$recipe" "$folder/recipe"; then return; fi
    mirror=$(debian_mirror)
    eval "$(apt-config shell proxy Acquire::http::Proxy 2>/dev/null)"
    mkdir -p "$folder"
    with_progress "bootstrapping $1" quietly as_root env "http_proxy=$proxy" \
        unshare --mount --pid --fork --kill-child --mount-proc "$recipe" "$1" "$mirror" "$root" "$folder/root.tar"
    cp "$recipe" "$folder/recipe"
}

# usage: fill_root_share RELEASE CHECK FOLDER. What the check starts from.
fill_root_share() {
    cp "$checkout"/tests/roots/{check,main-job} "$3"
    # So that apt reaches its mirror inside as it does here.
    apt-config dump | grep -iE '^Acquire::(https?::Proxy|Check-)' >"$3/apt.conf" || true
    if [[ -n ${http_proxy:-} ]]; then echo "Acquire::http::Proxy \"$http_proxy\";" >>"$3/apt.conf"; fi
    if [[ $2 == source ]]; then
        git init --quiet --bare --initial-branch=main "$3/cordon.git"
        git -C "$3/cordon.git" fetch --quiet --depth=1 "$checkout" HEAD:main
        return
    fi
    [[ -d $build/roots/$packaging_release/packages ]] || die "run ./dev roots $packaging_release:source first"
    cp -r "$build/roots/$packaging_release/packages" "$3/released"
    if [[ $1 != "$packaging_release" && -d $build/roots/$1/packages ]]; then cp -r "$build/roots/$1/packages" "$3/own"; fi
}

# usage: check_in_root ROOT RELEASE CHECK
check_in_root() {
    local root=$1
    shift
    local folder=$build/roots/$1
    mkdir "$root/share"
    fill_root_share "$1" "$2" "$root/share"
    chmod -R a+rX "$root/share"
    as_root tar -C "$root" --extract --numeric-owner --file "$folder/root.tar"
    as_root "$checkout/tests/roots/enter" "$root" /share/check "$2" </dev/null 2>&1 | tee "$folder/$2.log" ||
        die "$1:$2 failed; see $folder/$2.log"
    if [[ $2 == source ]]; then
        rm -rf "$folder/packages"
        cp -r "$root/share/built" "$folder/packages"
    fi
}

# usage: run_root_checks [RELEASE:CHECK...]
run_root_checks() {
    local each checks=("$@")
    if (($# == 0)); then checks=("${all_root_checks[@]}"); fi
    for each in "${checks[@]}"; do
        [[ $each =~ ^[a-z]+:(bootstrap|source|tarball|deb|too-old)$ ]] ||
            die "there is no check $each; there are ${all_root_checks[*]}, and the same for other releases"
    done
    need_root_packages
    as_root true
    for each in "${checks[@]}"; do
        with_scratch_root bootstrap_root "${each%:*}"
        if [[ $each != *:bootstrap ]]; then with_scratch_root check_in_root "${each%:*}" "${each#*:}"; fi
        say "$each passed"
    done
}
