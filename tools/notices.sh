# shellcheck shell=bash disable=SC2154 # sourced by the packaging scripts, which set checkout
# Whose code is in the programs, and the notices that a package owes them.

# usage: owners FILE... Prints the packages that they belong to.
owners() {
    realpath "$@" | xargs -d '\n' dpkg-query --search | sed 's/: .*//' | sort -u
}

# A file of each library whose code is in the programs. simdjson is not the distribution's.
linked_packages() {
    local name files=(/usr/include/{boost/version.hpp,CLI/CLI.hpp,dtl/dtl.hpp,fmt/core.h,spdlog/spdlog.h,toml++/toml.h})
    for name in libcap.a libcrypto.a libgcc.a libidn2.a libstdc++.a libunistring.a libz.a; do
        files+=("$(g++ -print-file-name="$name")")
    done
    owners "${files[@]}" /usr/lib/*-linux-musl/libc.a
}

# usage: source_packages PACKAGE...
source_packages() {
    # shellcheck disable=SC2016 # dpkg-query's own variables
    dpkg-query --show --showformat '${source:Package} (= ${source:Version})\n' "$@" | sort -u
}

# usage: copy_notices FOLDER PACKAGE...
copy_notices() {
    local package
    for package in "${@:2}"; do install -D -m 644 "/usr/share/doc/${package%:*}/copyright" "$1/${package%:*}"; done
    sed -n '\%^/\* From$%,\%^\*/%p' "$checkout"/subprojects/simdjson-*/singleheader/simdjson.h >"$1/simdjson"
}

# usage: fill_in TEMPLATE [BLANK VALUE]...
fill_in() {
    local text
    text=$(<"$checkout/packaging/$1")
    while shift && (($#)); do
        text=${text//"@$1@"/"$2"}
        shift
    done
    printf '%s\n' "$text"
}
