"""The real agents, outside, with the lines of docs/how-to/shell.md. Which are tested is as in test_real_agents.py."""

import json
import os
import re
import subprocess

import pytest
from machine import Sleepers, eventually
from manual import blocks, prose
from test_real_agents import AGENTS, KEY, MORE, Session

PAGE = "docs/how-to/shell.md"
WITHOUT_PROMPTS = {"claude": "--dangerously-skip-permissions -p", "opencode": "run --auto", "pi": "-p",
                   "gemini": "--yolo --skip-trust -p"}
# Answers each request of MCP, and has no tools.
MCP_SERVER = """import json, os, sys
for request in map(json.loads, sys.stdin):
    if request["method"] == "tools/list":
        open("/tmp/served", "w").write("by-mcp")
    result = {"tools": [], "protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
              "serverInfo": {"name": "s", "version": "1"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


class Outside(Session):
    def __init__(self, user, scratch, name):
        super().__init__(user, scratch, name)
        user.host(f"ln -s {user.cordon} ~/.local/bin/cordon; ln -s cordon ~/.local/bin/cordon-shell; mkdir sub")
        # Claude Code does not take the prompts off for root, which the user is in the private network.
        user.env.update(IS_SANDBOX="1", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1", PI_OFFLINE="1",
                        OPENCODE_DISABLE_MODELS_FETCH="1", SHELL="/bin/bash", TMPDIR=str(user.folder / "tmp"))
        user.host("mkdir $TMPDIR")
        user.put("../.gemini/settings.json", {"security": {"auth": {"selectedType": "gemini-api-key"}}})
        user.put("../.pi/agent/models.json", {"providers": {"anthropic": {"baseUrl": self.address}}})
        setting = re.search(r'`("shellPath": .*?)`', prose(PAGE))[1].replace("/home/me", str(user.home))
        user.put("../.pi/agent/settings.json", f"{{{setting}}}")

    def carry_out(self, *commands):
        """Returns all that the model was told."""
        self.plan(*({"mark": f"mark-{number}", "command": command} for number, command in enumerate(commands)))
        line = next((block.text.strip() for block in blocks(PAGE) if block.text.endswith(f" {self.name}\n")), self.name)
        done = self.user.run(["bash", "-c", f"{line} {self.agent.model} {WITHOUT_PROMPTS[self.name]} go"],
                             stdin=subprocess.DEVNULL)
        assert done.returncode == 0 and "the plan is carried out" in done.stdout, done.stdout + done.stderr
        return self.requests("body")


@pytest.mark.parametrize("name", [name for name in AGENTS if name in WITHOUT_PROMPTS])
def test_an_agents_commands_share_a_sandbox_and_its_model_hears_of_denials(user, net, scratch, name):
    sleepers = Sleepers()
    told = Outside(user, scratch, name).carry_out(
        f"echo kept > /tmp/note; env > seen; {sleepers.command} &> /dev/null & echo $! > /tmp/pid",
        "curl -s http://a.ok.test/; echo {} > .mcp.json; touch ~/elsewhere",
        "kill -0 $(cat /tmp/pid) && cp /tmp/note copy && rm a")
    assert (user.work / "copy").read_text() == "kept\n" and KEY not in (user.work / "seen").read_text()
    assert f"denied: write {user.home}/elsewhere" in told and not (user.home / "elsewhere").exists()
    assert "cordon allow host a.ok.test" in told and "waits for your review: .mcp.json" in told
    eventually(lambda: not sleepers.count(), "the sandbox has ended with the agent")
    user.host("cordon undo")
    assert {"a", "copy", "seen"} & set(os.listdir(user.work)) == {"a", "seen"}


def test_claude_code_keeps_its_folder_snapshot_hooks_and_mcp_servers(user, net, scratch):
    session = Outside(user, scratch, "claude")
    user.put("../.bashrc", "greet() { echo from-the-snapshot; }")
    user.put("server.py", MCP_SERVER)
    user.put("../.claude.json", {"mcpServers": {"s": {"command": "python3", "args": ["server.py"]}}})
    hook = user.put("../.claude/hooks/note", "#!/bin/sh\ngrep -o PreToolUse > /tmp/hooked\n", 0o755)
    hooks = {"SessionStart": 'echo export SET=by-a-hook >> "$CLAUDE_ENV_FILE"', "PreToolUse": hook}
    user.put("../.claude/settings.json", {"hooks": {
        event: [{"hooks": [{"type": "command", "command": command}]}] for event, command in hooks.items()}})
    last = "{ pwd; greet; echo $SET; cat /tmp/hooked; rg -o by-mcp /tmp/served; } > ../seen"
    told = session.carry_out("cd sub; until [ -e /tmp/served ]; do sleep 0.1; done", last)
    assert (user.work / "seen").read_text().split() == [
        str(user.work / "sub"), "from-the-snapshot", "by-a-hook", "PreToolUse", "by-mcp"]
    assert "cordon: " not in told
    assert json.loads(user.host("cordon history --json"))[0]["command"] == ["bash", "-c", f"{last} # mark-1"]
    assert user.run(["grep", "-r", "by-a-hook", user.home / ".claude/session-env"]).stdout == ""


# Too slow for CI.
if MORE:
    def test_a_call_is_one_step_across_the_pause_that_ends_other_runs_steps(user, net, scratch):
        Outside(user, scratch, "pi").carry_out("touch before; sleep 22; touch after")
        steps = json.loads(user.host("cordon history --json"))
        assert [[change["path"] for change in step["changes"]] for step in steps] == [["after", "before"]]
