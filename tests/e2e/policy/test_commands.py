"""Blocked and excluded commands. Nothing destructive is ever run: those are only checked."""

import json
import signal
import subprocess

import pytest
from machine import Sleepers, eventually

EXCLUDED = {"excluded": ["touch", "tool"], "allowUnsandboxed": True}
CLAUDE = {"model": "any", "sandbox": {"enabled": True, "excludedCommands": ["touch:*"],
                                      "allowUnsandboxedCommands": True}}


def verdict(machine, *words):
    return machine.run([machine.cordon, "check", *words]).stdout.split()[0].rstrip(":")


def reported(machine, *words):
    done = machine.run(machine.boxed("--report", "r.json", *words))
    assert done.returncode != 125, done.stderr
    return done, json.loads((machine.work / "r.json").read_text())


def leaves(machine, *flags, command=("touch", "../outside")):
    """Whether the command runs outside, on which its effect, the report and `check` must agree."""
    foretold = verdict(machine, *flags, "--", *command)
    _, report = reported(machine, *flags, "--", *command)
    left = (machine.home / "outside").exists()
    assert (foretold, report["enforcement"]["backend"]) == (("excluded", "none") if left else ("sandboxed", "bwrap"))
    (machine.home / "outside").unlink(missing_ok=True)
    return left


def install_tool(machine, script):
    machine.put("../tools/tool", f"#!/bin/bash\n{script}", 0o755)
    machine.env["PATH"] = f"{machine.home}/tools:/usr/bin:/bin"
    return machine.policy(commands=EXCLUDED)


def test_a_blocked_command_never_starts_and_is_explained(either):
    flags = either.policy(commands={"blocked": ["touch -c forbidden"]})
    done, report = reported(either, *flags, "-c", "touch first; touch -c forbidden")
    assert (done.returncode, done.stdout, report["exitCode"]) == (126, "", 126) and not (either.work / "first").exists()
    [violation] = report["violations"]
    assert violation["kind"] == "command"
    assert "touch -c forbidden" in done.stderr and "touch -c forbidden" in str(violation) and flags[1] in str(violation)
    assert either.works("touch first; echo touch -c forbidden", *flags) == "touch -c forbidden"


def test_patterns_match_parsed_words_over_rpc_and_in_a_kept_sandbox(rpc):
    policy = {"extends": "development", "commands": {"blocked": ["uname -sr"]}}
    for params in ({"policy": policy}, {"sandbox": rpc.open(policy=policy)}):
        for script in ("uname   -r  -s", "'/bin/un'\"ame\" -sr", "true && env A=b uname -sr", "echo $(uname -sr)",
                       "sh -c 'uname -sr'"):
            result = rpc.sh(script, **params)
            assert (result["exitCode"], [each["kind"] for each in result["violations"]]) == (126, ["command"]), script
        rpc.works("uname -s; echo uname -sr # uname -sr", **params)


def test_the_presets_block_what_is_plainly_destructive(user, rpc):
    for wanted, scripts in (("blocked", ["rm -rf /", "sudo rm -fr /*", "mkfs.ext4 /dev/no-such", ":(){ :|:& };:"]),
                            ("sandboxed", ["rm -rf /tmp/x", "echo mkfs"])):
        for script in scripts:
            assert verdict(user, "--", "sh", "-c", script) == wanted
            answer = rpc.call("check", argv=["sh", "-c", script], cwd=rpc.cwd, policy="read-only")
            assert answer["verdict"] == wanted and (answer["reason"] or wanted == "sandboxed")
    assert user.audited() == []


def test_check_runs_nothing_and_lets_only_a_sandboxed_command_skip_the_prompt(user, rpc):
    for auto in (True, False):
        policy = user.policy(commands={**EXCLUDED, "blocked": ["touch -m"], "autoAllow": auto})[1]
        for params in ({"cwd": rpc.cwd, "policy": policy}, {"sandbox": rpc.open(policy=policy)}):
            answers = [rpc.call("check", argv=[*words, "new"], **params)
                       for words in (["mkdir"], ["touch"], ["touch", "-m"])]
            assert [(each["verdict"], each["autoAllow"]) for each in answers] == [
                ("sandboxed", auto), ("excluded", False), ("blocked", False)]
    assert not (user.work / "new").exists()


def test_an_excluded_command_runs_outside_with_a_notice_and_two_records(user, daemon):
    flags = install_tool(user, 'cat ~/private -; echo "$1" >&2; exit 3')
    user.host("echo private > ~/private")
    done = user.run(user.boxed(*flags, "--quiet", "--report", "r.json", "tool", "a b"), b"fed")
    assert (done.returncode, done.stdout) == (3, "private\nfed")
    assert "a b\n" in done.stderr and "outside the sandbox" in done.stderr
    enforcement = json.loads((user.work / "r.json").read_text())["enforcement"]
    assert enforcement["backend"] == "none"
    assert not any(enforcement[layer] for layer in ("namespaces", "landlock", "seccomp", "capDrop"))
    assert [(each["event"], each["command"]) for each in user.audited()] == [
        ("unsandboxed", ["tool", "a b"]), ("run", ["tool", "a b"])]
    assert daemon.count("runsStarted") == 0
    user.fails("cat ~/private", *flags)


def test_an_excluded_command_over_rpc_has_its_output_and_notice_but_not_the_requests_variables(user, unstarted_daemon):
    policy = install_tool(user, "cat ~/private -; echo ${GIVEN-absent} >&2")[1]
    user.host("echo private > ~/private")
    rpc = unstarted_daemon.start().connect()
    for params in ({"policy": policy}, {"sandbox": rpc.open(policy=policy)}):
        result = rpc.sh("tool", stdin="fed", env={"GIVEN": "1"}, **params)
        assert (result["stdout"], result["stderr"]) == ("private\nfed", "absent\n")
        assert result["enforcement"]["backend"] == "none" and "outside the sandbox" in str(result["warnings"])
    assert [each["event"] for each in user.audited()] == ["unsandboxed", "run"] * 2


def test_an_excluded_command_obeys_timeouts_signals_and_cancel(user, unstarted_daemon):
    sleepers = Sleepers()
    flags = install_tool(user, f"trap 'exit 7' USR1; setsid {sleepers.command} & echo up; wait")
    done = user.run(user.boxed(*flags, "--timeout", "500ms", "tool"))
    assert (done.returncode, done.stdout, sleepers.count()) == (124, "up\n", 0)
    process = user.background("tool", *flags, stderr=subprocess.DEVNULL)
    assert user.audited()[-1]["event"] == "unsandboxed"
    process.send_signal(signal.SIGUSR1)
    assert process.wait(30) == 7
    rpc = unstarted_daemon.start().connect()
    id = rpc.background("tool", policy=flags[1])
    eventually(lambda: sleepers.count() == 1, "it runs")
    rpc.call("cancel", request=id)
    assert (rpc.result(id)["killReason"], sleepers.count()) == ("cancelled", 0)


def test_only_a_file_that_commands_cannot_write_lets_one_out(user, rpc):
    document = {"extends": "development", "commands": EXCLUDED}
    outside = user.put("../policies/p.json", document)
    assert leaves(user, "--policy", outside)
    user.host(f"ln -s {outside} link.json")
    for flags in (["--policy", user.put("p.json", document)], ["--policy", "link.json"],
                  ["--policy", outside, "--allow-write", str(user.home / "policies")],
                  user.policy(commands={"excluded": ["touch"]})):
        assert not leaves(user, *flags), flags
    user.run(user.boxed("--policy", "/dev/stdin", "touch", "../outside"), json.dumps(document).encode())
    assert rpc.sh("touch ../outside", policy=document)["enforcement"]["backend"] == "bwrap"
    assert not (user.home / "outside").exists()


def test_only_one_simple_command_leaves(user):
    flags = user.policy(commands=EXCLUDED)
    assert leaves(user, *flags, command=["sh", "-c", "touch  '../outside'"])
    for script in ("touch ../outside; true", "touch ../outside && touch x", "touch ../outside | cat",
                   "touch x > ../outside", "touch x$(touch ../outside)", "touch ~/outside", "A=b touch ../outside",
                   "env touch ../outside", "true\ntouch ../outside"):
        assert not leaves(user, *flags, command=["sh", "-c", script]), script


def test_a_program_from_a_writable_tree_never_leaves(user):
    flags = user.policy(commands=EXCLUDED)
    user.host("mkdir bin ../links ../safe; cp /bin/touch bin; cp /bin/touch ../safe; ln -s $PWD/bin/touch ../links")
    assert not leaves(user, *flags, command=["bin/touch", "../outside"])
    for folder, left in ((user.work / "bin", False), ("bin", False), (user.home / "links", False),
                         (user.home / "safe", True)):
        user.env["PATH"] = f"{folder}:/usr/bin:/bin"
        assert leaves(user, *flags) == left, folder


def test_no_command_leaves_without_a_record(user):
    flags = user.policy(commands=EXCLUDED)
    user.host(f"mkdir -p {user.audit_log}")
    assert user.run(user.boxed(*flags, "touch", "../outside")).returncode == 125
    assert not (user.home / "outside").exists()
    user.host(f"rmdir {user.audit_log}")
    assert leaves(user, *flags)


@pytest.mark.parametrize("path, left", [("../.claude/settings.json", True), (".claude/settings.json", False)])
def test_claude_settings_exclude_commands_unless_they_are_the_projects(user, rpc, path, left):
    settings = user.put(path, CLAUDE)
    assert leaves(user, "--settings", settings) == left
    user.works("touch mine", "--settings", settings)
    assert rpc.call("check", argv=["true"], cwd=rpc.cwd, settings=settings)["autoAllow"]
    assert "enabled" in user.refuses("--settings", user.put(path, {"sandbox": {"enabled": False}}))


def test_clawdius_settings_block_commands_and_set_limits(user, rpc):
    settings = user.put("../config.toml", '[llm]\nmodel = "any"\n\n[shell_sandbox]\nblocked_commands = ["uname -r"]\n'
                                          "timeout_secs = 50\nmax_output_bytes = 3\n")
    assert [user.run(user.boxed("--settings", settings, "uname", flag)).returncode for flag in ("-r", "-s")] == [126, 0]
    result = rpc.sh("touch mine && uname -s", settings=settings)
    assert (result["stdout"], result["truncated"]) == ("Lin", True)
    assert rpc.notified("started", request=rpc.start("true", settings=settings, stream=True))["timeoutMs"] == 50000
