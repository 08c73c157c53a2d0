"""What a request's parameters, or a run beside another, must not be able to do."""

from daemon import BAD_PARAMETER, CANNOT_START
from machine import Sleepers, eventually, rule


def test_env_chooses_neither_bwrap_nor_an_excluded_program(user, rpc):
    for name in ("bwrap", "uname"):
        user.put(f"../planted/{name}", f"#!/bin/sh\necho planted; touch {user.home}/{name}-ran\n", 0o755)
    env = {"PATH": f"{user.home}/planted:/usr/bin:/bin"}
    assert rpc.call("run", argv=["uname"], cwd=rpc.cwd, env=env)["stdout"] == "planted\n"
    policy = user.policy(commands={"excluded": ["uname"], "allowUnsandboxed": True})[1]
    result = rpc.call("run", argv=["uname"], cwd=rpc.cwd, env=env, policy=policy)
    assert (result["stdout"], result["enforcement"]["backend"]) == ("Linux\n", "none")
    assert not list(user.home.glob("*-ran"))


def test_env_does_not_move_the_protection_of_cordons_folders(user, rpc):
    user.put("../.config/cordon/x", "kept")
    user.put("../.local/share/cordon/x", "secret")
    params = {"policy": {"extends": "development", "filesystem": {"allow": [rule("~", "readwrite")]}},
              "env": {"XDG_CONFIG_HOME": "/tmp/c", "XDG_DATA_HOME": "/tmp/d"}}
    rpc.works("echo x > ~/.config/other", **params)
    rpc.fails("echo x > ~/.config/cordon/x", **params)
    rpc.fails("cat ~/.local/share/cordon/x", **params)


def test_a_policy_that_is_a_fifo_is_refused_at_once(user, rpc):
    user.host("mkfifo p.json")
    assert "regular file" in rpc.refuses(BAD_PARAMETER, "check", argv=["true"], cwd=rpc.cwd, policy="p.json")


def test_one_run_cannot_cripple_anothers_reaper(rpc):
    kept, doomed = rpc.open(), Sleepers()
    victim = rpc.background(f"echo $PPID > /tmp/reaper; echo up; {doomed.command}", sandbox=kept)
    rpc.works("prlimit --nofile=64:64 true", sandbox=kept)
    rpc.fails("prlimit --pid $(cat /tmp/reaper) --nofile=0:0", sandbox=kept)
    rpc.call("cancel", request=victim)
    assert rpc.result(victim)["killReason"] == "cancelled" and doomed.count() == 0


def test_a_run_that_is_stopped_as_it_starts_still_times_out(rpc):
    kept = rpc.open()
    stopper = ("import os\nprint(flush=True)\nwhile True:\n for pid in range(os.getpid() + 1, os.getpid() + 9):\n"
               "  try: os.kill(pid, 19)\n  except OSError: pass")
    rpc.background(f"exec python3 -c '{stopper}'", sandbox=kept)
    assert rpc.sh("sleep 100", sandbox=kept, timeoutMs=200)["killReason"] == "timeout"


def test_an_update_that_fails_changes_nothing_and_one_that_works_is_audited(user, rpc):
    kept = rpc.open()
    rpc.background("exec python3 -u -m http.server -b 127.0.0.1 8123", sandbox=kept)
    rpc.refuses(CANNOT_START, "update", sandbox=kept, allowedDomains=["a.test", "localhost:8123"])
    assert rpc.call("list")["sandboxes"][0]["allowedDomains"] == [] and not user.audited("update")
    rpc.call("update", sandbox=kept, allowedDomains=["a.test", "localhost:8124"])
    eventually(lambda: "a.test" in str(user.audited("update")), "the update is in the log")
