"""usage: scenarios.py NAME [ARG...]. Uses the Python client; scenarios.mjs does the same with the other."""

import os
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cordon

EVERY_BYTE = bytes(range(256))
FETCH = "curl -sf -o /dev/null http://"


def sh(script):
    return ["bash", "-c", script]


def raw(text):
    return text.encode(errors="surrogateescape")


def until(holds):
    while not holds():
        time.sleep(0.01)


def failure(action, *args, **options):
    try:
        action(*args, **options)
    except cordon.CordonError as error:
        return error
    raise AssertionError("no error")


def output(run, kind="stdout"):
    return "".join(event.data for event in run if event.kind == kind)


def next_output(run):
    return next(event.data for event in run if event.kind == "stdout")


def files(client):
    box = client.open()
    assert box.write_file(b"new/\xfe", EVERY_BYTE, parents=True, mode=0o640)["changes"]["added"] == 1
    assert box.write_file(b"new/\xfe", ["\xe9", b"!"], append=True)["size"] == 259
    assert box.read_file(b"new/\xfe") == EVERY_BYTE + b"\xc3\xa9!" == Path(os.fsdecode(b"new/\xfe")).read_bytes()
    assert [box.read_file(b"new/\xfe", offset=65, length=length) for length in (0, 2)] == [b"", b"AB"]
    assert box.stat_file(b"new/\xfe")["mode"] == 0o640
    assert box.write_file("empty", [])["size"] == 0 and box.read_file("empty") == b""
    assert box.write_file(".envrc", "x")["held"] == [".envrc"] and not os.path.getsize(".envrc")

    box.run(sh("ln -s empty link; mkdir /tmp/many; cd /tmp/many; seq -f $'\\xfe%04g' 2100 | xargs touch"))
    assert (box.stat_file("link")["target"], box.stat_file("link", follow=True)["type"]) == ("empty", "file")
    assert [raw(each["name"]) for each in box.list_files("/tmp/many")] == [b"\xfe%04d" % n for n in range(1, 2101)]

    assert failure(box.remove_file, "new").errno == "ENOTEMPTY"
    assert box.remove_file("new", recursive=True)["changes"]["removed"] == 1
    assert failure(box.read_file, b"new/\xfe").errno == "ENOENT"
    denied = failure(box.write_file, "../outside", "x")
    assert isinstance(denied, cordon.FileError) and denied.code == cordon.FILE_FAILED
    assert [each["kind"] for each in denied.violations] == ["write"]


def large_files(client):
    box, content = client.open(), os.urandom(9 << 20)
    Path("source").write_bytes(content)
    with open("source", "rb") as source:
        written = box.write_file("large", source, mode=0o400)
    assert (written["size"], written["changes"]["added"], os.stat("large").st_mode & 0o777) == (9 << 20, 1, 0o400)
    assert Path("large").read_bytes() == content
    assert box.read_file("large", offset=1, length=5 << 20) == content[1:(5 << 20) + 1]
    assert client.undo()["done"] and not os.path.exists("large")

    box.run(["truncate", "-s", "1T", "/tmp/huge"])
    assert next(box.stream_file("/tmp/huge")) == bytes(4 << 20)

    def source():
        for count in range(10):
            assert count < 5 or box.stat_file("/tmp/fed")["size"] >= (count - 4) << 20, "it is being hoarded"
            yield b"x" * (1 << 20)
    assert box.write_file("/tmp/fed", source())["size"] == 10 << 20
    assert [len(piece) >> 20 for piece in box.stream_file("/tmp/fed")] == [4, 4, 2]


def terminal(client):
    size = {"rows": 30, "columns": 100}
    assert client.run(["stty", "size"], terminal=size)["stdout"] == "30 100\r\n"
    run = client.open().start(sh("read -r word; echo got $word; stty size >&2"), terminal=size)
    run.resize(40, 120)
    run.write("it\n")
    assert output(run) == "it\r\ngot it\r\n40 120\r\n"
    run.resize(1, 1)


def held_changes(client):
    assert client.run(["touch", ".envrc", ".bashrc"])["held"] == [".bashrc", ".envrc"]
    assert [each["tool"] for each in client.review()] == ["the shell", "direnv"]
    assert client.approve([".envrc"]) == {"done": [".envrc"], "left": []}
    assert client.discard()["done"] == [".bashrc"]


def private_home(client):
    client.run(["sh", "-c", "head -c 100000 /dev/urandom > ~/.state"])
    assert [each["bytes"] >= 100000 for each in client.home(clear=True)] == [True]
    assert client.home(all=True) == []


def saved_rules(client):
    assert client.allow("host", "A.test", everywhere=True) == [{"kind": "host", "value": "a.test", "workspace": ""}]
    assert len(client.allow()) == 1
    assert client.allow("host", "a.test", everywhere=True, remove=True) == []


def undo(client):
    client.checkpoint("start")
    step = client.run(["sh", "-c", "echo x > made"])["changes"]["step"]
    assert [(each["id"], each["changes"]) for each in client.history()] == [
        (step, [{"path": "made", "change": "added"}])]
    assert client.diff(step)["changes"][0]["diff"].endswith("+x\n")
    assert client.undo("start")["done"] and not os.path.exists("made")
    assert client.redo()["done"] and os.path.exists("made")


def tokens(client):
    made = client.create_token(policy="read-only", per_minute=1, burst=3)
    assert [each["id"] for each in client.list_tokens()] == [made["id"]]
    assert failure(cordon.Client, token="wrong").code == cordon.BAD_TOKEN
    with cordon.Client(token=made["token"]) as holder:
        assert output(holder.start(["cat"], stdin="in")) == "in"
        assert failure(holder.run, ["true"], policy="development").code == cordon.INVALID_PARAMS
        assert "absent" in failure(holder.run, ["true"], tool="absent").message
        assert 0 < failure(holder.status).retry_after_ms <= 60000
        assert client.revoke_token(made["id"]) == [made["id"]]
        assert failure(holder.status).code == cordon.BAD_TOKEN


def results(client):
    result = client.run(sh("echo $A; pwd; cat; echo err >&2; exit 3"), env={"A": "é"}, stdin="in")
    assert (result["exitCode"], result["stdout"], result["stderr"]) == (3, f"é\n{os.getcwd()}\nin", "err\n"), result
    os.mkdir("sub")
    assert client.run(["pwd"], cwd=Path("sub"))["stdout"] == f"{os.getcwd()}/sub\n"
    assert client.run(["sleep", "300"], timeout_ms=100)["killReason"] == "timeout"
    assert client.run(["no-such-program"], stdin="unwanted")["exitCode"] == 127
    assert client.start(["no-such-program"], stdin="unwanted").wait()["exitCode"] == 127
    assert set(result) == set(cordon.Result.__annotations__)
    assert set(result["enforcement"]) == set(cordon.Enforcement.__annotations__)
    assert set(client.status()) == set(cordon.Status.__annotations__)


def policies(client):
    Path("settings.json").write_text('{"filesystem": {"allowWrite": []}}')
    for options in ({"policy": "read-only"}, {"policy": {"extends": "read-only"}}, {"settings": "settings.json"}):
        assert client.run(sh("echo ran; touch new"), **options)["stdout"] == "ran\n" and not os.path.exists("new")
    assert client.run(["touch", "new"])["exitCode"] == 0 and os.path.exists("new")
    blocking = {"extends": "development", "commands": {"blocked": ["touch"]}}
    assert client.check(["touch", "new"], policy=blocking)["verdict"] == "blocked"
    assert client.check(["touch", "new"])["verdict"] == "sandboxed"
    assert client.start(["touch", "new"], policy=blocking).wait()["violations"][0]["kind"] == "command"


def errors(client):
    for method in (client.run, client.start):
        error = failure(method, ["true"], policy={"bogus": 1})
        assert isinstance(error, cordon.RpcError) and error.code == cordon.INVALID_PARAMS and "bogus" in str(error)
    assert failure(client.call, "bogus").code == cordon.NO_METHOD
    assert failure(client.cancel, 12345).code == cordon.NOT_FOUND
    assert failure(client.sandbox("absent").run, ["true"], stdin="x").code == cordon.NOT_FOUND
    assert failure(client.run, ["echo", "x" * (17 << 20)]).code == cordon.INVALID_REQUEST
    assert client.run(["true"])["exitCode"] == 0


def lossless_bytes(client):
    for odd in (b"\xff\xc3", "\udcff\udcc3"):
        result = client.run([*sh('printf %s "$0$A"; cat >&2'), odd], env={"A": odd}, stdin=EVERY_BYTE)
        assert (raw(result["stdout"]), raw(result["stderr"])) == (b"\xff\xc3" * 2, EVERY_BYTE), result
    assert raw(output(client.start(["cat"], stdin=EVERY_BYTE * 1000))) == EVERY_BYTE * 1000
    text = "€😀\u2028\n" * 100000
    assert output(client.start(["cat"], stdin=text)) == text


def many_at_once(client):
    with client.open() as box, ThreadPoolExecutor(33) as pool:
        first = pool.submit(box.run, sh("until [ -e /tmp/go ]; do sleep 0.1; done"))
        inputs = [f"{n} " * 30000 for n in range(64)]
        assert list(pool.map(lambda text: box.run(["cat"], stdin=text)["stdout"], inputs)) == inputs
        assert not first.done()
        box.run(["touch", "/tmp/go"])
        assert first.result()["exitCode"] == 0


def conversation(client):
    with client.start(sh('while read -r line; do echo "<$line>"; done; echo end >&2; exit 4'), open_stdin=True) as run:
        for word in ("one", "two"):
            run.write(word + "\n")
            assert next_output(run) == f"<{word}>\n"
        run.write(close=True)
        assert sorted(run) == [("exited", "", None), ("stderr", "end\n", None)]
        assert run.wait()["exitCode"] == 4
        assert failure(run.write, "late").code == cordon.NOT_FOUND


def backpressure(client):
    run = client.start(["python3", "flood.py"])
    until(Path("progress").exists)
    assert int(Path("progress").read_text()) < 32 << 20
    assert client.run(["echo", "free"])["stdout"] == output(client.start(["echo", "free"])) == "free\n"
    assert sum(len(event.data) for event in run) == 64 << 20


def large_input(client):
    data = b"0123456789abcdef" * (40 << 16)
    assert client.run(["wc", "-c"], stdin=data)["stdout"] == f"{len(data)}\n"
    assert raw(output(client.start(["cat"], stdin=data))) == data
    assert client.run(["head", "-c", "2"], stdin=iter(lambda: "y\n" * 9999, None))["stdout"] == "y\n"
    assert output(client.start(["head", "-c", "2"], stdin=iter(lambda: "y\n" * 9999, None))) == "y\n"


def faulty_input(client):
    def source():
        yield "some"
        raise OSError("unreadable")
    assert "unreadable" in str(failure(client.start(["cat"], stdin=source()).wait))
    try:
        client.run(["cat"], stdin=source())
    except OSError:
        return until(lambda: not client.list()["runs"])
    raise AssertionError("no error")


def silent_input(client):
    silence = iter(threading.Event().wait, None)
    assert client.run(["cat"], stdin=silence, timeout_ms=100)["killReason"] == "timeout"
    run = client.start(["cat"], stdin=silence, open_stdin=True, timeout_ms=100)
    assert failure(run.write, "behind").code == cordon.NOT_FOUND
    assert run.wait()["killReason"] == "timeout"
    os.dup2(os.pipe()[0], 0)
    assert client.run(["true"], stdin=sys.stdin.buffer)["exitCode"] == 0  # and Python can still exit


def input_that_fails_as_a_write_might(client):
    def source(error):
        yield "some"
        raise error
    for error in (cordon.RpcError(cordon.NOT_FOUND, "upstream"), cordon.Disconnected("upstream")):
        assert "upstream" in str(failure(client.start(["cat"], stdin=source(error)).wait))
        assert failure(client.run, ["cat"], stdin=source(error)) is error


def writes_follow_input(client):
    data = "x" * (1 << 20)
    run = client.start(sh("uniq | cut -c 1"), stdin=[data, "\n"], open_stdin=True)
    run.write("y\n", close=True)
    assert output(run) == "x\ny\n"


def revoked_while_feeding(client):
    made = client.create_token()
    revoked, refused = threading.Event(), threading.Event()

    def source():
        try:
            while revoked.wait():
                yield "late"
        finally:
            refused.set()
    with cordon.Client(token=made["token"]) as holder:
        run = holder.start(sh("trap '' TERM; echo ready; yes"), stdin=source())
        next_output(run)
        client.revoke_token(made["id"])
        revoked.set()
        refused.wait()
        assert run.wait()["killReason"] == "cancelled"


def closed_while_starting(client):
    sys.addaudithook(lambda event, _: event == "socket.connect" and client.close())
    assert isinstance(failure(client.start, ["true"]), cordon.Disconnected)


def lost_while_feeding(client):
    lost = threading.Event()
    run = client.start(["cat"], stdin=("late" for _ in iter(lost.wait, None)))
    client._connection.close()  # as an interrupted call does
    lost.set()
    assert run.wait()["killReason"] == "cancelled"


def odd_folders(client):
    os.makedirs(b"\xfe/sub")
    odd = os.getcwdb() + b"/\xfe"
    assert raw(client.run(["pwd"], cwd=b"\xfe")["stdout"]) == odd + b"\n"
    os.symlink(b"\xfe/sub", b"deep")
    assert raw(client.run(["pwd"], cwd="deep/..")["stdout"]) == odd + b"\n"
    os.chdir(odd)
    assert raw(client.run(["pwd"])["stdout"]) == odd + b"\n"
    assert raw(client.run(["pwd"], cwd="sub")["stdout"]) == odd + b"/sub\n"


def signals(client):
    run = client.start(sh("trap 'echo got' USR1; echo ready; while :; do sleep 0.05; done"))
    assert next_output(run) == "ready\n"
    run.signal("SIGUSR1")
    assert next_output(run) == "got\n"
    run.signal("SIGSTOP")
    assert any(event.kind == "stopped" for event in run)
    run.signal(signal.SIGKILL, "group")
    assert run.wait()["signal"] == "SIGKILL"
    run.signal("SIGTERM")


def cancelling(client):
    run = client.start(["yes"])
    next_output(run)
    run.cancel()
    assert run.wait()["killReason"] == "cancelled"
    run.cancel()
    with ThreadPoolExecutor() as pool:
        result = pool.submit(client.run, ["sleep", "300"])
        until(lambda: client.list()["runs"])
        client.cancel(client.list()["runs"][0]["run"])
        assert result.result()["killReason"] == "cancelled"


def kept_sandboxes(client):
    with client.open() as box:
        box.run(sh("echo kept > /tmp/note; sleep 300 & echo $! > /tmp/pid"))
        assert output(box.start(sh("kill -0 $(cat /tmp/pid) && cat /tmp/note"))) == "kept\n"
        assert client.run(["cat", "/tmp/note"])["exitCode"] == 1
        assert box.check(["true"])["verdict"] == "sandboxed"
        assert [each["sandbox"] for each in client.list()["sandboxes"]] == [box.name]
        run = box.start(["sleep", "300"])
    assert run.wait()["killReason"] == "cancelled" and client.list()["sandboxes"] == []
    box.close()
    with cordon.Client() as other:
        other.open(name="web", idle_ms=600000).run(sh("echo named > /tmp/note"))
    assert failure(client.open, name="web").code == cordon.CONFLICT
    assert client.sandbox("web").run(["cat", "/tmp/note"])["stdout"] == "named\n"


def closing(client):
    descriptors = len(os.listdir("/proc/self/fd"))
    with client.start(["yes"]) as run:
        next_output(run)
    assert isinstance(failure(run.wait), cordon.Disconnected)
    with cordon.Client() as other:
        run = other.open().start(["yes"])
    for action in (run.wait, other.status, lambda: other.start(["true"])):
        assert isinstance(failure(action), cordon.Disconnected)
    until(lambda: client.list() == {"sandboxes": [], "runs": []})
    until(lambda: sum(not thread.name.startswith("asyncio") for thread in threading.enumerate()) == 2)
    until(lambda: len(os.listdir("/proc/self/fd")) == descriptors)


def hosts(client):
    with client.open() as box:
        run = box.start(sh(FETCH + "ok.test"))
        assert [event.violation["target"] for event in run if event.violation] == ["ok.test:80"]
        assert run.wait()["exitCode"] != 0
        assert box.update(allowed_domains=["ok.test"]) == {"allowedDomains": ["ok.test"], "deniedDomains": []}
        assert box.run(sh(FETCH + "ok.test"))["exitCode"] == 0
        assert box.update(denied_domains=["ok.test"], add=True)["allowedDomains"] == ["ok.test"]
        assert box.run(sh(FETCH + "ok.test"))["exitCode"] != 0


def asking(client):
    def ask(target):
        client.status()
        return {"a.ok.test:80": True, "b.ok.test:80": False, "c.ok.test:80": "no"}[target]
    argv = sh(f"for host in b c d a; do {FETCH}$host.ok.test && echo $host; done")
    options = {"ask": ask, "ask_timeout_ms": 600000}
    assert client.run(argv, **options)["stdout"] == "a\n"
    assert output(client.start(argv, **options)) == "a\n"
    assert output(client.open(**options).start(argv)) == "a\n"
    late = client.run(sh(FETCH + "a.ok.test"), ask=lambda _: threading.Event().wait(), ask_timeout_ms=100)
    assert late["exitCode"] != 0 and late["killReason"] is None


def describe(action):
    try:
        outcome = action()
        return outcome.get("killReason", "answered")
    except cordon.CordonError as error:
        return f"{type(error).__name__} {getattr(error, 'code', '-')} {getattr(error, 'message', error)}"


def outlive_the_daemon(client):
    with ThreadPoolExecutor() as pool:
        stream = client.start(["sleep", "300"])
        calls = [lambda: client.run(["sleep", "300"]), lambda: client.run(["sleep", "300"], stdin="x" * (8 << 20))]
        outcomes = pool.map(describe, [*calls, stream.wait])
        until(lambda: len(client.list()["runs"]) == 3)
        print("ready", flush=True)
        print(*outcomes, sep="\n")


def three_calls(client):
    with ThreadPoolExecutor() as pool:
        print(*pool.map(describe, [client.status] * 3), describe(client.status), sep="\n")


def status(*path):
    def once():
        with cordon.Client(*path) as client:
            return client.status()
    print(*{describe(once) for _ in range(30)}, sep="\n")


def status_as_another_user():
    uid = os.geteuid()
    os.geteuid = lambda: uid + 1
    status()


def status_as_on_macos():
    del socket.SO_PEERCRED, socket.MSG_NOSIGNAL
    status()


if sys.argv[1].startswith("status"):
    globals()[sys.argv[1]](*sys.argv[2:])
else:
    with cordon.Client() as connected:
        globals()[sys.argv[1]](connected)
