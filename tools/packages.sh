# shellcheck shell=bash disable=SC2154 # sourced by ./dev, which sets checkout and build
# What a checkout needs from the distribution, npm and conda-forge.

# Purpose, Debian package, and a file that shows that it (or something as good) is there.
# A path is tested as a glob; a bare name is looked for on PATH. Of several, one is enough.
package_table() {
    cat <<'END'
build g++               g++
build meson             meson
build ninja-build       ninja
build pkg-config        pkg-config
build bubblewrap        bwrap
build musl-dev          /usr/lib/*-linux-musl/rcrt1.o /usr/*-linux-musl/lib*/rcrt1.o /usr/lib/musl/lib/rcrt1.o
build libcap-dev        /usr/include/sys/capability.h
build libboost1.81-dev  /usr/include/boost/asio/experimental/channel_traits.hpp
build libspdlog-dev     /usr/include/spdlog/spdlog.h
build libcli11-dev      /usr/include/CLI/CLI.hpp
build libssl-dev        /usr/include/openssl/ssl.h
build libidn2-dev       /usr/include/idn2.h
build libunistring-dev  /usr/include/unistr.h
build libtomlplusplus-dev /usr/include/toml++/toml.h
build libdtl-dev        /usr/include/dtl/dtl.hpp
build zlib1g-dev        /usr/include/zlib.h
build make              make
install lowdown         lowdown
package dpkg-dev        dpkg-shlibdeps
test  lowdown           lowdown
test  musl-tools        musl-gcc
test  dpkg-dev          dpkg-shlibdeps
test  man-db            /usr/bin/mandb
test  bash-completion   /usr/share/bash-completion/bash_completion
test  zsh               /usr/bin/zsh
test  catch2            /usr/include/catch2
test  libseccomp-dev    /usr/include/seccomp.h
test  python3-pytest    /usr/lib/python3*/*-packages/pytest
test  python3-pytest-xdist /usr/lib/python3*/*-packages/xdist
test  python3-jsonschema /usr/lib/python3*/*-packages/jsonschema
test  python3-pip       /usr/bin/pip3
test  python3-venv      /usr/lib/python3*/ensurepip
test  git               /usr/bin/git
test  git-lfs           /usr/bin/git-lfs
test  curl              /usr/bin/curl
test  libnss-wrapper    /usr/lib/*/libnss_wrapper.so
test  procps            /usr/bin/ps
test  iproute2          /bin/ip
test  vim-tiny          /usr/bin/vi
test  tmux              /usr/bin/tmux
test  cmake             /usr/bin/cmake
test  sqlite3           /usr/bin/sqlite3
test  strace            /usr/bin/strace
test  nodejs            /usr/bin/node
test  npm               /usr/bin/npm
test  default-jdk-headless /usr/bin/javac
test  maven             /usr/bin/mvn
test  cargo             /usr/bin/cargo
test  golang-go         /usr/bin/go
test  openssl           /usr/bin/openssl
test  openssh-client    /usr/bin/ssh
test  tinyproxy-bin     /usr/bin/tinyproxy
test  libcap2-bin       /sbin/setcap
test  libwrap0          /usr/lib/*/libwrap.so.0
test  libsecret-tools   /usr/bin/secret-tool
test  dbus-daemon       /usr/bin/dbus-daemon
test  libgcr-base-3-1   /usr/lib/*/libgcr-base-3.so.1
test  podman            /usr/bin/podman
test  runc              /usr/*bin/runc
test  uidmap            /usr/bin/newuidmap
test  clang             /usr/bin/clang
test  lld               /usr/bin/wasm-ld
test  wasi-libc         /usr/lib/wasm32-wasi/libc.a
test  libclang-rt-dev-wasm32 /usr/lib/llvm-*/lib/clang/*/lib/wasi/libclang_rt.builtins-wasm32.a
clients python3-setuptools /usr/lib/python3*/*-packages/setuptools
clients python3-wheel   /usr/lib/python3*/*-packages/wheel
clients nodejs          node
clients npm             npm
test  python3-setuptools /usr/lib/python3*/*-packages/setuptools
test  python3-wheel     /usr/lib/python3*/*-packages/wheel
test  mypy              /usr/bin/mypy
soak  chromium          /usr/bin/chromium
fuzz  clang-22          clang++-22
fuzz  libclang-rt-22-dev /usr/lib/llvm-22/lib/clang/22/lib/*/libclang_rt.fuzzer*.a
fuzz  lld               ld.lld
lint  clang-format-19   clang-format-19
lint  clang-22          clang++-22
lint  clang-tidy-22     clang-tidy-22
lint  shellcheck        shellcheck
lint  flake8            /usr/bin/flake8
lint  mypy              /usr/bin/mypy
END
}

is_present() {
    local proof proofs
    read -ra proofs <<<"$1"
    for proof in "${proofs[@]}"; do
        if [[ $proof == /* ]]; then compgen -G "$proof"; else command -v "$proof"; fi >/dev/null && return
    done
    return 1
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        die "there is no sudo here; run this as root, then try again: $*"
    fi
}

# usage: need_packages PURPOSE...
need_packages() {
    need_debian_packages "$@"
    if [[ " $* " == *" test "* || " $* " == *" lint "* ]]; then need_node_packages node; fi
    if [[ " $* " == *" test "* || " $* " == *" lint "* ]]; then need_node_packages frameworks; fi
    if [[ " $* " == *" test "* && " $* " != *" lint "* ]]; then need_wasmer; fi
}

# Debian has no WASI runtime. Without one the other tests still run, and those that need it fail.
need_wasmer() {
    local installer target=$build/wasmer
    if [[ -x $target/bin/wasmer ]]; then return; fi
    installer=$(type -P micromamba || type -P mamba || type -P conda || true)
    if [[ -n $installer ]]; then
        say "installing wasmer into $target"
        "$installer" create --quiet --yes --prefix "$target" --override-channels --channel conda-forge 'wasmer=7' \
            >&2 </dev/null || say "could not install wasmer"
    elif ! is_present wasmer; then
        say "the WebAssembly tests will fail: put wasmer 7 on PATH, or micromamba or conda to install it with"
    fi
}

# The copy of the lock file in node_modules shows that an installation was finished, and of what.
# usage: need_node_packages FOLDER, which is beneath both tools and the build folder
need_node_packages() {
    local source=$checkout/tools/$1 target=$build/$1
    if cmp -s "$source/package-lock.json" "$target/node_modules/.installed"; then return; fi
    say "installing the npm packages into $target"
    mkdir -p "$target"
    cp "$source"/package{,-lock}.json "$target"
    (cd "$target" && npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier --include=dev --loglevel=error) \
        >&2 </dev/null || die "could not install the npm packages"
    cp "$source/package-lock.json" "$target/node_modules/.installed"
}

need_debian_packages() {
    local purpose package proof missing=()
    while read -r purpose package proof; do
        if [[ " $* " == *" $purpose "* ]] && ! is_present "$proof"; then missing+=("$package"); fi
    done < <(package_table)
    if ((${#missing[@]} == 0)); then return; fi

    if ! command -v apt-get >/dev/null; then
        die "install what your distribution has for these Debian packages, then try again: ${missing[*]}"
    fi
    say "installing ${missing[*]}"
    local terse=(-q -o Dpkg::Use-Pty=0)
    if is_terminal; then terse=(-o Dpkg::Progress-Fancy=1); fi
    as_root apt-get "${terse[@]}" update >&2 </dev/null || say "some package lists could not be updated"
    # Releases after Debian 12 have a new enough Boost under the plain name.
    if [[ $(apt-cache madison libboost1.81-dev) != *Packages* ]]; then
        missing=("${missing[@]/libboost1.81-dev/libboost-dev}")
    fi
    as_root env DEBIAN_FRONTEND=noninteractive apt-get "${terse[@]}" install -y --no-install-recommends "${missing[@]}" \
        >&2 </dev/null || die "could not install ${missing[*]}"
}

# Copies the system's package sources into a folder, turned into sources of source packages.
as_source_lists() {
    local file
    for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
        if [[ -r $file ]]; then
            sed -E 's/^deb /deb-src /; s/^Types:.*/Types: deb-src/' "$file" >"$1/${file##*/}"
        fi
    done
}

# Without package lists, apt knows no labels, and a mirror is told by its name.
debian_mirrors() {
    # shellcheck disable=SC2016 # apt's own placeholder
    local format='$(REPO_URI)'
    {
        apt-get indextargets --format "$format" 'Label: Debian'
        apt-get indextargets --format "$format" --no-release-info | grep '/debian/$'
    } 2>/dev/null | awk '!seen[$0]++'
}

# Debian's mirrors hold the same bytes as the release that the wrap names, and are in reach wherever packages are.
# meson checks the hash either way, and downloads the release if this finds nothing.
fetch_simdjson() {
    local wrap=$checkout/subprojects/simdjson.wrap cache=$checkout/subprojects/packagecache name hash
    local mirror pooled downloads
    name=$(sed -n 's/^source_filename = //p' "$wrap")
    hash=$(sed -n 's/^source_hash = //p' "$wrap")
    if [[ -e $cache/$name || ! -x /usr/lib/apt/apt-helper ]]; then return; fi

    pooled=${name%.tar.gz}
    pooled=pool/main/s/simdjson/${pooled/-/_}.orig.tar.gz
    # apt downloads as a user of its own, who may not reach the checkout.
    downloads=$(mktemp -d)
    if ((EUID == 0)); then chown _apt "$downloads" || true; fi
    for mirror in $(debian_mirrors); do
        if with_progress "fetching the source of simdjson" /usr/lib/apt/apt-helper -qq -o Acquire::Retries=1 \
            download-file "$mirror$pooled" "$downloads/$name" "SHA256:$hash"; then
            install -D -m 644 "$downloads/$name" "$cache/$name"
            break
        fi
    done
    rm -rf "$downloads"
}

# Installing these would start them as services, some open to the network. The tests need only the programs.
unpack_servers() {
    local package program downloads
    for package in nginx:sbin/nginx openssh-server:sbin/sshd gnome-keyring:bin/gnome-keyring-daemon; do
        program=usr/${package#*:} package=${package%:*}
        if [[ -x /$program || -x $1/$program ]]; then continue; fi
        command -v apt-get >/dev/null || die "install what your distribution has for $package, then try again"
        say "unpacking $package into $1"
        downloads=$(mktemp -d)
        chmod 755 "$downloads"
        if ! (cd "$downloads" && apt-get download -qq "$package") 2>/dev/null; then
            as_root apt-get update -qq >&2 </dev/null || true
            (cd "$downloads" && apt-get download -qq "$package") || die "could not download $package"
        fi
        dpkg-deb --extract "$downloads"/*.deb "$1"
        rm -rf "$downloads"
    done
}
