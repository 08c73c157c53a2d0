# shellcheck shell=bash disable=SC2154 # sourced by ./dev, which sets checkout and build
# The clients as packages: a wheel and an npm tarball.

# usage: build_wheel STAGE VERSION FOLDER
build_wheel() {
    local source=$checkout/proto/clients/python
    mkdir -p "$1/cordon"
    cp -L "$source"/*.py "$source/py.typed" "$1/cordon"
    cp "$source/pyproject.toml" "$checkout/LICENSE" "$1"
    echo "$2" >"$1/VERSION"
    # With the distribution's setuptools, so that nothing is downloaded.
    (cd "$1" && quietly /usr/bin/python3 -B -c \
        'import sys; from setuptools.build_meta import build_wheel; build_wheel(sys.argv[1])' "$3")
}

# ./dev lint checks the types, which takes most of the compiler's time.
# usage: build_tarball STAGE VERSION FOLDER
build_tarball() {
    local source=$checkout/proto/clients/node
    quietly "$build/node/node_modules/.bin/tsc" --project "$source" --noEmit false --noCheck --declaration \
        --outDir "$1/dist"
    sed "/^  \"name\": /a\\  \"version\": \"$2\"," "$source/package.json" >"$1/package.json"
    cp "$checkout/LICENSE" "$1"
    (cd "$1" && quietly npm pack --offline --no-update-notifier --pack-destination "$3")
}

# usage: build_clients [FOLDER]
build_clients() {
    need_debian_packages clients
    need_node_packages node
    need_node_packages frameworks
    local version folder stage
    version=$(sed -n "s/^  version: '\(.*\)',$/\1/p" "$checkout/meson.build")
    folder=$(realpath -m "${1:-$build/clients}")
    if (($# == 0)); then rm -rf "$folder"; fi
    mkdir -p "$folder"
    stage=$(mktemp -d)
    (
        trap 'rm -rf "$stage"' EXIT
        umask 022
        build_wheel "$stage/python" "$version" "$folder"
        build_tarball "$stage/node" "$version" "$folder"
    )
    printf '%s\n' "$folder"/cordon?client-"$version"[-.]*
}
