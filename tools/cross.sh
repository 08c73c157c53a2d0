# shellcheck shell=bash disable=SC2154 # sourced by ./dev, which sets checkout and build
# Compiles and links the three programs for macOS with zig, which brings Apple's headers. Nothing is run.

# The sources that orchestrator/meson.build chooses on macOS.
macos_sources() {
    (cd "$checkout" && find orchestrator proto -name '*.cpp') | sort |
        grep -vE -e '_linux\.cpp$|^proto/base/(kernel|scratch)\.cpp$|/backends/(bwrap|landlock|podman)/' \
            -e '/backends/(bare_supervisor|choose|supervised|supervisor_messages|unconfined)\.cpp$'
    printf '%s\n' native-helper/{executable,file_calls}.cpp orchestrator/backends/bwrap/plan.cpp
}

find_zig() {
    local own=$build/cross/zig
    if command -v "${ZIG:-zig}"; then return; fi
    if [[ ! -x $own/bin/zig ]]; then
        command -v micromamba >/dev/null || die "this needs zig 0.15: put it on PATH, or install micromamba"
        say "installing zig from conda-forge into $own"
        quietly micromamba create -y -p "$own" -c conda-forge zig=0.15
    fi
    echo "$own/bin/zig"
}

# Only these libraries' headers, so that none of glibc's is in reach.
gather_headers() {
    local name
    mkdir -p "$1/openssl"
    for name in boost CLI dtl fmt spdlog toml++ idn2.h z{lib,conf}.h unistring uni{case,norm,types}.h; do
        ln -sfn "/usr/include/$name" "$1/$name"
    done
    ln -sf /usr/include/openssl/*.h "/usr/include/$(g++ -print-multiarch)"/openssl/*.h "$1/openssl"
}

# usage: cross_recipe ZIG. Paths are relative to $build/cross, where `source` leads to the checkout.
cross_recipe() {
    local source object simdjson common=() helper=() cordon=() cordond=()
    simdjson=$(cd "$checkout" && echo subprojects/simdjson-*/singleheader)
    cat <<END
cxx = '$1' c++ -target aarch64-macos.13.0
flags = -std=gnu++20 -O0 -g0 -fno-sanitize=undefined -Wall -Wextra -Werror -Wno-missing-field-initializers \$
  -Isource -I.. -isystem include -isystem source/$simdjson -DCORDON_VERSION='"cross"' -DFMT_HEADER_ONLY \$
  -DSIMDJSON_EXCEPTIONS=0 -DSIMDJSON_IMPLEMENTATION_ARM64=0
rule compile
  command = \$cxx \$flags \$more -MD -MF \$out.d -c \$in -o \$out
  description = compiling \$in for macOS
  depfile = \$out.d
  deps = gcc
rule link
  command = \$cxx \$in libraries.tbd -o \$out
  description = linking \$out for macOS
build objects/simdjson.o: compile source/$simdjson/simdjson.cpp
  more = -w
END
    for source in $(macos_sources); do
        object=objects/${source%.cpp}.o
        echo "build $object: compile source/$source"
        case $source in
        native-helper/* | */seatbelt/helper/*) helper+=("$object") ;;
        */daemon/main.cpp) cordond+=("$object") ;;
        */cli/*) cordon+=("$object") ;;
        *) common+=("$object") ;;
        esac
    done
    common+=(objects/simdjson.o)
    echo "build cordon: link ${cordon[*]} ${common[*]}"
    echo "build cordond: link ${cordond[*]} ${common[*]}"
    echo "build sandbox-helper: link ${helper[*]} ${common[*]}"
}

# macOS builds of these libraries are not at hand, so what Linux's export is only declared to the linker.
declare_libraries() {
    local symbols
    symbols=$(nm -D --defined-only "/usr/lib/$(g++ -print-multiarch)"/lib{crypto,idn2,unistring,z}.so |
        awk 'NF == 3 && $2 != "A" { sub(/@.*/, "", $3); print "_" $3 }' | sort -u | paste -sd,)
    cat <<END
--- !tapi-tbd
tbd-version: 4
targets: [ arm64-macos ]
install-name: /not/at/hand.dylib
exports:
  - targets: [ arm64-macos ]
    symbols: [ $symbols ]
...
END
}

run_cross_checks() {
    local zig folder=$build/cross
    need_packages build
    configure
    compile generated-headers
    zig=$(find_zig)
    gather_headers "$folder/include"
    ln -sfn "$checkout" "$folder/source"
    cross_recipe "$zig" >"$folder/build.ninja"
    declare_libraries >"$folder/libraries.tbd"
    ZIG_GLOBAL_CACHE_DIR=$folder/cache ZIG_LOCAL_CACHE_DIR=$folder/cache ninja -C "$folder" -k 0 >&2 </dev/null ||
        die "the build for macOS failed"
    say "compiled $(macos_sources | wc -l) sources and linked cordon, cordond and sandbox-helper for aarch64-macos"
}
