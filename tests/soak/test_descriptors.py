"""Running out of descriptors at each point of a run: it is refused with a message, or has its whole policy."""

import os
import socket
from collections import Counter

import pytest
from daemon import CANNOT_START, Daemon
from machine import eventually

MAKING_DESCRIPTORS = ["openat", "openat2", "memfd_create", "socketpair", "pipe2", "pidfd_open", "epoll_create1",
                      "eventfd2", "timerfd_create", "signalfd4"]


def open_descriptors(daemon):
    return {int(name) for name in os.listdir(f"/proc/{daemon.process.pid}/fd")}


def leave_room(user, daemon, room):
    """The limit is on a descriptor's number, so the gaps count."""
    used = open_descriptors(daemon)
    limit = [number for number in range(len(used) + room + 1) if number not in used][room]
    user.host(f"prlimit --pid {daemon.process.pid} --nofile={limit}:")


def test_under_each_limit(user, own_tmp, probe, family, backend):
    outcomes = Counter()
    for limit in range(4, 64):
        done = user.run(["prlimit", f"--nofile={limit}", *user.boxed("--backend", backend), "--", *probe.argv])
        outcomes["ran" if probe.check_held_or_refused(done) else "refused"] += 1
        assert done.returncode == 0 or "open files" in done.stderr, done
        family.check_no_survivor(f"a limit of {limit}")
        assert os.listdir(own_tmp) == []
    print(dict(outcomes), end=" ")
    assert len(outcomes) == 2


@pytest.mark.parametrize("asked", ["auto", "landlock"])
def test_when_any_one_call_finds_none(user, own_tmp, probe, family, asked):
    """As in the daemon, where other clients take and free them all the time."""
    outcomes, trace = Counter(), user.folder / "trace"
    argv = [*user.boxed("--backend", asked, "--debug"), "--", *probe.argv]
    usual = user.run(argv)
    for call in MAKING_DESCRIPTORS:
        for nth in range(1, 10_000):
            fault = f"--inject={call}:error=EMFILE:when={nth}"
            done = user.run(["strace", "-o", trace, f"--trace={call}", fault, *argv])
            failed = [line for line in trace.read_text().splitlines() if line.endswith("(INJECTED)")]
            if not failed:
                break
            if "error while loading shared libraries" in done.stderr:
                continue
            more = {line for line in plan(done) - plan(usual) if not line.startswith("cordon: debug: deny ")}
            assert done.returncode != 0 or not (more or plan(usual) - plan(done)), failed
            if done.stdout and (done.returncode, done.stdout) != (0, probe.expected):
                # The fault came while the command ran, and has failed one of its calls or ended it.
                probe.check_not_weakened(done.stdout)
                assert done.returncode == 0 or "open files" in done.stderr, failed
                outcomes["hindered"] += 1
            else:
                outcomes["ran" if probe.check_held_or_refused(done) else "refused"] += 1
            family.check_no_survivor(failed)
            assert os.listdir(own_tmp) == [], failed
    print(dict(outcomes), end=" ")
    assert outcomes["ran"] and outcomes["refused"]


def plan(done):
    """The rules, mounts and gaps that --debug shows."""
    lines = done.stderr.splitlines()
    others = ("/tmp/cordon-", "denied", "denials", "audit", "open files", "your review")
    return {line for line in lines if not any(word in line for word in others)}


@pytest.mark.parametrize("kind", ["one-off", "kept", "cli"])
def test_the_daemon_refuses_and_recovers(user, own_tmp, probe, family, backend, kind):
    user.env["CORDON_WARM_SECONDS"] = "0"
    daemon = Daemon(user).start()
    rpc = daemon.connect()
    policy = {"extends": "development", "backend": backend, "network": {"allowedDomains": ["localhost:1"]}}
    where = {"sandbox": rpc.open(policy=policy)} if kind == "kept" else {"policy": policy}
    rpc.works(probe.script, **where)
    outcomes = Counter()
    for room in range(48):
        eventually(lambda: rpc.call("status")["counters"]["runs"] == 0, "the daemon is idle")
        leave_room(user, daemon, room)
        if kind == "cli":
            ran = probe.check_held_or_refused(user.run([*user.boxed("--backend", backend), "--", *probe.argv]))
        else:
            answer = rpc.answer(rpc.start(probe.script, **where))
            ran = "result" in answer
            if ran:
                assert answer["result"]["stdout"] == probe.expected, answer
            else:
                assert answer["error"]["code"] == CANNOT_START and "open files" in answer["error"]["message"], answer
        outcomes["ran" if ran else "refused"] += 1
        leave_room(user, daemon, 1000)
        assert rpc.works(probe.script, **where) == probe.expected.strip()
    print(dict(outcomes), end=" ")
    assert len(outcomes) == 2
    daemon.end()
    family.check_no_survivor("the daemon's end")
    assert os.listdir(own_tmp) == []


def test_connections_that_use_them_up_end_no_other_run(user, probe, family, backend):
    """The command holds tunnels to a server of the test's until the daemon can take no more."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as server:
        port = server.getsockname()[1]
        daemon = Daemon(user).start("prlimit", "--nofile=200")
        rpc = daemon.connect()
        other = rpc.background(f"echo up; read go; {probe.script}", openStdin=True)
        script = user.python_script(f"""
            import time
            held = []
            for _ in range(150):
                held.append(socket.socket())
                held[-1].setblocking(False)
                held[-1].connect_ex(("127.0.0.1", {port}))
            print("held", flush=True)
            time.sleep(60)""")
        greedy = rpc.background(script, policy={"extends": "development", "backend": backend,
                                                "network": {"allowedDomains": [f"localhost:{port}"]}})
        eventually(lambda: len(open_descriptors(daemon)) > 170, "the daemon has hardly any left")
        rpc.call("write", request=other, data="\n")
        assert rpc.result(other)["exitCode"] == 0 and rpc.output(other).decode() == "up\n" + probe.expected
        rpc.call("cancel", request=greedy)
        assert rpc.result(greedy)["killReason"] == "cancelled"
    assert daemon.connect().works(probe.script) == probe.expected.strip()
    daemon.end()
    family.check_no_survivor("the daemon's end")
