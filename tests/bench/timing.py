"""What the benchmarks are made of."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

# Read at once, since the user who runs the benchmarks may not be able to.
C_SOURCES = {source.stem: source.read_bytes() for source in Path(__file__).parent.glob("*.c")}
CORDON = ["cordon", "run"]


class Pair(NamedTuple):
    """Each side returns the seconds that it took."""
    job: Callable[[], float]
    reference: Callable[[], float]
    rounds: int
    # The kernel dismantles namespaces in the background, which would be charged to the next run.
    pause: float = 0.02


class Absent(Exception):
    pass


def require(*programs):
    if missing := [each for each in programs if not shutil.which(each)]:
        raise Absent(f"{', '.join(missing)} is not on PATH")


def timed(*commands):
    """All at once."""
    programs = [shutil.which(argv[0]) for argv in commands]
    environment = dict(os.environ)

    def once():
        began = time.perf_counter()
        children = [os.posix_spawn(program, argv, environment) for program, argv in zip(programs, commands)]
        statuses = [os.waitpid(child, 0)[1] for child in children]
        took = time.perf_counter() - began
        assert not any(statuses), f"{commands} failed"
        return took
    return once


def self_timed(argv):
    """For a command that prints its own seconds, so that start-up is not counted."""
    return lambda: float(subprocess.check_output(argv))


def after(prepare, run):
    """The script `prepare` runs first, and is not counted."""
    def once():
        subprocess.run(["sh", "-ec", prepare], check=True)
        return run()
    return once


def within(folder, run):
    """In a repository there."""
    subprocess.run(["git", "init", "-q", folder], check=True)

    def once():
        with contextlib.chdir(folder):
            return run()
    return once


def compiled(name):
    subprocess.run(["cc", "-O2", "-pthread", "-xc", "-", "-o", name], input=C_SOURCES[name], check=True)
    return f"./{name}"


def private_file(name, content):
    file = Path.home() / name
    file.touch(0o600)
    file.write_text(content if isinstance(content, str) else json.dumps(content))
    return str(file)


def under(name, **changes):
    """The words that run a command under `development`, so changed."""
    return [*CORDON, "--policy", private_file(f"{name}.json", {"extends": "development", **changes}), "--"]


def peer(name, hosts=()):
    """The words that run a command under srt or landstrip, with the workspace writable."""
    require(name, *(("node", "socat", "rg", "bwrap") if name == "srt" else ()))
    settings = private_file(f"{name}.json", {
        "network": {"allowedDomains": list(hosts), "deniedDomains": []} if name == "srt" else {},
        "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": [".git/hooks", "**/.envrc"]}})
    return ["srt", "--settings", settings] if name == "srt" else ["landstrip", "run", "--policy", settings, "--"]


def background(stack, argv, **options):
    process = stack.enter_context(subprocess.Popen(argv, **options))
    stack.callback(process.kill)
    return process


def connect(process, family, address):
    while True:
        sock = socket.socket(family)
        if sock.connect_ex(address) == 0:
            return sock
        sock.close()
        assert process.poll() is None, f"{process.args} has ended"
        time.sleep(0.01)


class Daemon:
    """A cordond on a socket that `cordon run` does not know of, and a connection to it."""

    def __init__(self, stack):
        path = f"{os.environ['XDG_RUNTIME_DIR']}/bench/rpc.sock"
        self.process = background(stack, ["cordond"], env={**os.environ, "CORDON_SOCKET": path},
                                  stderr=subprocess.DEVNULL)
        self.sock = stack.enter_context(connect(self.process, socket.AF_UNIX, path))
        self.lines = stack.enter_context(self.sock.makefile("rb"))
        self.requests = 0

    def send(self, method, **params):
        self.requests += 1
        request = {"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}
        line = json.dumps(request).encode() + b"\n"
        self.sent_at = time.perf_counter()
        self.sock.sendall(line)

    def receive(self):
        line = self.lines.readline()
        self.took = time.perf_counter() - self.sent_at
        message = json.loads(line)
        assert "error" not in message, message
        return message

    def call(self, method, **params):
        self.send(method, **params)
        return self.receive()["result"]

    def open(self, **params):
        return self.call("open", cwd=os.getcwd(), **params)["sandbox"]

    def timed_true(self, **where):
        def once():
            result = self.call("run", argv=["true"], **(where or {"cwd": os.getcwd()}))
            assert result["exitCode"] == 0, result
            return self.took
        return once
