"""`cordon mcp`, and an MCP server under `cordon run`, both with the official SDK as the client."""

import itertools
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from daemon import RESULTS
from denials import ABSENT, check_failed_result
from machine import CHECKOUT, SCRIPTS, Sleepers, eventually

NODE = Path(os.environ.get("CORDON_TEST_NODE", CHECKOUT / "build/node"))


@pytest.fixture(scope="session")
def sdk(scratch):
    """The scripts, and the packages that are not just for linting, where the unprivileged user can reach them."""
    folder = shutil.copytree(SCRIPTS, scratch / "mcp")
    packages = json.loads((NODE / "package-lock.json").read_text())["packages"]
    wanted = [path for path, package in packages.items() if path.count("node_modules/") == 1 and not package.get("dev")]
    subprocess.run(["cp", "-r", "--parents", *wanted, folder], cwd=NODE, check=True)
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    return folder


class Session:
    def __init__(self, machine, sdk, server):
        self.process = machine.start(["timeout", "240", "node", sdk / "mcp_client.mjs", *server], stdin=subprocess.PIPE)
        self.machine, self.ids, self.answers = machine, itertools.count(), {}

    def write(self, *words):
        self.process.stdin.write(json.dumps(words).encode() + b"\n")
        self.process.stdin.flush()

    def send(self, method, params=None):
        self.write(id := next(self.ids), method, params)
        return id

    def answer(self, id):
        while id not in self.answers:
            line = self.process.stdout.readline()
            assert line, self.process.stderr.read().decode()
            message = json.loads(line)
            assert "fault" not in message
            self.answers[message["id"]] = message
        return self.answers[id]

    def result(self, id):
        assert "result" in self.answer(id), self.answers[id]
        return self.answers[id]["result"]

    def call(self, method):
        return self.result(self.send(method))

    def begin(self, tool="run", **arguments):
        return self.send("callTool", {"name": tool, "arguments": arguments})

    def tool(self, tool, **arguments):
        return self.result(self.begin(tool, **arguments))

    def run(self, command, **arguments):
        result = self.tool("run", command=command, **arguments)
        RESULTS["run"].validate(result["structuredContent"])
        assert bool(result.get("isError")) == (result["structuredContent"]["exitCode"] != 0)
        return result

    def works(self, command, **arguments):
        result = self.run(command, **arguments)
        assert not result.get("isError"), result
        return result["structuredContent"]["stdout"]

    def fails(self, command, because=None, **arguments):
        result = self.run(f"echo started; {command}", **arguments)
        assert result["isError"] and text(result).startswith("started\n"), result
        check_failed_result(command, result["structuredContent"], arguments.get("cwd", self.machine.work), because)
        return result

    def end(self):
        out, err = self.process.communicate(timeout=60)
        assert (self.process.returncode, out) == (0, b""), err


def text(result):
    [content] = result["content"]
    assert content["type"] == "text"
    return content["text"]


@pytest.fixture
def serve(user, sdk):
    def start(*flags):
        session = Session(user, sdk, [user.cordon, "mcp", *flags])
        session.call("listTools")  # From here on, the SDK holds results against any output schema.
        return session
    return start


def test_it_offers_one_tool(serve):
    mcp = serve()
    assert mcp.call("getServerVersion")["name"] == "cordon"
    assert mcp.call("ping") == {}
    [tool] = mcp.call("listTools")["tools"]
    assert tool["name"] == "run" and tool["description"]
    assert set(tool["inputSchema"]["properties"]) == {"command", "cwd", "stdin", "timeoutMs"}
    assert tool["inputSchema"]["required"] == ["command"]
    assert "error" in mcp.answer(mcp.begin("other", command="true"))
    mcp.end()


def test_results(user, serve):
    mcp = serve()
    assert text(mcp.run("pwd")) == f"{user.work}\n"
    result = mcp.run("echo err >&2; cat; exit 3", stdin="é\n")
    assert text(result).splitlines() == ["é", "err", "exit code 3"]
    assert {"exitCode": 3, "stdout": "é\n", "stderr": "err\n"}.items() <= result["structuredContent"].items()
    assert mcp.works("cat") == ""  # not the protocol's stdin
    assert mcp.works("wc -c", stdin="x" * 1000000) == "1000000\n"
    binary = mcp.run(r"printf 'a\377b'")
    assert binary["structuredContent"]["stdout"] == {"base64": "Yf9i"} and text(binary).startswith("a")
    mcp.end()


def test_bad_arguments_run_nothing(user, serve):
    mcp = serve()
    for bad in ({"policy": "development"}, {"env": {"A": "b"}}, {"settings": "s.json"}, {"sandbox": "other"},
                {"argv": ["true"]}, {"cli": {}}, {"cwd": 1}, {"stdin": []}, {"timeoutMs": "1"}, {"timeoutMs": 0},
                {"command": ["touch", "ran"]}):
        result = mcp.tool("run", **{"command": "touch ran", **bad})
        assert result["isError"] and next(iter(bad)) in text(result), (bad, result)
    assert mcp.tool("run")["isError"]
    assert not (user.work / "ran").exists()
    mcp.works("touch ran")
    assert (user.work / "ran").exists()


def test_calls_share_one_sandbox(serve):
    mcp = serve()
    mcp.works("echo kept > /tmp/note; python3 -m http.server -b 127.0.0.1 -d /tmp 8123 > /tmp/log 2>&1 &")
    assert mcp.works("until curl -sf --noproxy '*' 127.0.0.1:8123/note; do sleep 0.05; done") == "kept\n"
    serve().fails("cat /tmp/note", because=ABSENT)


def test_the_options_set_the_policy_and_a_cwd_widens_nothing(user, serve):
    other = user.home / "other"
    user.put(other / "note", "secret")
    user.host("mkdir sub")
    mcp = serve()
    assert mcp.works("pwd", cwd=str(user.work / "sub")) == f"{user.work}/sub\n"
    for folder in (other, user.home):
        result = mcp.tool("run", command=f"cat {other}/note", cwd=str(folder))
        assert result["isError"] and "secret" not in json.dumps(result)
    serve("--allow-read", str(other)).fails("cat note && touch new", cwd=str(other))
    assert not (other / "new").exists()
    assert serve("--allow-write", str(other)).works("cat note && touch new", cwd=str(other)) == "secret"
    assert (other / "new").exists()


def test_the_model_cannot_rewrite_the_policy(user, serve):
    policy = user.put("policy.json", {"extends": "development"})
    serve("--policy", policy).fails("echo >> policy.json")
    serve().works("echo >> policy.json")


def test_denials_are_explained(net, serve):
    fetch = "curl -sf -o /dev/null http://ok.test"
    result = serve().fails(fetch)
    assert "denied: connect to ok.test:80" in text(result)
    assert [each["target"] for each in result["structuredContent"]["violations"]] == ["ok.test:80"]
    serve("--allow-host", "ok.test").works(fetch)


@pytest.mark.parametrize("policy, asked", [("1h", 200), ("200ms", 3600000)])
def test_the_shorter_timeout_counts(serve, policy, asked):
    result = serve("--timeout", policy).run("sleep 100", timeoutMs=asked)
    assert result["structuredContent"]["killReason"] == "timeout"


def test_cancelling_ends_that_call_alone(serve):
    mcp, cancelled = serve(), Sleepers()
    doomed = mcp.begin(command=f"setsid {cancelled.command} & {cancelled.command}")
    spared = mcp.begin(command="until [ -e /tmp/go ]; do sleep 0.05; done")
    eventually(lambda: cancelled.count() == 2, "the command runs")
    assert mcp.call("ping") == {}
    mcp.write(doomed, "abort")
    assert "error" in mcp.answer(doomed)
    eventually(lambda: cancelled.count() == 0, "the command is gone")
    mcp.works("touch /tmp/go")
    assert mcp.result(spared)["structuredContent"]["exitCode"] == 0
    mcp.end()  # The SDK would report an answer to the cancelled call as a fault.


def test_it_ends_with_its_stdin(user):
    """Without the SDK, which would follow up with signals."""
    sleepers = Sleepers()
    process = user.start([user.cordon, "mcp"], stdin=subprocess.PIPE)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "tests", "version": "1"}}
    calls = [{"id": id, "method": "tools/call", "params": {"name": "run", "arguments": {"command": command}}}
             for id, command in ((2, f"{sleepers.command} &"), (3, sleepers.command))]
    for message in ({"id": 1, "method": "initialize", "params": hello}, {"method": "notifications/initialized"},
                    *calls):
        process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    process.stdin.flush()
    eventually(lambda: sleepers.count() == 2, "both commands run")
    _, err = process.communicate(timeout=60)
    assert process.returncode == 0, err
    eventually(lambda: sleepers.count() == 0, "they are gone")


@pytest.mark.parametrize("through", ["no daemon", "daemon"])
def test_a_server_under_cordon_run(request, user, sdk, through):
    daemon = request.getfixturevalue("daemon") if through == "daemon" else None
    other = user.home / "other"
    note = user.put(other / "note", "secret")

    def start(*flags):
        return Session(user, sdk, [*user.boxed("--allow-read", str(sdk), *flags), "node", sdk / "mcp_server.mjs"])
    mcp = start()
    assert [tool["name"] for tool in mcp.call("listTools")["tools"]] == ["read", "write"]
    assert daemon is None or daemon.count("runs") == 1
    long = "é\n" * 500000
    assert not mcp.tool("write", path="long", text=long).get("isError")
    assert text(mcp.tool("read", path="long")) == long
    assert mcp.tool("read", path=note)["isError"] and mcp.tool("write", path=note, text="changed")["isError"]
    mcp.end()

    mcp = start("--allow-write", str(other))
    assert text(mcp.tool("read", path=note)) == "secret"
    mcp.tool("write", path=note, text="changed")
    assert Path(note).read_text() == "changed"
    mcp.end()
