# shellcheck shell=bash disable=SC2154 # sourced by ./dev, which sets checkout and build
# The formatters and linters.

project_files() {
    find "$checkout" \( -name .git -o -name node_modules -o -name subprojects -o -path "$checkout/build*" \) -prune \
        -o -type f -print | sort
}

# What differs from HEAD or is untracked, or else what the last commit touched. Names end in NUL.
changed_names() {
    local names
    mapfile -d '' names < <(
        git -C "$checkout" diff -z --name-only HEAD --
        git -C "$checkout" ls-files -z --others --exclude-standard
    )
    if ((${#names[@]})); then
        printf '%s\0' "${names[@]}"
    else
        git -C "$checkout" show -z --name-only --format= -m --first-parent HEAD --
    fi
}

# Those that still exist. clang-tidy sees a header only through a file that includes it, so its own comes along.
changed_files() {
    local name file
    changed_names | while IFS= read -r -d '' name; do
        for file in "$checkout/$name" "$checkout/${name/%.hpp/.cpp}"; do
            if [[ -f $checkout/$name && -f $file ]]; then printf '%s\0' "$file"; fi
        done
    done | sort -zu
}

# clang-tidy takes the files one by one, so their flags come from a build that does not unite them.
write_tidy_database() {
    local folder=$build/tidy
    local build=$folder/build
    if [[ ! -e $build/build.ninja ]]; then quietly meson setup "$build" "$checkout" -Dunited=false; fi
    compile generated-headers
    /usr/bin/python3 -B "$checkout/tools/tidy_database.py" "$build/compile_commands.json" "$folder" "$@" \
        >"$folder/compile_commands.json"
}

# eslint looks only at files beneath the folder that it starts in.
run_eslint() {
    cp "$checkout/tools/node/eslint.config.mjs" "$build/node"
    (cd "$checkout" && build/node/node_modules/.bin/eslint --config build/node/eslint.config.mjs --max-warnings 0 "$@")
}

check_layers() {
    realpath --zero --relative-to="$checkout" "$@" | (cd "$checkout" && xargs -0 awk -f tools/layers.awk)
}

# Releases of clang-tidy before 22 search system headers too, which takes three times as long.
lint() {
    local file files=("$@") cpp=() units=() python=() typed=() scripts=() shell=() status=0
    if ((${#files[@]} == 0)); then mapfile -t files < <(project_files); fi
    for file in "${files[@]}"; do
        case $file in
        # clang-tidy lacks their headers; ./dev test --cross compiles them with warnings as errors.
        *_darwin.cpp) cpp+=("$file") ;;
        *.cpp) cpp+=("$file") units+=("$file") ;;
        *.hpp) cpp+=("$file") ;;
        *.py)
            python+=("$file")
            if [[ $(realpath "$file") != "$checkout"/tests/* ]]; then typed+=("$file"); fi
            ;;
        *.ts | *.mjs | *.js) scripts+=("$(realpath "$file")") ;;
        *) if head -n 1 "$file" | grep -qE '^#!.*sh$|^# shellcheck'; then shell+=("$file"); fi ;;
        esac
    done

    if ((${#shell[@]})); then shellcheck --external-sources --source-path="$checkout" "${shell[@]}" || status=1; fi
    if ((${#python[@]})); then /usr/bin/flake8 --max-line-length 120 "${python[@]}" || status=1; fi
    if ((${#typed[@]})); then
        /usr/bin/mypy --strict --python-version 3.9 --no-error-summary --cache-dir "$build/mypy" "${typed[@]}" || status=1
    fi
    if [[ "${scripts[*]} " == *".ts "* ]]; then
        "$build/node/node_modules/.bin/tsc" --strict --project "$checkout/proto/clients/node" || status=1
    fi
    if ((${#scripts[@]})); then run_eslint "${scripts[@]}" || status=1; fi
    if ((${#cpp[@]})); then clang-format-19 --dry-run --Werror "${cpp[@]}" || status=1; fi
    if ((${#cpp[@]})); then check_layers "${cpp[@]}" || status=1; fi
    if ((${#units[@]})); then
        write_tidy_database "${units[@]}"
        printf '%s\0' "${units[@]}" | xargs -0 -n 1 -P "$(nproc)" clang-tidy-22 --quiet -p "$build/tidy" 2>&1 |
            sed '/ generated\.$/d' || status=1
    fi
    if ((status == 0)); then say "lint is clean (${#files[@]} files)"; fi
    return "$status"
}

lint_changed() {
    local files
    quietly git -C "$checkout" rev-parse --verify HEAD
    mapfile -d '' files < <(changed_files)
    # Given no file, lint would take them all.
    if ((${#files[@]})); then lint "${files[@]}"; else say "no changed file is left to lint"; fi
}
