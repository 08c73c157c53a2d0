"""What real runs leave in the audit log."""

import json
import stat
from datetime import datetime, timezone

import pytest
from daemon import BAD_PARAMETER, shell
from machine import eventually


def test_each_run_leaves_one_line_in_a_private_file(either):
    before = datetime.now(timezone.utc).replace(microsecond=0)
    process = either.start(either.boxed("--report", "r.json", "sh", "-c", "exit 3", b"\xff"), umask=0)
    assert process.wait(30) == 3
    [record], report = either.audited(), json.loads((either.work / "r.json").read_text())
    assert [record[key] for key in ("version", "event", "command", "cwd", "sandbox")] == [
        1, "run", ["sh", "-c", "exit 3", {"base64": "/w=="}], str(either.work), None]
    assert before <= datetime.fromisoformat(record["time"].replace("Z", "+00:00")) <= datetime.now(timezone.utc)
    assert record["caller"] == {"via": "cli", "pid": process.pid, "uid": either.work.stat().st_uid}
    assert record["result"] == {"exitCode": 3, "signal": None, "killReason": None}
    assert all(record[key] == report[key] for key in ("enforcement", "durationMs", "violations"))
    assert [stat.S_IMODE(path.stat().st_mode) for path in (either.audit_log, either.audit_log.parent)] == [0o600, 0o700]


def test_timeouts_blocked_commands_and_refusals_are_recorded(either):
    either.run(either.boxed("--timeout", "100ms", "sleep", "300"))
    either.refuses("--backend", "bwrap", *either.settings({"bwrapPath": "/bin/true"}))
    timeout, refused = either.audited()
    assert timeout["result"]["killReason"] == "timeout"
    assert refused["event"] == "refused" and "cannot start" in refused["error"]
    either.run(either.boxed(*either.policy(commands={"blocked": ["uname"]}), "uname"))
    [blocked] = either.audited()[2:]
    assert blocked["command"] == ["uname"] and "uname" in str(blocked.get("violations") or blocked["error"])


def test_rpc_runs_are_recorded_with_their_caller_sandbox_and_denials(user, daemon, rpc, net):
    rpc.fails("curl -sf no.test", sandbox=rpc.open(name="web"))
    rpc.refuses(BAD_PARAMETER, "run", argv=["true"], cwd=rpc.cwd, policy={"nonesuch": 1})
    rpc.background("echo up; sleep 300")
    caller = rpc.call("list")["runs"][0]["callerPid"]
    rpc.close()
    eventually(lambda: len(user.audited()) == 3, "the abandoned run is recorded too")
    kept, refused, abandoned = user.audited()
    assert (kept["caller"]["via"], kept["caller"]["pid"], kept["sandbox"]) == ("rpc", caller, "web")
    assert [each["target"] for each in kept["violations"]] == ["no.test:80"]
    assert (refused["event"], refused["policyDigest"]) == ("refused", None) and "nonesuch" in refused["error"]
    assert (abandoned["command"], abandoned["result"]["killReason"]) == (shell("echo up; sleep 300"), "cancelled")


def test_the_digest_tells_policies_apart_but_not_hosts(user, daemon):
    for flags in ([], [], ["--no-daemon"], ["--policy", "read-only"]):
        user.works("true", *flags)
    _, through, direct, other = [each["policyDigest"] for each in user.audited()]
    assert through == direct != other and through.startswith("sha256:")


def test_concurrent_writers_leave_whole_lines(user, rpc):
    runs = [rpc.start(f": rpc{n} {'x' * 9000}") for n in range(10)]
    user.host(f"for n in {{0..9}}; do {user.cordon} run --no-daemon -c \": cli$n {'x' * 9000}\" & done; wait")
    assert all(rpc.result(id) for id in runs)
    assert sorted(each["command"][-1].split()[1] for each in user.audited()) == [
        f"{via}{n}" for via in ("cli", "rpc") for n in range(10)]


def test_no_secret_input_output_or_variable_is_recorded(user, rpc):
    script = "cat; : visible s3cret-value --password s3cret-flag https://me:s3cret-login@a.test/"
    variables = {"MY_TOKEN": "s3cret-value", "PLAIN": "s3cret-variable"}
    assert rpc.works(script, stdin="s3cret-stream", env=variables) == "s3cret-stream"
    user.env.update(variables)
    for flags in ([], ["--no-daemon"]):
        assert user.works(script, *flags, feed=b"s3cret-stream") == "s3cret-stream"
    text = user.audit_log.read_text()
    assert "s3cret" not in text and text.count("visible [redacted]") == 3


def test_half_a_line_from_a_crash_does_not_spoil_the_next(either):
    either.works(": first")
    either.host(f"printf '{{\"version\": 1, \"ti' >> {either.audit_log}")
    either.works(": second")
    assert [each["command"][-1].split()[-1] for each in either.audited()] == ["first", "second"]


def test_a_full_log_is_rotated(either):
    either.works("true")
    either.host(f"yes \"$(cat {either.audit_log})\" | head -n 30000 > full; cat full > {either.audit_log}")
    either.works("true")
    assert len(either.audited()) == 1 and either.audit_log.with_suffix(".jsonl.1").stat().st_size > 8 << 20


def test_a_log_that_cannot_be_written_is_a_warning(either):
    either.host(f"mkdir -p {either.audit_log.parent}; touch ~/victim; ln -s ~/victim {either.audit_log}")
    done = either.sh("true")
    assert done.returncode == 0 and "audit" in done.stderr and (either.home / "victim").read_text() == ""


def test_cordon_log_shows_runs_with_control_characters_escaped(user):
    user.run(user.boxed("true", "\x1b[2J\r\nforged\x07\x7f\x9b\u202e"))
    for flags in ("", "--json"):
        shown = user.host(f"{user.cordon} log {flags}")
        assert "forged" in shown and shown.isprintable()


@pytest.mark.parametrize("end", ["\n", ""])
def test_a_log_that_a_newer_cordon_has_written_is_left_untouched(user, end):
    user.works("true")
    newer = user.audit_log.read_text() + '{"version": 2, "more": "' + "x" * 5000 + '"}' + end
    user.put(user.audit_log, newer)
    assert "version 2, which needs a newer cordon" in user.sh("true").stderr
    assert user.audit_log.read_text() == newer
    user.audit_log.unlink()
    assert user.sh("true").stderr == "" and len(user.audited()) == 1
