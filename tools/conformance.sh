# shellcheck shell=bash disable=SC2154 # sourced by ./dev, which sets checkout and build
# Fetches other projects' test suites and tools, for tests/conformance to run outside the sandbox and inside.

conformance_names=(cpython git libuv go-os npm pnpm yarn bun uv pip cargo go maven postgresql)

# As package_table, with a suite's name for the purpose.
conformance_package_table() {
    cat <<'END'
all        bubblewrap      bwrap
all        iproute2        /bin/ip
all        git             /usr/bin/git
all        python3         /usr/bin/python3
git        gcc             gcc
git        make            make
git        zlib1g-dev      /usr/include/zlib.h
libuv      gcc             gcc
libuv      make            make
libuv      cmake           /usr/bin/cmake
go-os      golang-go       /usr/bin/go
npm        npm             /usr/bin/npm
pnpm       npm             /usr/bin/npm
yarn       npm             /usr/bin/npm
bun        npm             /usr/bin/npm
pip        python3-venv    /usr/lib/python3*/ensurepip
pip        python3-pip     /usr/bin/pip3
cargo      cargo           /usr/bin/cargo
go         golang-go       /usr/bin/go
maven      maven           /usr/bin/mvn
maven      default-jdk-headless /usr/bin/javac
maven      libmaven-compiler-plugin-java /usr/share/maven-repo/org/apache/maven/plugins/maven-compiler-plugin
maven      libmaven-resources-plugin-java /usr/share/maven-repo/org/apache/maven/plugins/maven-resources-plugin
maven      junit5          /usr/share/maven-repo/org/junit/junit-bom
postgresql postgresql      /usr/lib/postgresql/*/bin/initdb
END
}

# Each fetch_* function starts in an empty folder, and leaves what the suite needs in ./kept.

# usage: unpack_debian_source PACKAGE. Upstream's release, without Debian's patches, into ./source.
unpack_debian_source() {
    mkdir -p apt/sources apt/lists/partial source
    as_source_lists apt/sources
    local private=(-qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$PWD/apt/sources"
        -o "Dir::State::Lists=$PWD/apt/lists" -o "Dir::Cache=$PWD/apt")
    quietly apt-get "${private[@]}" update
    quietly apt-get "${private[@]}" source --download-only "$1"
    tar -xf "$1"_*.orig.tar.?z -C source --strip-components 1
}

# With an interpreter of its own: the tests need their very release, and installing them would upgrade the system's.
fetch_cpython() {
    local python package
    python=$(/usr/bin/python3 -c 'import sys; print("python%d.%d" % sys.version_info[:2])')
    quietly apt-get download "$python-minimal" "lib$python"-{minimal,stdlib,testsuite}
    for package in *.deb; do dpkg-deb --extract "$package" kept; done
    ln -s "$python" kept/usr/bin/python3
}

# Only the tests' helpers are built. The git that they test is the system's.
fetch_git() {
    unpack_debian_source git
    quietly make -C source -j "$(nproc)" CFLAGS=-O0 NO_CURL=1 NO_EXPAT=1 NO_GETTEXT=1 NO_OPENSSL=1 NO_TCLTK=1 \
        GIT-BUILD-OPTIONS t/helper/test-tool t/helper/test-fake-ssh
    quietly make -C source/templates
    find source -name '*.[oa]' -not -path 'source/t/t[0-9]*' -delete
    mv source kept
}

fetch_libuv() {
    unpack_debian_source libuv1
    quietly cmake -S source -B built -DLIBUV_BUILD_TESTS=ON
    quietly cmake --build built --parallel "$(nproc)" --target uv_run_tests_a
    mkdir -p kept/test
    mv built/uv_run_tests_a kept
    mv source/test/fixtures kept/test
}

fetch_go-os() {
    local package
    mkdir kept
    cp -RL "$(/usr/bin/go env GOROOT)/src/os" kept
    for package in os os/exec os/signal os/user; do
        quietly env GOCACHE="$PWD/cache" GOPROXY=off /usr/bin/go test -c -vet=off -o "kept/$package/tests" "$package"
    done
}

install_from_npm() {
    quietly npm install --global --prefix "$PWD/kept" --ignore-scripts --no-audit --no-fund --no-update-notifier "$1"
}

fetch_pnpm() { install_from_npm pnpm@10; }

fetch_yarn() { install_from_npm @yarnpkg/cli-dist@4; }

# The package "bun" only picks one of these, in an install script.
fetch_bun() {
    local package
    package=@oven/bun-linux-$(uname -m | sed s/x86_64/x64/)
    install_from_npm "$package@1"
    mkdir -p kept/bin
    mv "kept/lib/node_modules/$package/bin/bun" kept/bin
    rm -r kept/lib
}

fetch_uv() {
    local installer
    installer=$(type -P micromamba || type -P mamba || type -P conda) ||
        die "uv comes from conda-forge: put micromamba, mamba or conda on PATH, or name only the other suites"
    quietly "$installer" create --quiet --yes --prefix "$PWD/prefix" --override-channels --channel conda-forge uv
    install -D prefix/bin/uv kept/bin/uv
}

# usage: fetch_for_conformance NAME. Into build/conformance/fetched/NAME, which exists only once it is whole.
fetch_for_conformance() {
    local target=$build/conformance/fetched/$1
    if [[ -d $target ]] || ! declare -F "fetch_$1" >/dev/null; then return; fi
    say "fetching $1 into $target"
    rm -rf "$target.partial"
    mkdir -p "$target.partial"
    (
        cd "$target.partial" || exit
        "fetch_$1"
    )
    mv "$target.partial/kept" "$target"
    rm -rf "$target.partial"
}

# usage: run_conformance [NAME...]. CORDON_CONFORMANCE_BIN names a folder of programs that are already built.
run_conformance() {
    local name bin=${CORDON_CONFORMANCE_BIN:-}
    if (($# == 0)); then set -- "${conformance_names[@]}"; fi
    for name; do
        [[ " ${conformance_names[*]} " == *" $name "* ]] ||
            die "there is no conformance suite \"$name\"; there are: ${conformance_names[*]}"
    done
    command -v apt-get >/dev/null || die "the conformance suites come from Debian's packages, and there is no apt-get here"
    if [[ -z $bin ]]; then
        install_into "$build/prefix"
        bin=$build/prefix/bin
    fi
    for name in "${programs[@]##*/}"; do
        [[ -x $bin/$name ]] || die "CORDON_CONFORMANCE_BIN names $bin, which has no program $name"
    done
    (
        # shellcheck disable=SC2317 # need_debian_packages calls it
        package_table() { conformance_package_table; }
        need_debian_packages all "$@"
    )
    mkdir -p "$build/conformance"
    for name; do fetch_for_conformance "$name"; done
    as_root /usr/bin/python3 -B "$checkout/tests/conformance/main.py" "$bin" "$build/conformance" "$@"
}
