"""The protocol, and runs over it. daemon.py holds every result and notification against the OpenRPC file."""

import os
import shlex
import signal
import socket

import pytest
from daemon import (BAD_PARAMETER, CANNOT_START, CONFLICT, LIMIT, NO_METHOD, NOT_FOUND, SPEC, decoded, encoded,
                    parameters, shell)
from machine import Sleepers, eventually
from manifests import Tools
from network import LOGIN
from world import FAR, PARENT

METHODS = {each["name"]: parameters(each) for each in SPEC["methods"]}
SIZE = {"rows": 24, "columns": 80}
WAIT_FOR_GO = "until test -e go; do sleep .01; done"


@pytest.fixture
def least(rpc):
    """For each method, the least that it needs."""
    request, sandbox = rpc.background("echo up; cat", openStdin=True, terminal=SIZE), rpc.open()
    rpc.works("touch /tmp/f /tmp/doomed", sandbox=sandbox)
    file = {"sandbox": sandbox, "path": "/tmp/f"}
    command = {"argv": ["true"], "cwd": rpc.cwd}
    return {"run": command, "check": command, "open": {"cwd": rpc.cwd}, "list": {}, "status": {},
            "write": {"request": request, "data": "x"}, "signal": {"request": request, "signal": "SIGCONT"},
            "cancel": {"request": request}, "update": {"sandbox": sandbox}, "close": {"sandbox": sandbox},
            "resize": {"request": request, **SIZE}, "readFile": file, "statFile": file,
            "writeFile": {**file, "data": ""}, "listFiles": {**file, "path": "."},
            "removeFile": {**file, "path": "/tmp/doomed"},
            "answer": {"ask": 1, "allow": True}, "authenticate": {"token": "t"}, "createToken": {"cwd": rpc.cwd},
            **dict.fromkeys(("review", "approve", "discard", "home", "allow"), {"cwd": rpc.cwd}),
            **dict.fromkeys(("history", "diff", "undo", "redo", "checkpoint"), {"cwd": rpc.cwd}),
            "listTokens": {}, "revokeToken": {"tokenId": rpc.call("createToken", cwd=rpc.cwd)["id"]}}


def test_the_server_has_exactly_the_methods_in_the_file(rpc):
    listed = rpc.refuses(NO_METHOD, "nonesuch").split("the methods are: ")[1]
    assert sorted(listed.split(", ")) == sorted(METHODS)


def test_every_parameter_in_the_file_is_accepted(user, daemon, rpc):
    used = {name: set() for name in METHODS}

    def call(method, **params):
        used[method] |= set(params)
        return rpc.call(method, **params)

    for source in ({"policy": "development"}, {"settings": user.settings()[1]}):
        common = {"cwd": rpc.cwd, "env": {"A": "b"}, **source}
        call("run", argv=["true"], stdin="", openStdin=True, timeoutMs=60000, stream=True, ask={}, terminal=SIZE,
             **common)
        call("check", argv=["true"], **common)
        call("open", name="kept", idleMs=60000, ask={"timeoutMs": 1}, **common)
        for method in ("run", "check"):
            call(method, argv=["true"], sandbox="kept")
        call("update", sandbox="kept", allowedDomains=["a.test"], deniedDomains=["b.test"], add=True)
        call("writeFile", sandbox="kept", path="d/f", data="x", append=True, mode=0o600, parents=True)
        call("readFile", sandbox="kept", path="d/f", offset=0, length=1)
        call("statFile", sandbox="kept", path="d/f", follow=True)
        call("listFiles", sandbox="kept", path="d", after="e")
        call("removeFile", sandbox="kept", path="d", recursive=True)
        call("close", sandbox="kept")
        made = call("createToken", ttlMs=60000, label="l", perMinute=60, burst=5, **common)
        daemon.holder(made["token"])
        used["authenticate"] = {"token"}
        call("revokeToken", tokenId=made["id"])
    for method in ("review", "approve", "discard"):
        call("run", argv=["sh", "-c", "echo x >> .envrc"], cwd=rpc.cwd)
        call(method, cwd=rpc.cwd, paths=[".envrc"])
        call("review", cwd=rpc.cwd)
        call("discard", cwd=rpc.cwd)
    step = call("run", argv=["touch", "made"], cwd=rpc.cwd)["changes"]["step"]
    call("checkpoint", cwd=rpc.cwd, name="n")
    call("diff", cwd=rpc.cwd, step=step)
    call("undo", cwd=rpc.cwd, step=step, paths=["made"], force=True, dryRun=False)
    call("redo", cwd=rpc.cwd, force=True, dryRun=False)
    call("history", cwd=rpc.cwd, count=1, before=step + 1, forget=False)
    call("allow", cwd=rpc.cwd, kind="host", value="a.test", remove=False, **{"global": True})
    call("home", cwd=rpc.cwd, all=True, clear=False)
    Tools(user).grant()
    for method, more in (("run", {"argv": ["true"]}), ("check", {"argv": ["true"]}), ("open", {})):
        call(method, cwd=rpc.cwd, tool="t", **more)
    for key in ("request", "run"):
        request = rpc.background("echo up; cat; sleep 300", openStdin=True, terminal=SIZE)
        run = {key: rpc.notified("started", request=request)[key]}
        call("resize", **SIZE, **run)
        call("write", data="x", close=True, **run)
        call("signal", signal="SIGCONT", target="group", **run)
        call("cancel", **run)
    rpc.refuses(NOT_FOUND, "answer", ask=1, allow=True)
    used["answer"] = {"ask", "allow"}
    assert used == {name: set(schema["properties"]) - {"cli"} for name, schema in METHODS.items()}  # cordon's own


def test_required_parameters_are_demanded(rpc, least):
    for method, schema in METHODS.items():
        for name in schema["required"]:
            rest = {key: value for key, value in least[method].items() if key != name}
            assert name in rpc.refuses(BAD_PARAMETER, method, **rest)
    for method in METHODS.keys() - {"answer", "authenticate", "cancel", "close"}:
        rpc.call(method, **least[method])


def test_an_unknown_parameter_is_named(rpc, least):
    for method in METHODS:
        assert "nonesuch" in rpc.refuses(BAD_PARAMETER, method, nonesuch=1, **least[method])


def test_a_mistyped_parameter_is_named(rpc, least):
    errors = {(method, name): rpc.answer(rpc.send(method, **{**least[method], name: [[]]})).get("error", {})
              for method, schema in METHODS.items() for name in schema["properties"]}
    missed = [(method, name, error.get("code")) for (method, name), error in errors.items()
              if error.get("code") != BAD_PARAMETER or name not in error["message"]]
    assert not missed, str(missed)


def test_a_bad_value_runs_nothing_and_is_named(daemon, rpc):
    for named, params in [
            ("argv", {"argv": []}), ("argv", {"argv": ["a\0b"]}), ("argv", {"argv": [{"base64": "!"}]}),
            ("cwd", {"cwd": "."}), ("cwd", {"cwd": "/no/such"}), ("env", {"env": {"A=B": "c"}}),
            ("timeoutMs", {"timeoutMs": 0}), ("timeoutMs", {"ask": {"timeoutMs": 600001}}),
            ("nonesuch", {"policy": "nonesuch"}), ("filesytem", {"policy": {"filesytem": {}}}),
            ("settings", {"policy": "minimal", "settings": "/no/such"}),
            ("policy", {"policy": "minimal", "sandbox": rpc.open()})]:
        assert named in rpc.refuses(BAD_PARAMETER, "run", **{"argv": ["true"], "cwd": rpc.cwd, **params}), params
    assert "cwd" in rpc.refuses(BAD_PARAMETER, "run", argv=["true"])
    assert daemon.count("runsStarted") == 0


def test_a_result_has_the_status_both_streams_and_the_enforcement(rpc):
    result = rpc.sh("pwd; echo err >&2; kill -USR1 $$")
    wanted = {"exitCode": 138, "signal": "SIGUSR1", "stdout": rpc.cwd + "\n", "stderr": "err\n", "truncated": False,
              "killed": False, "killReason": None, "violations": [], "warnings": []}
    assert {key: result[key] for key in wanted} == wanted
    assert all(result["enforcement"][layer] for layer in ("namespaces", "landlock", "seccomp", "capDrop"))
    assert rpc.notifications == []


def test_each_run_has_its_own_policy(user, rpc):
    rpc.works("touch default")
    rpc.fails("touch ../outside")
    for policy in ("read-only", {"extends": "read-only"}, user.policy(extends="read-only")[1]):
        rpc.fails("touch denied", policy=policy)
    rpc.works("touch ../outside", settings=user.settings(allowWrite=["~"])[1])


def test_a_command_that_cannot_start_gets_a_result(user, rpc):
    user.host("touch plain")
    for name, status in (("no-such", 127), ("./plain", 126), ("echo no shell", 127)):
        result = rpc.call("run", argv=[name], cwd=rpc.cwd)
        assert result["exitCode"] == status and name in str(result["warnings"] + result["violations"])


def test_a_sandbox_that_cannot_start_is_an_error(user, rpc):
    policy = {"extends": "development", "backend": "landlock", "namespaces": {"pid": True}}
    rpc.refuses(CANNOT_START, "run", argv=["true"], cwd=rpc.cwd, policy=policy)
    rpc.refuses(CANNOT_START, "open", cwd=rpc.cwd, policy=policy, name="web")
    rpc.open(name="web")


def test_env_adds_to_a_small_base_and_cannot_pass_what_the_policy_withholds(user, unstarted_daemon):
    rpc = unstarted_daemon.start("env", "DAEMONS_OWN=1", "TZ=UTC-3").connect()
    result = rpc.sh("echo $HOME $TZ $A $LANG $DAEMONS_OWN $MY_TOKEN", env={"A": "a", "LANG": "C", "MY_TOKEN": "s3cret"})
    assert result["stdout"] == f"{user.home} UTC-3 a C\n"
    assert "MY_TOKEN" in str(result["warnings"]) and "s3cret" not in str(result)
    policy = {"extends": "development", "env": {"inherit": ["MY_TOKEN"]}}
    assert rpc.works("echo $MY_TOKEN", env={"MY_TOKEN": "s3cret"}, policy=policy) == "s3cret"


def test_proxy_variables_in_env_name_a_parent(rpc, net):
    policy = {"extends": "development", "network": {"allowedDomains": ["*.ok.test"]}}
    rpc.fails("curl -sS --fail-with-body http://nx.ok.test/", policy=policy, because="cannot resolve nx.ok.test")
    rpc.works("curl -sf http://nx.ok.test/", policy=policy, env={"http_proxy": f"http://{LOGIN}@{FAR}:{PARENT}"})


def test_stdin_is_empty_unless_given_and_need_not_be_read(rpc):
    assert rpc.works("wc -c") == "0"
    assert rpc.works("wc -c", stdin="x" * 3_000_000) == "3000000"
    assert rpc.works("echo unread", stdin="x" * 3_000_000) == "unread"


def test_bytes_that_are_not_utf8_survive_both_ways(user, rpc):
    user.host("mkdir $'\\xfc'")
    result = rpc.call("run", argv=[*shell('printf %s "$0$V${PWD##*/}"; cat; printf "é\\0" >&2'), encoded(b"\xff")],
                      env={"V": encoded(b"\xfe")}, cwd=encoded(os.fsencode(rpc.cwd) + b"/\xfc"),
                      stdin=encoded(bytes(range(256))))
    assert (result["stdout"], result["stderr"]) == (encoded(b"\xff\xfe\xfc" + bytes(range(256))), "é\0")


def test_captured_output_stops_at_the_limit_while_the_command_goes_on(rpc):
    result = rpc.sh("yes | head -c 3000000; echo went on >&2")
    assert (result["stdout"] == "y\n" * (1 << 19), result["stderr"], result["truncated"]) == (True, "went on\n", True)
    policy = {"extends": "development", "limits": {"outputBytes": 4}}
    for text, cut in (("1234", False), ("12345", True)):
        result = rpc.sh(f"printf {text} >&2", policy=policy)
        assert (result["stderr"], result["truncated"]) == ("1234", cut)


def test_the_smaller_timeout_counts(rpc):
    for of_policy, params, wanted in ((None, {}, 120000), (500000, {}, 500000), (None, {"timeoutMs": 500000}, 500000),
                                      (50000, {"timeoutMs": 60000}, 50000), (60000, {"timeoutMs": 50000}, 50000)):
        id = rpc.start("true", stream=True, policy={"extends": "development", "timeoutMs": of_policy}, **params)
        assert rpc.notified("started", request=id)["timeoutMs"] == wanted


def test_a_timeout_ends_the_tree_and_keeps_the_output(rpc):
    sleepers = Sleepers()
    result = rpc.sh(f"echo so far; setsid {sleepers.command} & {sleepers.command}", timeoutMs=700)
    assert [result[key] for key in ("exitCode", "killed", "killReason", "stdout")] == [124, True, "timeout", "so far\n"]
    assert sleepers.count() == 0


def test_streamed_output_arrives_live_uncut_and_in_order(rpc):
    id = rpc.background("echo up; read line; seq 300000; printf '\\xff' >&2", openStdin=True)
    rpc.call("write", request=id, data="\n")
    result = rpc.result(id)
    assert (result["exitCode"], result["stdout"], result["stderr"], result["truncated"]) == (0, "", "", False)
    assert rpc.output(id).split() == [b"up", *(b"%d" % n for n in range(1, 300001))]
    assert rpc.output(id, "stderr") == b"\xff"
    assert rpc.notifications[0]["method"] == "started" and len(rpc.seen("exited", request=id)) == 1


def test_a_stream_never_splits_a_character_nor_loses_half_of_one(rpc):
    id = rpc.background(r"printf 'up\n\xe2\x82'; read line; printf '\xac'; yes €€ | head -n 99999", openStdin=True)
    rpc.call("write", request=id, close=True)
    rpc.result(id)
    assert "".join(each["data"] for each in rpc.seen("output")).split() == ["up", "€€€", *["€€"] * 99998]
    id = rpc.start(r"printf 'a\xe2\x82'", stream=True)
    assert rpc.result(id) and rpc.output(id) == b"a\xe2\x82"


def test_a_violation_is_streamed_once_and_counted_in_the_result(rpc, net):
    policy = {"extends": "development", "network": {"allowedDomains": ["ok.test"]}}
    id = rpc.start("curl -s no.test no.test ok.test; cat", policy=policy, stream=True, openStdin=True)
    assert rpc.notified("violation", request=id)["violation"]["target"] == "no.test:80"
    rpc.call("write", request=id, close=True)
    assert [(each["kind"], each["count"]) for each in rpc.result(id)["violations"]] == [("network", 2)]
    assert rpc.seen("violation") == []


def test_writes_follow_stdin_in_order_even_before_the_run_has_started(rpc):
    id = rpc.start("cat", stdin="a", openStdin=True)
    writes = [rpc.send("write", request=id, **params)
              for params in ({"data": "b" * 200_000}, {"data": encoded(b"\xff")}, {"data": "c", "close": True})]
    assert [rpc.result(each) for each in writes] == [{}] * 3
    assert decoded(rpc.result(id)["stdout"]) == b"a" + b"b" * 200_000 + b"\xffc"


def test_closed_stdin_cannot_be_written(rpc):
    never_open = rpc.background("echo up; sleep 300")
    closed_by_command = rpc.background("exec <&-; echo up; sleep 300", openStdin=True)
    closed_by_client = rpc.background("echo up; sleep 300", openStdin=True)
    rpc.call("write", request=closed_by_client, data="x", close=True)
    for id in (never_open, closed_by_command, closed_by_client):
        rpc.refuses(CONFLICT, "write", request=id, data="x")


def test_a_write_is_answered_only_once_taken_and_unread_input_is_bounded(user, rpc):
    id, piece = rpc.start(f"{WAIT_FOR_GO}; wc -c", openStdin=True), "x" * (12 << 20)
    writes = [rpc.send("write", request=id, data=piece) for _ in range(2)]
    rpc.refuses(LIMIT, "write", request=id, data=piece)
    assert not rpc.answers.keys() & set(writes)
    user.host("touch go")
    rpc.call("write", request=id, close=True)
    assert [rpc.result(each) for each in writes] == [{}, {}] and rpc.result(id)["stdout"] == f"{24 << 20}\n"


def test_a_command_blocks_while_its_client_does_not_read_and_loses_nothing(user, daemon, rpc):
    user.put("flood.py", """import os, select
sent = 0
while sent < 1 << 28 and select.select([], [1], [], 0.5)[1]:
    sent += os.write(1, b"x" * 4096)
open("done", "w").close()
os.write(2, b"%d" % sent)""")
    id = rpc.start("python3 flood.py", stream=True)
    eventually((user.work / "done").exists, "it blocks")
    assert daemon.connect().works("echo served") == "served"
    assert rpc.result(id)["exitCode"] == 0
    assert len(rpc.output(id)) == int(rpc.output(id, "stderr")) < 1 << 28


@pytest.mark.parametrize("params, told", [
    ({"signal": "SIGUSR1"}, [b"command"]), ({"signal": int(signal.SIGUSR1), "target": "command"}, [b"command"]),
    ({"signal": "SIGUSR1", "target": "group"}, [b"child", b"command"])])
def test_a_signal_reaches_its_target(rpc, params, told):
    # Not a shell, which may run its trap for the second signal before the one for the first.
    child = ("from signal import *; pthread_sigmask(SIG_BLOCK, {SIGUSR1, SIGTERM}); print('up'); sigwait({SIGTERM})\n"
             "if SIGUSR1 in sigpending(): print('child')")
    id = rpc.background(f"trap 'echo command; kill $!; wait; exit 7' USR1; python3 -uc {shlex.quote(child)} & wait")
    rpc.call("signal", request=id, **params)
    assert rpc.result(id)["exitCode"] == 7 and sorted(rpc.output(id).split()) == [*told, b"up"]


def test_a_stop_is_announced_and_a_fatal_signal_is_the_kill_reason(rpc):
    id = rpc.start("kill -STOP $$; echo resumed; exec sleep 300", stream=True)
    rpc.notified("stopped", request=id)
    for bad in ("SIGNONE", 0, -1, 1000):
        assert "signal" in rpc.refuses(BAD_PARAMETER, "signal", request=id, signal=bad)
    rpc.call("signal", request=id, signal="SIGCONT")
    rpc.shows(id, "resumed")
    rpc.call("signal", request=id, signal="SIGTERM")
    assert [rpc.result(id)[key] for key in ("exitCode", "signal", "killReason")] == [143, "SIGTERM", "signal"]


def test_cancel_sends_term_and_then_kills_that_run_alone(rpc):
    sleepers = Sleepers()
    other = rpc.background("echo up; cat", openStdin=True)
    id = rpc.background(f"trap 'echo told' TERM; setsid {sleepers.command} & echo up; while :; do wait; done")
    eventually(sleepers.count, "it runs")
    rpc.call("cancel", request=id)
    result = rpc.result(id)
    assert (result["killed"], result["killReason"], sleepers.count()) == (True, "cancelled", 0)
    assert rpc.output(id) == b"up\ntold\n"
    rpc.refuses(NOT_FOUND, "cancel", request=id)
    rpc.call("write", request=other, close=True)
    assert rpc.result(other)["exitCode"] == 0


def test_a_run_can_be_cancelled_before_it_has_started(rpc):
    run = rpc.request("run", argv=["sleep", "300"], cwd=rpc.cwd)
    rpc.write([run, rpc.request("cancel", request=run["id"])])
    assert rpc.result(run["id"])["killReason"] == "cancelled"


def test_another_connection_names_a_run_by_its_number_only(daemon, rpc):
    id, other = rpc.background("echo up; sleep 300"), daemon.connect()
    [run] = other.call("list")["runs"]
    assert (run["run"], run["sandbox"]) == (rpc.notified("started")["run"], None)
    assert (run["argv"], run["cwd"], run["callerPid"]) == (shell("echo up; sleep 300"), rpc.cwd, daemon.caller.pid)
    other.refuses(NOT_FOUND, "cancel", request=id)
    other.call("cancel", run=run["run"])
    assert rpc.result(id)["killReason"] == "cancelled" and other.call("list")["runs"] == []


def test_status_describes_the_daemon_and_counts(user, daemon, rpc):
    abi = rpc.sh("true")["enforcement"]["landlockAbi"]
    rpc.refuses(BAD_PARAMETER, "run", argv=["true"], cwd=rpc.cwd, policy={"nonesuch": 1})
    rpc.background("echo up; sleep 300", sandbox=rpc.open())
    status = rpc.call("status")
    assert status["pid"] == daemon.process.pid and status["version"] == SPEC["info"]["version"]
    assert status["kernel"]["release"] == os.uname().release and status["kernel"]["landlockAbi"] >= abi
    assert status["counters"] == {"connections": 1, "runs": 1, "sandboxes": 1, "runsStarted": 2, "runsRefused": 1,
                                  "callersRefused": 0}
    assert status["limits"] == {"messageBytes": 16 << 20, "connections": 1024, "requestsInFlight": 512, "runs": 1024,
                                "sandboxes": 1024}


def test_ids_come_back_as_sent_and_params_are_optional(rpc):
    for id in ("text", "", "1", 1, 0, -5, 1.5, 2 ** 53):
        request = rpc.request("list", id=id)
        del request["params"]
        rpc.write(request)
        assert repr(rpc.receive()["id"]) == repr(id)


def test_a_batch_is_answered_as_one(rpc):
    rpc.write([rpc.request("run", id="slow", argv=["echo", "hi"], cwd=rpc.cwd), rpc.request("list", id="quick"),
               {"jsonrpc": "2.0", "method": "status"}, rpc.request("nonesuch", id="bad"), 7])
    assert sorted(str(each["id"]) for each in rpc.receive()) == ["None", "bad", "quick", "slow"]
    assert rpc.result("slow")["stdout"] == "hi\n" and rpc.answer("bad")["error"]["code"] == NO_METHOD


def test_a_request_without_an_id_is_carried_out_and_never_answered(user, rpc):
    rpc.write({"jsonrpc": "2.0", "method": "run", "params": {"argv": ["touch", "ran"], "cwd": rpc.cwd}})
    rpc.write({"jsonrpc": "2.0", "method": "nonesuch"})
    rpc.write([{"jsonrpc": "2.0", "method": "status"}, {"jsonrpc": "2.0", "method": "run", "params": {}}])
    eventually((user.work / "ran").exists, "it has run")
    rpc.sock.shutdown(socket.SHUT_WR)
    assert rpc.receive() is None


def test_a_client_that_half_closes_still_gets_its_answers(user, daemon, rpc):
    id = rpc.background(f"echo up; {WAIT_FOR_GO}; echo late")
    rpc.sock.shutdown(socket.SHUT_WR)
    daemon.connect().works("touch go")
    assert rpc.result(id)["exitCode"] == 0 and rpc.output(id) == b"up\nlate\n"
    assert rpc.receive() is None


@pytest.mark.parametrize("half_close_first", [False, True])
def test_runs_end_with_their_connection(daemon, rpc, half_close_first):
    sleepers = Sleepers()
    rpc.start(f"setsid {sleepers.command} & {sleepers.command}")
    if half_close_first:
        rpc.sock.shutdown(socket.SHUT_WR)
    eventually(lambda: sleepers.count() == 2, "both run")
    rpc.close()
    eventually(lambda: sleepers.count() == daemon.count("runs") == 0, "both are gone")


def test_200_concurrent_runs_each_get_their_own_result(daemon):
    clients = [daemon.connect() for _ in range(4)]
    script = 'echo $N; read line; echo "$line" >&2; exit $N'
    runs = [(n, clients[n % 4], clients[n % 4].start(script, env={"N": str(n)}, openStdin=True)) for n in range(200)]
    eventually(lambda: daemon.count("runsStarted") == 200, "all have started", seconds=120)
    assert daemon.count("runs") == 200
    for n, client, id in reversed(runs):
        client.send("write", request=id, data=f"for {n}\n")
    for n, client, id in runs:
        assert [client.result(id)[key] for key in ("exitCode", "stdout", "stderr")] == [n, f"{n}\n", f"for {n}\n"]
