"""`cordon mcp`, and an MCP server under `cordon run`, both with the official SDKs as the client."""

import json
import subprocess
from pathlib import Path

import pytest
from denials import ABSENT
from machine import Sleepers, eventually
from mcp_session import Session, facts, install_sdks, serve, text

REVISION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"


@pytest.mark.parametrize("sdk", "12")
def test_no_tool_approves_grants_or_undoes(user, sdk):
    mcp = serve(user, sdk=sdk)
    assert mcp.call("getServerVersion")["name"] == "cordon" and "only the user" in mcp.call("getInstructions")
    assert sdk == "1" or mcp.call("getNegotiatedProtocolVersion") == "2026-07-28"
    tools = {tool["name"]: tool for tool in mcp.call("listTools")["tools"]}
    assert {name: tool["annotations"]["readOnlyHint"] for name, tool in tools.items()} == {
        "run": False, "write_file": False, "edit_file": False,
        "read_output": True, "read_file": True, "list_files": True, "show_changes": True}
    assert set(tools["run"]["inputSchema"]["properties"]) == {"command", "cwd", "stdin", "timeoutMs"}
    assert tools["run"]["inputSchema"]["required"] == ["command"]
    for name in tools:
        assert 'unknown key "arguments.policy"' in mcp.refuses(name, policy="development")
    assert "there is no tool" in mcp.answer(mcp.begin("approve"))["error"]
    assert mcp.works("echo hello") == "hello\n"
    mcp.end()


def test_each_request_is_answered_in_its_own_revision(user):
    server = user.start([user.cordon, "mcp"], stdin=subprocess.PIPE)

    def ask(method, **params):
        server.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n")
        server.stdin.flush()
        return json.loads(server.stdout.readline())
    meta = {REVISION: "2026-07-28", CAPABILITIES: {}}
    call = {"name": "run", "arguments": {"command": "true"}}
    results = [ask("tools/call", **call, _meta=meta)["result"], ask("tools/list", _meta=meta)["result"],
               ask("server/discover", _meta=meta)["result"]]
    for result in results:
        assert result["resultType"] == "complete"
        assert result["_meta"]["io.modelcontextprotocol/serverInfo"]["name"] == "cordon"
    assert all(result["ttlMs"] > 0 and result["cacheScope"] == "public" for result in results[1:])
    newest, *older = supported = results[2]["supportedVersions"]
    assert newest == "2026-07-28" and older == ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"]

    error = ask("tools/list", _meta={**meta, REVISION: "2099-01-01"})["error"]
    assert (error["code"], error["data"]) == (-32022, {"supported": supported, "requested": "2099-01-01"})
    for bad in ({REVISION: newest}, {CAPABILITIES: {}}, {**meta, REVISION: 1}, {**meta, CAPABILITIES: []},
                {"progressToken": {}}):
        assert ask("tools/call", **call, _meta=bad)["error"]["code"] == -32602
    assert ask("ping", _meta=meta)["error"]["code"] == -32601

    for wanted, agreed in (*zip(older, older), (newest, older[0])):
        assert ask("initialize", protocolVersion=wanted)["result"]["protocolVersion"] == agreed
    assert ask("ping")["result"] == {} and set(ask("tools/list")["result"]) == {"tools"}


@pytest.mark.parametrize("sdk", "12")
def test_progress_comes_while_a_call_lasts_and_only_if_asked_for(user, sdk):
    mcp = serve(user, sdk=sdk)
    waiting = r"printf 'first\n\033[1mcompiling\033[0m\n'; until [ -e /tmp/go ]; do sleep 0.1; done"
    told, cancelled, untold = (mcp.begin(command=waiting, wants_progress=wants) for wants in (True, True, False))
    while not any(each.get("message") == "compiling" for each in mcp.progress[cancelled]):
        mcp.hear()
    mcp.write(cancelled, "abort")
    heard = len(mcp.progress[told])
    while len(mcp.progress[told]) < max(heard + 1, 2):
        mcp.hear()
    mcp.works("touch /tmp/go")
    assert text(mcp.result(told)) == text(mcp.result(untold)) == "first\ncompiling\n"
    numbers = [each["progress"] for each in mcp.progress[told]]
    assert numbers == sorted(set(numbers))
    mcp.end()  # The SDK would report progress that it does not await as a fault.


def test_results(user):
    mcp = serve(user)
    assert text(mcp.run("pwd")) == f"{user.work}\n"
    assert text(mcp.run("true")) == "exit code 0\n"
    result = mcp.run("echo err >&2; cat; exit 3", stdin="é")
    assert text(result).splitlines() == ["é", "err", "exit code 3"]
    assert {"exitCode": 3, "stdout": "é\n", "stderr": "err\n"}.items() <= facts(result).items()
    assert text(mcp.run("kill -9 $$")) == "exit code 137 (SIGKILL)\n"
    assert mcp.works("cat") == ""  # not the protocol's stdin
    assert mcp.works("wc -c", stdin="x" * 1000000) == "1000000\n"
    assert mcp.works(r"printf 'a\377\t\033[31mb\033]0;\r\n\nc\rd'") == "a\\xff\tb\\x1b]0;\r\n\nc\\x0dd\n"
    mcp.end()


def test_bad_arguments_run_nothing(user):
    mcp = serve(user)
    for bad in ({"policy": "development"}, {"env": {"A": "b"}}, {"settings": "s.json"}, {"sandbox": "other"},
                {"argv": ["true"]}, {"cli": {}}, {"cwd": 1}, {"stdin": []}, {"timeoutMs": "1"}, {"timeoutMs": 0},
                {"command": ["touch", "ran"]}):
        result = mcp.tool("run", **{"command": "touch ran", **bad})
        assert result["isError"] and next(iter(bad)) in text(result), (bad, result)
    assert mcp.tool("run")["isError"]
    assert not (user.work / "ran").exists()
    mcp.works("touch ran")
    assert (user.work / "ran").exists()


def test_calls_share_one_sandbox(user):
    mcp = serve(user)
    mcp.works("echo kept > /tmp/note; python3 -m http.server -b 127.0.0.1 -d /tmp 8123 > /tmp/log 2>&1 &")
    assert mcp.works("until curl -sf --noproxy '*' 127.0.0.1:8123/note; do sleep 0.05; done") == "kept\n"
    serve(user).fails("cat /tmp/note", because=ABSENT)


def test_the_options_set_the_policy_and_a_cwd_widens_nothing(user):
    other = user.home / "other"
    user.put(other / "note", "secret")
    user.host("mkdir sub")
    mcp = serve(user)
    assert mcp.works("pwd", cwd=str(user.work / "sub")) == f"{user.work}/sub\n"
    for folder in (other, user.home):
        result = mcp.tool("run", command=f"cat {other}/note", cwd=str(folder))
        assert result["isError"] and "secret" not in json.dumps(result)
    serve(user, "--allow-read", str(other)).fails("cat note && touch new", cwd=str(other))
    assert not (other / "new").exists()
    assert serve(user, "--allow-write", str(other)).works("cat note && touch new", cwd=str(other)) == "secret\n"
    assert (other / "new").exists()


def test_the_model_cannot_rewrite_the_policy(user):
    policy = user.put("policy.json", {"extends": "development"})
    serve(user, "--policy", policy).fails("echo >> policy.json")
    serve(user).works("echo >> policy.json")


def test_denials_are_explained(user, net):
    fetch = "curl -sf -o /dev/null http://ok.test"
    result = serve(user).fails(fetch)
    assert "denied: connect to ok.test:80" in text(result) and "only the user can allow" in text(result)
    assert [each["target"] for each in facts(result)["violations"]] == ["ok.test:80"]
    serve(user, "--allow-host", "ok.test").works(fetch)


@pytest.mark.parametrize("policy, asked", [("1h", 200), ("200ms", 3600000)])
def test_the_shorter_timeout_counts(user, policy, asked):
    result = serve(user, "--timeout", policy).run("sleep 100", timeoutMs=asked)
    assert facts(result)["killReason"] == "timeout" and "timed out after 200 ms; raise timeoutMs" in text(result)


def test_cancelling_ends_that_call_alone(user):
    mcp, cancelled = serve(user), Sleepers()
    doomed = mcp.begin(command=f"setsid {cancelled.command} & {cancelled.command}")
    spared = mcp.begin(command="until [ -e /tmp/go ]; do sleep 0.05; done")
    eventually(lambda: cancelled.count() == 2, "the command runs")
    assert mcp.call("ping") == {}
    mcp.write(doomed, "abort")
    assert "error" in mcp.answer(doomed)
    eventually(lambda: cancelled.count() == 0, "the command is gone")
    mcp.works("touch /tmp/go")
    assert facts(mcp.result(spared))["exitCode"] == 0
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
def test_a_server_under_cordon_run(request, user, through):
    sdk = install_sdks(user.programs.parent)
    daemon = request.getfixturevalue("daemon") if through == "daemon" else None
    other = user.home / "other"
    note = user.put(other / "note", "secret")

    def start(*flags):
        return Session(user, [*user.boxed("--allow-read", str(sdk), *flags), "node", sdk / "mcp_server.mjs"])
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
