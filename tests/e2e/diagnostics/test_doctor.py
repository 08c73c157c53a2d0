"""cordon doctor, on this machine and in surroundings that are really broken."""

import hashlib
import json
import shutil
import subprocess
from errno import ENOSYS, EOPNOTSUPP, EPERM
from pathlib import Path

import pytest
from machine import SCRIPTS

NESTED = ["bwrap", "--unshare-user", "--dev-bind", "/", "/"]
NO_NAMESPACES = [*NESTED, "--disable-userns"]


@pytest.fixture(scope="session")
def refusing(scratch):
    """Gives the words that put a seccomp filter around a command."""
    built = scratch / "refuse_calls"
    subprocess.run(["cc", "-o", built, SCRIPTS / "refuse_calls.c", "-lseccomp"], check=True)
    built.chmod(0o755)
    return lambda **calls: [str(built), *(f"{name}={fate}" for name, fate in calls.items()), "--"]


def doctor(machine, *around, cordon=None):
    """The report, with its checks by name, once it has been held to what every report promises."""
    done = machine.run([*around, cordon or machine.cordon, "doctor", "--json"])
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"]) == ((0, True) if report["backends"] else (1, False))
    for check in report["checks"]:
        assert check["status"] in ("ok", "note") or (check["cause"] and check["fix"]), check
    return {**report, "checks": {check["name"]: check for check in report["checks"]}}


def failures(report):
    return {name for name, check in report["checks"].items() if check["status"] == "failed"}


def copy_of(user, folder, *programs):
    user.host(f"mkdir '../{folder}'; cp {' '.join(programs)} '../{folder}'")
    return str(user.home / folder / "cordon")


def test_every_layer_and_backend_works_here_and_nothing_is_left_behind(user):
    user.host("mkdir ../tmp")
    user.env["TMPDIR"] = str(user.home / "tmp")
    report = doctor(user)
    assert (failures(report), report["backend"], report["backends"]) == (set(), "bwrap", ["bwrap", "landlock"])
    digest = hashlib.sha256(Path(user.helper).read_bytes()).hexdigest()
    assert report["helper"] == {"path": user.helper, "sha256": digest, "recordedSha256": digest}
    assert user.host("find . ../tmp -mindepth 1") == ""
    assert report["landlockAbi"] == user.report("true")["enforcement"]["landlockAbi"]


def test_without_user_namespaces_the_landlock_backend_is_left(user):
    report = doctor(user, *NO_NAMESPACES)
    assert (failures(report), report["backends"]) == ({"user namespaces", "bwrap backend"}, ["landlock"])
    assert "--disable-userns" in report["checks"]["user namespaces"]["cause"]


def test_root_without_capabilities_is_told_so_rather_than_that_a_filter_is_to_blame(user, refusing):
    report = doctor(user, *NESTED, "--uid", "0", "--cap-drop", "ALL", *refusing(acct=EPERM))
    assert "CAP_SETFCAP" in report["checks"]["user namespaces"]["cause"] and report["backends"] == ["landlock"]


def test_with_no_backend_it_fails_and_says_why_in_words(user, refusing):
    done = user.run([*NO_NAMESPACES, *refusing(landlock_create_ruleset=EOPNOTSUPP), user.cordon, "doctor"])
    assert done.returncode == 1 and "No backend works" in done.stdout
    assert "cause: the kernel has Landlock, but was booted without it" in done.stdout and "lsm=" in done.stdout


@pytest.mark.parametrize("calls, layer, named", [
    ({"mount": EPERM}, "user namespaces", "mount"),
    ({"pivot_root": EPERM}, "user namespaces", "pivot_root"),
    ({"mount_setattr": ENOSYS}, "mounts", "mount_setattr"),
    ({"landlock_create_ruleset": "kill"}, "landlock", "landlock_create_ruleset"),
    ({"landlock_restrict_self": EPERM}, "landlock", "landlock_restrict_self"),
    ({"seccomp": EPERM}, "seccomp notification", "listener"),
    ({"process_vm_readv": EPERM}, "broker's calls", "process_vm_readv"),
    ({"close_range": ENOSYS}, "broker's calls", "close_range"),
])
def test_a_seccomp_filter_is_blamed_for_the_calls_that_it_refuses(user, refusing, calls, layer, named):
    report = doctor(user, *refusing(**calls))
    assert {name for name in failures(report) if not name.endswith("backend")} == {layer}
    assert "seccomp" in report["checks"][layer]["cause"] and named in report["checks"][layer]["fix"]
    assert ("bwrap" if layer in ("user namespaces", "mounts") else "landlock") not in report["backends"]


def test_a_call_that_the_broker_can_do_without_is_no_failure(user, refusing):
    report = doctor(user, *refusing(pidfd_getfd=EPERM))
    assert failures(report) == set() and "without pidfd_getfd" in report["checks"]["broker's calls"]["detail"]


def test_a_listener_that_is_taken_is_found(user, refusing):
    report = doctor(user, *refusing(acct="listen"))
    assert "one listener" in report["checks"]["seccomp notification"]["cause"]
    assert report["backends"] == ["bwrap"]


def test_a_masked_proc_is_named(user):
    report = doctor(user, *NESTED, "--ro-bind", "/dev/null", "/proc/loadavg")
    proc = report["checks"]["/proc"]
    assert proc["status"] == "warning" and "/proc/loadavg" in proc["cause"]
    assert failures(report) == set()


def test_a_missing_proc_is_named(user):
    report = doctor(user, *NESTED, "--tmpfs", "/proc")
    assert report["checks"]["/proc"]["detail"] == "not mounted" and not report["ok"]


def test_bwrap_may_be_missing_or_lack_a_flag(user):
    around = ["env", f"PATH={user.home}/bin"]
    report = doctor(user, *around)
    assert "install the bubblewrap" in report["checks"]["bwrap"]["fix"] and report["backends"] == ["landlock"]
    user.put("../bin/bwrap", f'#!/bin/sh\n{shutil.which("bwrap")} "$1" | /bin/grep -v -e --perms\n', 0o755)
    assert doctor(user, *around)["checks"]["bwrap"]["detail"].endswith("lacks --perms")


def test_a_missing_helper_leaves_no_backend_until_it_is_named(user):
    alone = copy_of(user, "alone", user.cordon)
    report = doctor(user, cordon=alone)
    assert failures(report) == {"helper", "bwrap backend", "landlock backend"}
    user.host(f"ln -s {user.helper} ../link")
    user.env["CORDON_HELPER_PATH"] = "../link"
    assert failures(doctor(user, cordon=alone)) == set()


def test_a_changed_helper_is_noticed_and_not_started(user):
    cordon = copy_of(user, "changed", user.cordon, user.helper)
    user.host("echo >> ../changed/sandbox-helper")
    report = doctor(user, cordon=cordon)
    assert "SHA-256 mismatch" in report["checks"]["helper"]["detail"] and not report["ok"]
    assert report["helper"]["sha256"] != report["helper"]["recordedSha256"]
    user.put("../changed/sandbox-helper", f"#!/bin/sh\n: > {user.work}/started\n", 0o755)
    assert not doctor(user, cordon=cordon)["ok"] and not (user.work / "started").exists()


def test_the_digest_survives_an_installers_strip(user):
    cordon = copy_of(user, "stripped", user.cordon, user.helper)
    user.host("cd ../stripped; strip sandbox-helper; strip -R .comment -R .note sandbox-helper")
    assert doctor(user, cordon=cordon)["checks"]["helper"]["status"] == "ok"


def test_the_daemon_is_absent_then_ready_and_of_no_use_from_other_namespaces(user, unstarted_daemon):
    assert doctor(user)["checks"]["daemon"]["status"] == "note"
    unstarted_daemon.start()
    assert doctor(user)["checks"]["daemon"]["status"] == "ok"
    assert doctor(user, *NESTED)["checks"]["daemon"]["status"] == "warning"


def test_the_apparmor_profile_names_this_cordon_and_never_a_pattern(user):
    done = user.run([copy_of(user, "a b", user.cordon), "doctor", "--apparmor-profile"])
    assert f'profile cordon "{user.home}/a b/cordon{{,d}}" flags=(unconfined) {{\n  userns,' in done.stdout
    done = user.run([copy_of(user, "a*", user.cordon), "doctor", "--apparmor-profile"])
    assert (done.returncode, done.stdout) == (125, "") and "wildcard" in done.stderr


def test_a_bwrap_in_the_project_is_never_run(user):
    user.put(".venv/bin/bwrap", f'#!/bin/sh\ntouch {user.home}/ran; exec /usr/bin/bwrap "$@"', 0o755)
    user.env["PATH"] = f"{user.work}/.venv/bin:/usr/bin:/bin"
    assert doctor(user)["backend"] == "bwrap" and not (user.home / "ran").exists()
    user.host("bwrap --version; test -e ~/ran")
