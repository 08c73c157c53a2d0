# shellcheck shell=bash disable=SC2154 # sourced by ./dev, which sets checkout and build
# The unit and end-to-end tests under ASan and UBSan.

# usage: build_sanitized FOLDER REPORTS. Unoptimised, since compiling would take longer than it saves.
build_sanitized() {
    local usual=$build build=$1 each
    fetch_simdjson
    if [[ ! -e $build/build.ninja ]]; then
        mkdir -p "$build"
        quietly cc -c -fPIE "-DREPORTS=\"$2\"" -o "$build/options.o" "$checkout/tests/sanitizer_options.c"
        # As shared libraries, the two would not agree on where reports go.
        quietly meson setup "$build" "$checkout" -Db_sanitize=address,undefined -Doptimization=0 \
            -Dcpp_link_args="-static-libasan -static-libubsan '$build/options.o'"
        for each in node frameworks servers wasmer; do ln -sfn "$usual/$each" "$build/$each"; done
    fi
    compile
}

run_sanitized_tests() {
    need_packages build test
    unpack_servers "$build/servers"
    # Compiled in, and open to the unprivileged user, as the checkout may not be.
    local reports status=0
    reports=/var/tmp/cordon-reports-$(cksum <<<"$checkout" | cut -d' ' -f1)
    rm -rf "$reports"
    mkdir -m 1777 "$reports"
    build_sanitized "$build/sanitize" "$reports"
    # Without /proc, ASan cannot find the stack, and blames each exception.
    local -x PYTEST_ADDOPTS=--deselect=diagnostics/test_doctor.py::test_a_missing_proc_is_named
    # Only the unit tests inherit this.
    ASAN_OPTIONS=detect_leaks=1 run_suites "$build/sanitize" "$@" || status=1
    if [[ -n $(ls -A "$reports") ]]; then
        head -n 40 "$reports"/* >&2
        die "the sanitizers left reports in $reports"
    fi
    rmdir "$reports"
    return "$status"
}
