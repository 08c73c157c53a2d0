"""A cordond for a Machine, and raw connections that hold all they receive against proto/openrpc.json."""

import base64
import itertools
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

from denials import check_failed_result
from jsonschema import Draft7Validator
from machine import CHECKOUT, eventually

SPEC = json.loads((CHECKOUT / "proto/openrpc.json").read_text())
PATIENCE = 60

NOT_JSON, BAD_REQUEST, NO_METHOD, BAD_PARAMETER = -32700, -32600, -32601, -32602
CANNOT_START, NOT_FOUND, LIMIT, NOT_OWNER, SHUTTING_DOWN, CONFLICT, BAD_TOKEN, TOO_FAST = range(-32000, -32008, -1)
FILE_ERROR = -32008

# The daemon knows a caller by the process that connected, so that must be one of the machine's own, and stay alive.
DIALLER = """
import os, socket, sys
print(os.getpid(), flush=True)
tests = socket.socket(fileno=0)
while suffix := tests.recv(16):
    with socket.socket(socket.AF_UNIX) as sock:
        failed = sock.connect_ex(sys.argv[1] + suffix[1:].decode())
        socket.send_fds(tests, [b"."], [] if failed else [sock.fileno()])
    tests.send(b".")
"""


def validator(schema):
    return Draft7Validator({**schema, "components": SPEC["components"]})


def parameters(method):
    return {"type": "object", "additionalProperties": False,
            "properties": {each["name"]: each["schema"] for each in method["params"]},
            "required": [each["name"] for each in method["params"] if each.get("required")]}


RESULTS = {each["name"]: validator(each["result"]["schema"]) for each in SPEC["methods"]}
NOTIFICATIONS = {each["name"]: validator(parameters(each)) for each in SPEC["x-notifications"]}


def encoded(data):
    return {"base64": base64.b64encode(data).decode()}


def decoded(text):
    return text.encode() if isinstance(text, str) else base64.b64decode(text["base64"])


def shell(script):
    return ["bash", "-c", script]


class Connection:
    """`send` returns a request's id and `result` waits for its answer; `call` does both."""

    def __init__(self, sock, cwd):
        self.sock, self.cwd = sock, str(cwd)
        self.sock.settimeout(PATIENCE)
        self.lines = sock.makefile("rb")
        self.ids = itertools.count(1)
        self.methods, self.answers, self.notifications = {}, {}, []

    def request(self, method, id=None, **params):
        id = next(self.ids) if id is None else id
        self.methods[id] = method
        return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}

    def write(self, message):
        self.sock.sendall(message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n")

    def send(self, method, **params):
        request = self.request(method, **params)
        self.write(request)
        return request["id"]

    def receive(self):
        """The next message or batch, or None once the daemon has closed the connection."""
        try:
            line = self.lines.readline()
        except ConnectionResetError:
            return None
        if not line:
            return None
        message = json.loads(line.decode())
        for each in message if isinstance(message, list) else [message]:
            self.take(each)
        return message

    def take(self, message):
        assert message["jsonrpc"] == "2.0"
        if "method" in message:
            assert set(message) == {"jsonrpc", "method", "params"}
            NOTIFICATIONS[message["method"]].validate(message["params"])
            self.notifications.append(message)
            return
        if "result" in message:
            assert set(message) == {"jsonrpc", "id", "result"}
            RESULTS[self.methods[message["id"]]].validate(message["result"])
        else:
            assert set(message) == {"jsonrpc", "id", "error"}
            assert isinstance(message["error"]["code"], int) and message["error"]["message"].strip()
        assert message["id"] is None or message["id"] not in self.answers, "answered twice"
        self.answers[message["id"]] = message

    def until(self, holds):
        while not holds():
            assert self.receive() is not None, f"the daemon closed the connection; last: {self.answers.get(None)}"

    def answer(self, id):
        self.until(lambda: id in self.answers)
        return self.answers[id]

    def result(self, id):
        answer = self.answer(id)
        assert "result" in answer, answer
        return answer["result"]

    def call(self, method, **params):
        return self.result(self.send(method, **params))

    def refuses(self, code, method, **params):
        """Checks the error's code, and returns its message."""
        answer = self.answer(self.send(method, **params))
        assert answer.get("error", {}).get("code") == code, answer
        return answer["error"]["message"]

    def seen(self, method, **match):
        """The parameters of such notifications so far."""
        return [each["params"] for each in self.notifications
                if each["method"] == method and match.items() <= each["params"].items()]

    def notified(self, method, **match):
        """Waits for such a notification, and takes it off the list."""
        self.until(lambda: self.seen(method, **match) or match.get("request", ...) in self.answers)
        assert self.seen(method, **match), f"ended without `{method}`: {self.answers[match['request']]}"
        params = self.seen(method, **match)[0]
        self.notifications.remove({"jsonrpc": "2.0", "method": method, "params": params})
        return params

    def output(self, id, stream="stdout"):
        return b"".join(decoded(each["data"]) for each in self.seen("output", request=id, stream=stream))

    def shows(self, id, text):
        """Waits until a streamed run has printed the text."""
        self.until(lambda: text.encode() in self.output(id) or id in self.answers)
        assert text.encode() in self.output(id), (self.output(id, "stderr"), self.answers[id])

    def start(self, script, **params):
        """Sends a `run` of a script, in the workspace unless a sandbox is named."""
        return self.send("run", **{"argv": shell(script), **({} if "sandbox" in params else {"cwd": self.cwd}),
                                   **params})

    def background(self, script, **params):
        """Starts a streamed run and waits for its first line."""
        id = self.start(script, stream=True, **params)
        self.shows(id, "\n")
        return id

    def sh(self, script, **params):
        return self.result(self.start(script, **params))

    def works(self, script, **params):
        result = self.sh(f"set -e; {script}", **params)
        assert result["exitCode"] == 0, result
        return result["stdout"].strip()

    def fails(self, script, because=None, **params):
        result = self.sh(f"echo started; set -e; {script}", **params)
        assert result["stdout"].startswith("started\n"), result
        check_failed_result(script, result, params.get("cwd", self.cwd), because)
        return result

    def open(self, **params):
        return self.call("open", **{"cwd": self.cwd, **params})["sandbox"]

    def close(self):
        self.lines.close()
        self.sock.close()


class Daemon:
    """Points the machine at a socket of its own. Move the machine into the private network first, if at all."""

    def __init__(self, machine):
        self.machine, self.process, self.connections = machine, None, []
        self.socket = machine.folder / "run/rpc.sock"
        self.token_socket = Path(f"{self.socket}.tokens")
        self.log = machine.folder / "cordond.log"
        assert len(bytes(self.token_socket)) < 108
        machine.env["CORDON_SOCKET"] = str(self.socket)
        self.dialler, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.dialler.settimeout(PATIENCE)
        with theirs:
            self.caller = machine.start(["python3", "-ISc", DIALLER, self.socket], stdin=theirs)
        if "unshare" in machine.wrapper:  # Without root, each command would get a user namespace of its own.
            shared = f"--user=/proc/{int(self.caller.stdout.readline())}/ns/user"
            machine.daemons_wrapper = [*machine.wrapper[:machine.wrapper.index("unshare")],
                                       "nsenter", shared, "--preserve-credentials"]

    def spawn(self, *before, **options):
        """Starts cordond, behind the words given, and does not wait for it."""
        with open(self.log, "ab") as log:
            self.process = self.machine.start([*before, self.machine.cordond], stdout=log, stderr=log, **options)

    def start(self, *before, **options):
        def listens():
            assert self.process.poll() is None, self.log.read_text()
            return self.dial()
        self.spawn(*before, **options)
        eventually(listens, "the daemon listens")
        self.connections[-1].call("status")
        self.connections.pop().close()
        return self

    def dial(self, suffix=b""):
        self.dialler.send(b"." + suffix)
        _, fds, _, _ = socket.recv_fds(self.dialler, 1, 1)
        assert self.dialler.recv(1), "the dialler has died"  # It holds no copy now, so closing ours is noticed.
        for fd in fds:
            os.set_inheritable(fd, False)
            self.connections.append(Connection(socket.socket(fileno=fd), self.machine.work))
        return bool(fds)

    def connect(self):
        assert self.dial(), f"nothing listens: {self.log.read_text()}"
        return self.connections[-1]

    def stranger(self):
        """A connection to the socket for token holders."""
        assert self.dial(b".tokens"), f"nothing listens: {self.log.read_text()}"
        return self.connections[-1]

    def holder(self, token):
        connection = self.stranger()
        connection.id = connection.call("authenticate", token=token)["id"]
        return connection

    def call(self, method, **params):
        """One call, on a connection of its own."""
        result = self.connect().call(method, **params)
        self.connections.pop().close()
        return result

    def count(self, counter):
        return self.call("status")["counters"][counter]

    def check_that_it_hosted_every_run(self):
        """`cordon run` falls back in silence. The audit log has the runs of either kind."""
        unblocked = [each for each in self.machine.audited("run")
                     if not any(violation["kind"] == "command" for violation in each["violations"])]
        runs = max(self.machine.scripts_run, len(unblocked))
        assert self.count("runsStarted") >= runs, "cordon did not use the daemon"

    def send_signal(self, number):
        pid = self.process.pid
        if self.machine.wrapper:  # nsenter forks to enter a pid namespace
            pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
        os.kill(pid, number)

    def stop(self, number=signal.SIGTERM):
        """Returns the daemon's exit status."""
        if self.process.poll() is None:
            self.send_signal(number)
        status, self.process = self.process.wait(PATIENCE), None
        return status

    def end(self):
        """Fails if the daemon has crashed, or does not end cleanly."""
        for each in (*self.connections, self.dialler):
            each.close()
        try:
            assert self.process is None or self.stop() == 0, self.log.read_text()
        except subprocess.TimeoutExpired:
            raise AssertionError(f"the daemon ignores SIGTERM: {self.log.read_text()}") from None
