"""Limits where no cgroup is delegated, so that rlimits stand in."""

import os

import pytest
from conftest import WITH_NAMESPACES, label, make_machine
from daemon import BAD_PARAMETER

MIB = 1 << 20
FORK_40 = """python3 -c 'import os, signal
made = 0
try:
    while made < 40:
        os.fork() or signal.pause()
        made += 1
finally:
    print(made)'"""
NO_MORE = "Resource temporarily unavailable"


def allocate(mebibytes):
    return f"python3 -c 'b\"x\" * {mebibytes * MIB}'"


def test_without_limits_none_is_reported(either):
    enforcement = either.report("true", *either.policy(limits={"outputBytes": 10}))["enforcement"]
    assert enforcement["limits"] is None and "limit" not in str(enforcement["gaps"])


@pytest.mark.parametrize("key, value", [("memoryBytes", 64 * MIB), ("processes", 20), ("cpuPercent", 50)])
def test_an_rlimit_is_reported_as_such_with_a_gap(either, key, value):
    enforcement = either.report("true", *either.policy(limits={key: value}, timeoutMs=60000))["enforcement"]
    assert enforcement["limits"] == "rlimit" and key in str(enforcement["gaps"])


def test_memory_is_limited_and_the_command_cannot_lift_that(slow_box):
    flags = slow_box.policy(limits={"memoryBytes": 64 * MIB})
    assert slow_box.works(f"{allocate(16)}; ulimit -Hd", *flags) == str(64 * 1024)
    slow_box.fails(f"ulimit -d unlimited || :; {allocate(80)}", *flags, because="MemoryError")
    slow_box.works(allocate(80))


@pytest.mark.parametrize("slow_box", WITH_NAMESPACES, ids=label, indirect=True)
def test_processes_are_limited_or_else_the_policy_is_refused(slow_box):
    flags = slow_box.policy(limits={"processes": 20})
    assert slow_box.works(FORK_40) == "40"
    if slow_box.as_root and os.geteuid() == 0:  # whom the kernel exempts
        assert "processes" in slow_box.refuses(*flags)
    else:
        assert 10 <= int(slow_box.fails(f"ulimit -u 1000 || :; {FORK_40}", *flags, because=NO_MORE).stdout) < 20


def test_without_namespaces_processes_are_limited_beyond_those_that_the_user_has(user):
    """Loosely, since other tests start and end processes meanwhile."""
    fork = FORK_40.replace("40", "900").replace("python3", "python3 -IS")
    assert user.works(fork, "--backend", "landlock") == "900"
    flags = user.policy(backend="landlock", limits={"processes": 450})
    assert int(user.fails(fork, *flags, because=NO_MORE).stdout) > 0


def test_processes_outside_the_sandbox_do_not_count(user):
    outside = user.start(["bash", "-c", "for n in {1..30}; do sleep 300 & done; echo up; wait"])
    assert outside.stdout.readline()
    user.works("true | true", *user.policy(limits={"processes": 20}))


def test_cpu_percent_becomes_seconds_out_of_the_timeout(either):
    assert either.works("ulimit -t", *either.policy(limits={"cpuPercent": 50}), "--timeout", "1m") == "30"
    result = either.report("while :; do :; done", *either.policy(limits={"cpuPercent": 1}, timeoutMs=100_000))
    assert result["signal"] in ("SIGXCPU", "SIGKILL") and result["killReason"] != "timeout"


def test_cpu_percent_is_refused_without_a_timeout(either):
    message = either.refuses(*either.policy(limits={"cpuPercent": 50}))
    assert "cpuPercent" in message and "timeout" in message


def test_limits_hold_over_rpc_and_in_a_kept_sandbox(rpc):
    policy = {"extends": "development", "limits": {"memoryBytes": 64 * MIB, "processes": 20, "cpuPercent": 50}}
    for params in ({"policy": policy}, {"sandbox": rpc.open(policy={**policy, "timeoutMs": 120000})}):
        assert rpc.works(f"{allocate(16)}; ulimit -t", **params) == "60"
        assert rpc.fails(allocate(80), because="MemoryError", **params)["enforcement"]["limits"] == "rlimit"
        assert int(rpc.fails(FORK_40, because=NO_MORE, **params)["stdout"].split()[1]) < 20
    rpc.works(f"{allocate(80)}; {FORK_40}")


def test_a_bad_limit_is_named(rpc):
    for key, value in (("memoryBytes", 1), ("processes", 0), ("cpuPercent", "50"), ("outputBytes", -1), ("disk", 1)):
        policy = {"extends": "development", "limits": {key: value}}
        assert key in rpc.refuses(BAD_PARAMETER, "run", argv=["true"], cwd=rpc.cwd, policy=policy)


def test_a_result_accounts_for_what_the_commands_children_used(user, rpc):
    script = f"""python3 -c 'import time
held = b"x" * {64 * MIB}
while time.process_time() < 0.2: pass'; :"""
    for result in (user.report(script, "--no-daemon"), rpc.sh(script), rpc.sh(script, sandbox=rpc.open())):
        assert result["cpuMs"] >= 150 and result["peakMemoryBytes"] >= 64 * MIB


def limits_hit(report):
    return [(each["target"], each["rule"], each["hint"]) for each in report["violations"] if each["kind"] == "limit"]


def test_private_folders_are_bounded_by_default(either):
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    sizes = either.works("df -B1 --output=size /tmp /dev/shm").split()[1:]
    assert [round(memory / int(size)) for size in sizes] == [4, 8]


@pytest.mark.parametrize("folder", ["/tmp", "/dev/shm"])
def test_a_full_private_folder_names_its_limit_and_counts_in_the_peak(either, folder):
    flags = either.policy(limits={"temporaryBytes": 64 * MIB})
    fill = f"head -c {{}}M /dev/zero > {folder}/f; status=$?; rm {folder}/f; exit $status"
    report = either.report(fill.format(60), *flags)
    assert (report["exitCode"], limits_hit(report)) == (0, []) and report["peakMemoryBytes"] > 60 * MIB
    report = either.report(fill.format(65), *flags)
    assert report["exitCode"] == 1 and limits_hit(report) == [
        (f"more space in {folder}", f"limits.temporaryBytes is {64 * MIB}", "a higher limits.temporaryBytes")]


def test_empty_files_cannot_fill_the_memory_either(user):
    report = user.report("cd /tmp; touch {1..300}", *user.policy(limits={"temporaryBytes": MIB}))
    assert [target for target, _, _ in limits_hit(report)] == ["more files in /tmp"]


@pytest.mark.parametrize("setup", [("user", None), ("root", None)], ids=label)
def test_processes_are_bounded_by_default_and_the_limit_is_named(request, setup, compiled):
    box = make_machine(request, *setup)
    box.host(f"cp {compiled('threads')} .")
    assert limits_hit(box.report("./threads 1500")) == []
    report = box.report("./threads 20000")
    assert report["exitCode"] != 0
    assert [(target, hint) for target, _, hint in limits_hit(report)] == [
        ("another process", "a higher limits.processes")]
