"""Many runs of every kind against one daemon, which must have as much at the end as after the first tenth."""

import os
import random
import socketserver
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from daemon import Daemon
from family import Process, descendants
from machine import eventually
from world import serve

CLIENTS = 3
ROUNDS = 10
MEMORY_SLACK_KIB = 2048
DIALLING = threading.Lock()


def policy(backend, **more):
    return {"extends": "development", "backend": backend, **more}


class Client:
    """Each kind of run begins with the probe."""

    KINDS = {"kept": 50, "one_off": 22, "through_daemon": 6, "without_daemon": 6, "networked": 4, "streamed": 4,
             "cancelled": 3, "abandoned": 2, "opened_and_closed": 2, "timed_out": 1}

    def __init__(self, daemon, probe, port, seed):
        self.daemon, self.probe, self.port, self.dice = daemon, probe, port, random.Random(seed)
        self.rpc = daemon.connect()

    def work(self, count):
        self.rpc.close()
        self.rpc = self.connect()
        kinds = self.dice.choices(list(self.KINDS), self.KINDS.values(), k=count)
        for kind in kinds:
            getattr(self, kind)(self.dice.choice(["bwrap", "bwrap", "landlock"]))
        return Counter(kinds)

    def connect(self):
        with DIALLING:
            return self.daemon.connect()

    def check(self, result, backend, output=None):
        assert (result["stdout"] if output is None else output) == self.probe.expected, result
        enforcement = result["enforcement"]
        assert (enforcement["backend"], enforcement["guard"]) == (backend, "broker"), result
        assert enforcement["landlock"] and enforcement["seccomp"] and enforcement["capDrop"], result

    def kept(self, backend, name=None):
        self.check(self.rpc.call("run", argv=self.probe.argv, sandbox=name or backend), backend)

    def one_off(self, backend):
        self.check(self.rpc.call("run", argv=self.probe.argv, cwd=self.rpc.cwd, policy=policy(backend)), backend)

    def through_daemon(self, backend, *flags):
        machine = self.daemon.machine
        done = machine.run([*machine.boxed("--backend", backend, *flags), "--", *self.probe.argv])
        assert self.probe.check_held_or_refused(done), done

    def without_daemon(self, backend):
        self.through_daemon(backend, "--no-daemon")

    def networked(self, backend):
        allowed = policy(backend, network={"allowedDomains": [f"localhost:{self.port}"]})
        result = self.rpc.sh(f"{self.probe.script}; cat < /dev/tcp/127.0.0.1/{self.port} >&2", policy=allowed)
        self.check(result, backend)
        assert result["stderr"] == "hello", result

    def streamed(self, backend):
        id = self.rpc.start(f"{self.probe.script}; cat >&2", sandbox=backend, stream=True, stdin="x" * 100_000)
        self.check(self.rpc.result(id), backend, self.rpc.output(id).decode())
        assert self.rpc.output(id, "stderr") == b"x" * 100_000
        self.rpc.notifications.clear()

    def linger(self, rpc, backend):
        where = self.dice.choice([{"sandbox": backend}, {"policy": policy(backend)}])
        id = rpc.start(f"{self.probe.script}; sleep 60 & sleep 60", stream=True, **where)
        rpc.shows(id, "end\n")
        assert rpc.output(id).decode() == self.probe.expected
        return id

    def cancelled(self, backend):
        id = self.linger(self.rpc, backend)
        self.rpc.call("cancel", request=id)
        assert self.rpc.result(id)["killReason"] == "cancelled"

    def abandoned(self, backend):
        rpc = self.connect()
        self.linger(rpc, backend)
        rpc.close()

    def opened_and_closed(self, backend):
        name = self.rpc.open(policy=policy(backend))
        self.kept(backend, name)
        self.rpc.call("close", sandbox=name)

    def timed_out(self, backend):
        result = self.rpc.sh(f"{self.probe.script}; sleep 60", policy=policy(backend), timeoutMs=20)
        self.probe.check_not_weakened(result["stdout"])
        assert result["killReason"] == "timeout", result


def holdings(daemon, own_tmp):
    """Of the daemon and its kept sandboxes."""
    processes = [Process.of(daemon.process.pid), *descendants(daemon.process.pid)]
    living = [each for each in processes if not each.is_zombie]
    try:
        # The proxies keep up to eight empty pipes, for as many tunnels as were ever busy at once.
        descriptors = Counter(map(os.readlink, Path(f"/proc/{daemon.process.pid}/fd").iterdir()))
        spare_pipes = [name for name, ends in descriptors.items() if name.startswith("pipe:") and ends == 2][:8]
        return {"processes": len(living), "zombies": len(processes) - len(living),
                "descriptors": descriptors.total() - 2 * len(spare_pipes),
                "mounts": sum(len(Path(f"/proc/{each.pid}/mountinfo").read_bytes().splitlines()) for each in living),
                "temporary folders": len(os.listdir(own_tmp))}, sum(each.kibibytes() for each in living)
    except (OSError, IndexError):  # one has just ended
        return {}, 0


def test_descriptors_memory_zombies_and_mounts_stay_flat(user, own_tmp, probe, family, dice, runs):
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda client, *_: client.sendall(b"hello"))
    serve(server)
    user.env["CORDON_WARM_SECONDS"] = "1"
    daemon = Daemon(user).start()
    clients = [Client(daemon, probe, server.server_address[1], dice.random()) for _ in range(CLIENTS)]
    for backend in ("bwrap", "landlock"):
        clients[0].rpc.open(name=backend, policy=policy(backend))
        clients[0].kept(backend)
    time.sleep(2)
    at_rest, _ = holdings(daemon, own_tmp)
    assert at_rest["zombies"] == 0

    began, done, memory = time.monotonic(), Counter(), []
    for round in range(1, ROUNDS + 1):
        # In batches, so that the orphans which this process adopts do not use up the machine's pids.
        while left := min(runs * round // ROUNDS - done.total(), 1000):
            with ThreadPoolExecutor(CLIENTS) as pool:
                shares = [(left + n) // CLIENTS for n in range(CLIENTS)]
                done = sum(pool.map(Client.work, clients, shares), done)
            user.started = [each for each in user.started if each.returncode is None]
            daemon.connections = [each.rpc for each in clients]
            family.newcomers()
        try:
            eventually(lambda: holdings(daemon, own_tmp)[0] == at_rest, f"it is back at {at_rest}")
        finally:
            time.sleep(1)  # The daemon gives memory back after a lull.
            now, kibibytes = holdings(daemon, own_tmp)
            print(f"\n{done.total():6} runs, {time.monotonic() - began:4.0f} s: {kibibytes} KiB, {now}", end=" ")
        memory.append(kibibytes)
    print(f"\n{dict(done)}", end=" ")
    assert memory[-1] <= memory[0] + MEMORY_SLACK_KIB
    daemon.end()
    family.check_no_survivor("the daemon's end")
    server.shutdown()
    server.server_close()
