"""Which backend a run gets, and that it never gets less than its policy."""

import pytest
from denials import FORBIDDEN, Attempt
from machine import Sleepers, eventually
from network import refusing

NO_USER_NAMESPACES = ["bwrap", "--unshare-user", "--disable-userns", "--dev-bind", "/", "/"]
# The kernel mounts no fresh /proc where a part of the present one is covered.
MASKED_PROC = ["bwrap", "--unshare-user", "--dev-bind", "/", "/", "--ro-bind", "/dev/null", "/proc/version"]


def within(machine, *words):
    machine.wrapper = [*(machine.wrapper or machine.become()), *words]


def backend(machine, *flags):
    return machine.report("true", *flags)["enforcement"]["backend"]


def test_auto_takes_the_strongest_that_works_and_remembers_no_failure(either):
    bwrap = either.put("../bwrap", "#!/bin/sh\necho no namespace today >&2; exit 1", 0o755)
    flags = either.settings({"bwrapPath": bwrap})
    assert backend(either, *flags) == "landlock"
    either.put("../bwrap", '#!/bin/sh\nexec /usr/bin/bwrap "$@"', 0o755)
    assert backend(either, *flags) == "bwrap"


def test_auto_does_without_bwrap_and_without_user_namespaces(user):
    assert backend(user) == "bwrap"
    assert user.run(["env", "PATH=/nowhere", *user.boxed("--debug", "/bin/true")]).stderr.count("not bwrap: ") == 1
    within(user, *NO_USER_NAMESPACES)
    assert backend(user) == "landlock"


def test_what_is_required_is_never_swapped(user):
    wishes = [({"backend": "bwrap"}, "user namespaces"), ({"filesystem": {"guard": "mounts"}}, "needs the broker"),
              *(({"namespaces": {name: True}}, f"requires {name}") for name in ("pid", "net", "mnt", "user"))]
    for keys, _ in wishes:
        assert backend(user, *user.policy(**keys)) == "bwrap"
    assert "requires pid" in user.refuses(*user.policy(backend="landlock", namespaces={"pid": True}))
    within(user, *NO_USER_NAMESPACES)
    for keys, cause in wishes:
        assert cause in user.refuses(*user.policy(**keys))


@pytest.mark.parametrize("abi, cause", [("0", "no Landlock"), ("1", "ABI 2")])
def test_with_no_backend_left_each_cause_is_named(user, abi, cause):
    within(user, *NO_USER_NAMESPACES)
    message = user.refuses("--landlock-abi", abi)
    assert "user namespaces" in message and cause in message
    user.works("true", "--landlock-abi", "2")


def test_no_backend_runs_without_the_helper(user):
    within(user, *NO_USER_NAMESPACES)
    user.works("true")
    user.env["CORDON_HELPER_PATH"] = "/no/such"
    assert "CORDON_HELPER_PATH" in user.refuses() and "CORDON_HELPER_PATH" in user.refuses("--backend", "landlock")


@pytest.mark.parametrize("call, kills", [
    ("process_vm_readv", False), ("process_vm_readv", True), ("process_vm_writev", False), ("seccomp", False),
    ("openat2", False), ("pidfd_open", False), ("memfd_create", False), ("landlock_create_ruleset", False),
    ("landlock_restrict_self", False), ("landlock_add_rule", False)])
def test_a_refused_call_that_the_broker_needs_is_named(user, call, kills):
    within(user, *NO_USER_NAMESPACES, refusing(user, "pidfd_getfd"))
    user.works("true")
    within(user, refusing(user, call, kills))
    assert call in user.refuses()


@pytest.mark.parametrize("abi", [None, 2])
@pytest.mark.refusing
def test_without_a_fresh_proc_the_other_namespaces_are_kept(user, net, abi):
    user.abi, sleepers, plain = abi, Sleepers(), user.wrapper
    user.start(sleepers.command.split())
    eventually(sleepers.count, "the outsider runs")
    outsider = user.host(f"pgrep -xf '{sleepers.command}'")
    within(user, *MASKED_PROC)
    enforcement = user.report("true")["enforcement"]
    assert (enforcement["backend"], enforcement["pivotRoot"]) == ("bwrap", True)
    assert "no pid namespace" in str(enforcement["gaps"])
    attempts = ["cat /proc/PID/cmdline", "kill -CONT PID", "echo 5 > /proc/PID/oom_score_adj", "renice 5 -p PID"]
    user.allows_only([each.replace("PID", "$$") for each in attempts] + ["echo > /tmp/x", "curl -f ok.test"],
                     [each.replace("PID", outsider) for each in attempts]
                     + ["echo > .envrc", Attempt("curl -f no.test", FORBIDDEN)], "--allow-host", "ok.test")
    assert user.sh(f"setsid {sleepers.command} & sleep 300", "--timeout", "500ms").returncode == 124
    assert sleepers.count() == 1
    assert "/proc must not be masked" in user.refuses(*user.policy(namespaces={"pid": True}))
    user.wrapper = plain
    user.host(f"kill {outsider}")
