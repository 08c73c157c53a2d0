"""An MCP server, with one of the official SDKs as its client."""

import collections
import functools
import itertools
import json
import os
import shutil
import subprocess
from pathlib import Path

from daemon import RESULTS
from denials import check_failed_result
from machine import CHECKOUT, SCRIPTS

NODE = Path(os.environ.get("CORDON_TEST_NODE", CHECKOUT / "build/node"))
# No answer's text is longer: a page, and cordon's own lines.
LONGEST_TEXT = 36000


@functools.cache
def install_sdks(scratch: Path) -> Path:
    """The scripts and the packages that they need, where the unprivileged user can reach them."""
    folder = shutil.copytree(SCRIPTS, scratch / "mcp")
    packages = json.loads((NODE / "package-lock.json").read_text())["packages"]
    wanted = ["node_modules/@modelcontextprotocol/sdk", "node_modules/@modelcontextprotocol/client"]
    for top in wanted:
        needs = {f"node_modules/{name}" for path, package in packages.items() if f"{path}/".startswith(f"{top}/")
                 for name in package.get("dependencies", ())}
        wanted += sorted(needs.intersection(packages).difference(wanted))
    subprocess.run(["cp", "-r", "--parents", *wanted, folder], cwd=NODE, check=True)
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    return folder


def text(result):
    [content] = result["content"]
    assert content["type"] == "text"
    return content["text"]


def facts(result):
    """A run's result as RPC has it, put together the way that the manual tells a program to."""
    found = dict(result["_meta"]["cordon/result"])
    output, lines = found.pop("output"), iter(text(result).split("\n"))
    del found["omitted"]
    streams = {name: "".join(f"{line}\n" for line in itertools.islice(lines, output[name]["lines"]))
               for name in ("stdout", "stderr")}
    return {**found, **streams, "truncated": output["stdout"]["cut"] or output["stderr"]["cut"]}


class Session:
    def __init__(self, machine, server, sdk="1"):
        client = install_sdks(machine.programs.parent) / "mcp_client.mjs"
        self.process = machine.start(["timeout", "240", "node", client, sdk, *server], stdin=subprocess.PIPE)
        self.machine, self.ids, self.answers = machine, itertools.count(), {}
        self.progress = collections.defaultdict(list)

    def write(self, *words):
        self.process.stdin.write(json.dumps(words).encode() + b"\n")
        self.process.stdin.flush()

    def send(self, method, params=None, wants_progress=False):
        self.write(id := next(self.ids), method, params, wants_progress)
        return id

    def hear(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read().decode()
        message = json.loads(line)
        assert "fault" not in message, message
        if "progress" in message:
            self.progress[message["id"]].append(message["progress"])
        else:
            self.answers[message["id"]] = message

    def answer(self, id):
        while id not in self.answers:
            self.hear()
        return self.answers[id]

    def result(self, id):
        assert "result" in self.answer(id), self.answers[id]
        return self.answers[id]["result"]

    def call(self, method):
        return self.result(self.send(method))

    def begin(self, tool="run", wants_progress=False, **arguments):
        return self.send("callTool", {"name": tool, "arguments": arguments}, wants_progress)

    def tool(self, tool, **arguments):
        return self.result(self.begin(tool, **arguments))

    def says(self, tool, **arguments):
        result = self.tool(tool, **arguments)
        assert not result["isError"] and len(text(result).encode()) < LONGEST_TEXT, result
        return text(result)

    def refuses(self, tool, **arguments):
        result = self.tool(tool, **arguments)
        assert result["isError"], result
        return text(result)

    def run(self, command, **arguments):
        result = self.tool("run", command=command, **arguments)
        assert "structuredContent" not in result and len(text(result).encode()) < LONGEST_TEXT
        RESULTS["run"].validate(facts(result))
        assert result["isError"] == (facts(result)["exitCode"] != 0)
        return result

    def works(self, command, **arguments):
        result = self.run(command, **arguments)
        assert not result["isError"], result
        return facts(result)["stdout"]

    def fails(self, command, because=None, **arguments):
        result = self.run(f"echo started; {command}", **arguments)
        assert result["isError"] and text(result).startswith("started\n"), result
        check_failed_result(command, facts(result), arguments.get("cwd", self.machine.work), because)
        return result

    def end(self):
        out, err = self.process.communicate(timeout=60)
        assert (self.process.returncode, out) == (0, b""), err


def serve(machine, *flags, sdk="1"):
    session = Session(machine, [machine.cordon, "mcp", *flags], sdk)
    session.call("listTools")
    return session
