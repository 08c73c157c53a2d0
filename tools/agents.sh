# shellcheck shell=bash disable=SC2154 # sourced by ./dev, which sets checkout, build and programs
# The real coding agents, with those that are too large and slow for CI.

# pi needs a newer Node than Debian 12 has.
need_node_22() {
    local installer target=$build/agents/node
    if [[ -x $target/bin/node ]] || node -e 'process.exit(+(parseInt(process.versions.node) < 22))'; then return; fi
    installer=$(type -P micromamba || type -P mamba || type -P conda) ||
        die "pi needs Node 22: put it on PATH, or micromamba or conda to install it with"
    say "installing Node 22 into $target"
    "$installer" create --quiet --yes --prefix "$target" --override-channels --channel conda-forge 'nodejs=22' \
        >&2 </dev/null || die "could not install Node 22"
}

# usage: run_agent_tests [PYTEST_ARG...]
run_agent_tests() {
    need_packages build test
    need_node_packages agents
    need_node_22
    configure with-tests
    unpack_servers "$build/servers"
    compile "${programs[@]}"
    cd "$checkout/tests/e2e" || exit
    CORDON_PROGRAMS=$(IFS=: && echo "${programs[*]/#/$build/}") CORDON_TEST_SERVERS=$build/servers \
        CORDON_TEST_NODE=$build/node CORDON_TEST_AGENTS=$build/agents PATH=$build/agents/node/bin:$PATH \
        exec /usr/bin/python3 -B -m pytest -p no:cacheprovider --verbose agents/test_real_{agents,shell}.py "$@"
}
