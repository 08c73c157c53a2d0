# shellcheck shell=bash disable=SC2154 # sourced by ./dev, which sets checkout and build
# The formatters and linters.

project_files() {
    find "$checkout" \( -name .git -o -name subprojects -o -path "$checkout/build*" \) -prune -o -type f -print | sort
}

# clang cannot read gcc's precompiled headers or some of its flags, and a file that is built against
# both C libraries needs checking only once.
write_tidy_database() {
    mkdir -p "$build/tidy"
    /usr/bin/python3 -B "$checkout/tools/tidy_database.py" "$build/compile_commands.json" \
        >"$build/tidy/compile_commands.json"
}

lint() {
    local file files=("$@") cpp=() units=() python=() shell=() status=0
    if ((${#files[@]} == 0)); then mapfile -t files < <(project_files); fi
    for file in "${files[@]}"; do
        case $file in
        *.cpp) cpp+=("$file") units+=("$file") ;;
        *.hpp) cpp+=("$file") ;;
        *.py) python+=("$file") ;;
        *) if head -n 1 "$file" | grep -qE '^#!.*sh$|^# shellcheck'; then shell+=("$file"); fi ;;
        esac
    done

    if ((${#shell[@]})); then shellcheck --external-sources --source-path="$checkout" "${shell[@]}" || status=1; fi
    if ((${#python[@]})); then /usr/bin/flake8 --max-line-length 120 "${python[@]}" || status=1; fi
    if ((${#cpp[@]})); then clang-format-19 --dry-run --Werror "${cpp[@]}" || status=1; fi
    if ((${#units[@]})); then
        compile generated-headers
        write_tidy_database
        printf '%s\0' "${units[@]}" | xargs -0 -n 1 -P "$(nproc)" clang-tidy-19 --quiet -p "$build/tidy" 2>&1 |
            sed '/ generated\.$/d' || status=1
    fi
    if ((status == 0)); then say "lint is clean (${#files[@]} files)"; fi
    return "$status"
}
