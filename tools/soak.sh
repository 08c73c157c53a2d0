# shellcheck shell=bash disable=SC2154 # sourced by ./dev, which sets checkout, build and programs
# Faults, load and the slow kinds of everyday work.

# usage: run_soak [--runs N] [--seed N] [NAME...]
run_soak() {
    local folder=$checkout/tests/soak options=() files=() names
    while (($#)); do
        if [[ $1 == --runs || $1 == --seed ]]; then
            [[ ${2:-} =~ ^[1-9][0-9]*$ ]] || die "$1 needs a positive number"
            options+=("$1=$2")
            shift
        elif [[ -f $folder/test_$1.py ]]; then
            files+=("$folder/test_$1.py")
        else
            names=$(cd "$folder" && echo test_*.py | sed 's/test_//g; s/\.py//g')
            die "there is no soak test \"$1\"; there are: $names"
        fi
        shift
    done
    need_packages build test soak
    configure with-tests
    unpack_servers "$build/servers"
    compile "${programs[@]}"
    CORDON_PROGRAMS=$(IFS=: && echo "${programs[*]/#/$build/}") CORDON_TEST_SERVERS=$build/servers \
        PYTHONPATH=$checkout/tests:$checkout/tests/e2e \
        exec /usr/bin/python3 -B -m pytest -p no:cacheprovider --verbose --capture=no --tb=short \
        "${files[@]:-$folder}" "${options[@]}"
}
