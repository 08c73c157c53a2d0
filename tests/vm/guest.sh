#!/usr/bin/env bash
# The virtual machine's one job, started as root: pytest, in an ordinary user's login session.
set -uo pipefail

share=/mnt/share

if ((EUID == 0)); then
    udevadm settle
    # Through cat, since only one process can have a port open.
    runuser --login tester --command "bash $0" 2>&1 </dev/null | cat >/dev/virtio-ports/output
    echo "${PIPESTATUS[0]}" >/dev/virtio-ports/status
    exit
fi

cd "$share/checkout" || exit
mapfile -d '' arguments <"$share/arguments"
# A test file can go by its bare name, as it does without --vm.
for index in "${!arguments[@]}"; do
    word=${arguments[index]}
    for folder in tests/vm tests/e2e tests/e2e/*; do
        if [[ -f $folder/${word%%::*} ]]; then arguments[index]=$folder/$word; fi
    done
done

echo "Linux $(uname -r), $(systemctl --version | sed -n 1p), $(bwrap --version)"
programs=("$share"/bin/*)
CORDON_PROGRAMS=$(IFS=: && echo "${programs[*]}") CORDON_TEST_VM=1 exec python3 -B -u -m pytest \
    -c tests/vm/pytest.ini --rootdir . -o "pythonpath=$PWD/tests/e2e" "${arguments[@]}"
