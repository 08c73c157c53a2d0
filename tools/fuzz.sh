# shellcheck shell=bash disable=SC2154 # sourced by ./dev, which sets checkout and build
# The fuzzer. Its targets and their seeds are in tests/fuzz.

fuzz_targets() {
    basename --suffix=.txt "$checkout"/tests/fuzz/seeds/*.txt
}

# usage: build_fuzzer FOLDER OPTIMISATION. Only clang has libFuzzer, so it needs a build of its own.
build_fuzzer() {
    local build=$1 precompiled=$1/tests/fuzz/fuzz.p/standard.hpp.pch
    fetch_simdjson
    if [[ ! -e $build/build.ninja ]]; then
        CXX=clang++-22 quietly meson setup "$build" "$checkout" -Dfuzz=true -Doptimization="$2" -Db_lundef=false
    fi
    # clang refuses it once a package has replaced a header, which ninja misses as the new one is dated earlier.
    if [[ /var/lib/dpkg/status -nt $precompiled ]]; then rm -f "$precompiled"; fi
    compile tests/fuzz/fuzz
}

# usage: unpack_seeds NAME FOLDER. A seed is a paragraph, less its comments and line breaks, with printf's escapes.
unpack_seeds() {
    local line count=0
    rm -rf "$2"
    mkdir -p "$2"
    while IFS= read -r line; do
        case $line in
        '') count=$((count + 1)) ;;
        '# '*) ;;
        *) printf %b "$line" >>"$2/$count" ;;
        esac
    done <"$checkout/tests/fuzz/seeds/$1.txt"
}

# usage: fuzz_one FOLDER NAME LIBFUZZER_OPTION... Prints its figures, or else what it found.
fuzz_one() {
    local work=$1/targets/$2
    local -x ASAN_SYMBOLIZER_PATH
    ASAN_SYMBOLIZER_PATH=$(type -P llvm-symbolizer || type -P addr2line)
    mkdir -p "$work/corpus"
    unpack_seeds "$2" "$work/seeds"
    if "$1/tests/fuzz/fuzz" "--target=$2" -max_len=4096 -timeout=40 -print_funcs=0 -artifact_prefix="$work/" \
        "${@:3}" "$work/corpus" "$work/seeds" >"$work/log" 2>&1; then
        awk -v name="$2" '$2 == "DONE" { print name ": " substr($1, 2) " inputs, " $4 " edges, no finding" }' "$work/log"
    else
        grep -v '^#' "$work/log" | tail -n 60
        say "to see it again: $1/tests/fuzz/fuzz --target=$2 FILE"
        return 1
    fi
}

# usage: run_fuzzer [--seconds N] [NAME...]
run_fuzzer() {
    local seconds=600 name names status=0
    if [[ ${1:-} == --seconds ]]; then
        [[ ${2:-} =~ ^[1-9][0-9]*$ ]] || die "--seconds takes a whole number above 0"
        seconds=$2
        shift 2
    fi
    mapfile -t names < <(fuzz_targets)
    for name in "$@"; do
        [[ -f $checkout/tests/fuzz/seeds/$name.txt ]] || die "there is no target $name; there are: ${names[*]}"
    done
    if (($#)); then names=("$@"); fi
    need_packages build fuzz
    build_fuzzer "$build/fuzz" 1
    for name in "${names[@]}"; do fuzz_one "$build/fuzz" "$name" -max_total_time="$seconds" || status=1; done
    return "$status"
}

# From the seeds alone, and unoptimised, since compiling takes longer than running.
run_fuzzer_briefly() {
    local name status=0
    build_fuzzer "$build/fuzz-briefly" 0
    rm -rf "$build/fuzz-briefly/targets"
    for name in $(fuzz_targets); do fuzz_one "$build/fuzz-briefly" "$name" -seed=1 -runs=2000 || status=1; done
    return "$status"
}
