"""Ten times the usual against the usual, and memory."""

import os
import resource
import socket
import sys
import threading
import time
from pathlib import Path

from network import allowing, asking, start_origin
from timing import Daemon, Pair, self_timed, timed, under, within

KEPT_SANDBOXES = 1000
TUNNELS, TUNNELS_IN_EACH = 10_000, 1000
TUNNEL_HOLDER = r"""
import os, resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
sys.stdin.read(1)
held = []
for _ in range(int(sys.argv[2])):
    held.append(socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].split(":")[2]))))
    held[-1].sendall(f"CONNECT 127.0.0.1:{sys.argv[1]} HTTP/1.1\r\n\r\n".encode())
    assert b" 200 " in held[-1].recv(1024)
print(flush=True)
sys.stdin.read(1)
"""


def rules(_):
    """Half allow a folder, and half hide one in it. Each side has a workspace, and so a private home, of its own."""
    def side(count):
        folders = [Path.home() / "data" / str(number) for number in range(count // 2)]
        for folder in folders:
            (folder / "secret").mkdir(parents=True, exist_ok=True)
        return within(Path.home() / f"rules{count}", timed([*under(f"rules{count}", filesystem={
            "allow": [{"path": str(folder), "access": "read"} for folder in folders],
            "deny": [{"path": str(folder / "secret"), "access": "read"} for folder in folders]}), "true"]))
    return Pair(side(500), side(50), 30, pause=0.05)


def hosts(stack):
    """The one that is asked for comes last."""
    def side(count):
        names = [f"*.host{number}.test" for number in range(count - 1)]
        words = under(f"hosts{count}", network={"allowedDomains": [*names, f"127.0.0.1:{port}"]})
        return self_timed([*words, *asking(port)])
    port = start_origin(stack)
    return Pair(side(500), side(50), 5)


def connections(stack):
    """The same number of requests."""
    port = start_origin(stack)
    return Pair(*(self_timed([*allowing(port), *asking(port, count)]) for count in (320, 32)), 5)


def kilobytes(file, *keys):
    fields = dict(line.split(":") for line in Path(file).read_text().splitlines() if line.endswith("kB"))
    return sum(int(fields[key].split()[0]) for key in keys)


class Memory:
    """The machine's figure has the kernel's share, and whatever else happens meanwhile."""

    def __init__(self, daemon):
        self.daemon = daemon
        self.before = self.now()

    def now(self):
        time.sleep(1)  # cordond gives memory back in a lull
        return (kilobytes(f"/proc/{self.daemon.process.pid}/status", "RssAnon"),
                kilobytes("/proc/meminfo", "AnonPages", "Shmem", "Slab", "KernelStack", "PageTables", "Percpu"))

    def for_each(self, count):
        daemon, machine = (round((now - before) / count, 1) for now, before in zip(self.now(), self.before))
        return {"daemonKiBEach": daemon, "machineKiBEach": machine}


def sandboxes(stack):
    def median_ms(times):
        return round(sorted(times)[len(times) // 2] * 1000, 2)

    daemon = Daemon(stack)
    memory, openings, figures = Memory(daemon), [], {"sandboxes": KEPT_SANDBOXES}
    for count in range(1, KEPT_SANDBOXES + 1):
        run = daemon.timed_true(sandbox=daemon.open())
        openings.append(daemon.took)
        if count in (KEPT_SANDBOXES // 10, KEPT_SANDBOXES):
            figures[f"openMsAt{count}"] = median_ms(openings[-50:])
            figures[f"runMsAt{count}"] = median_ms([run() for _ in range(50)])
    return {**figures, **memory.for_each(KEPT_SANDBOXES)}


def tunnels(stack):
    """As many as the limit on descriptors allows: cordond needs two for each."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    holders = TUNNELS // TUNNELS_IN_EACH
    each = min(TUNNELS_IN_EACH, (most - 400) // 2 // holders)
    server = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1024))
    threading.Thread(target=lambda: [stack.enter_context(server.accept()[0]) for _ in range(holders * each)],
                     daemon=True).start()
    port, daemon, runs = server.getsockname()[1], Daemon(stack), []

    def wait_for(method):
        while (message := daemon.receive()).get("method") != method:
            assert "exitCode" not in message.get("result", {}), message
        assert message["params"].get("stream") != "stderr", message
        return message["params"]["run"]

    for _ in range(holders):
        daemon.send("run", argv=[sys.executable, "-c", TUNNEL_HOLDER, str(port), str(each)], cwd=os.getcwd(),
                    policy={"extends": "development", "network": {"allowedDomains": [f"127.0.0.1:{port}"]}},
                    stream=True, openStdin=True)
        runs.append(wait_for("started"))
    memory, times = Memory(daemon), []
    for run in runs:
        daemon.send("write", run=run, data=".")
        wait_for("output")
        times.append(round(daemon.took / each * 1000, 3))
    return {"tunnels": holders * each, "openMsFirstTenth": times[0], "openMsLastTenth": times[-1],
            **memory.for_each(holders * each)}


BENCHMARKS = {"rules": rules, "hosts": hosts, "connections": connections, "sandboxes": sandboxes, "tunnels": tunnels}
