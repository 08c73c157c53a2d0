"""What the real Claude Code shows its model of `cordon mcp`, set up as the manual says."""

import json
import subprocess

from manual import blocks
from test_real_agents import Session


def test_the_model_is_shown_the_text_and_nothing_else(user, net, scratch):
    session = Session(user, scratch, "claude")
    settings = next(block.text for block in blocks("docs/how-to/mcp.md") if block.language == "json")
    user.put(".mcp.json", settings)
    user.host(f"mkdir -p ~/.local/bin; ln -s {user.cordon} ~/.local/bin")
    user.env["ENABLE_TOOL_SEARCH"] = "false"  # The mock calls only tools that are listed from the start.
    calls = {"short": ("run", {"command": "seq 3; echo x > ~/outside"}),
             "long": ("run", {"command": "head -c 9000000 /dev/urandom | base64 -w 0; echo the-end"}),
             "more": ("read_output", {"id": 1, "find": "the-end"}),
             "write": ("write_file", {"path": ".envrc", "content": "words"}),
             "read": ("read_file", {"path": ".envrc"}),
             "changes": ("show_changes", {})}
    session.plan(*({"mark": f"mark-{name}", "tool": f"mcp__sandbox__{tool}", "arguments": arguments}
                   for name, (tool, arguments) in calls.items()))
    done = user.run(["claude", "--mcp-config", ".mcp.json", "--allowedTools", "mcp__sandbox", "-p", "go"],
                    stdin=subprocess.DEVNULL)
    assert "the plan is carried out" in done.stdout, done.stdout + done.stderr

    request = max(session.requests("body").splitlines(), key=len)
    shown = {}
    for message in json.loads(request)["messages"]:
        for part in message["content"] if isinstance(message["content"], list) else ():
            if part["type"] == "tool_result":
                content = part["content"]
                shown[part["tool_use_id"].removeprefix("call_mark-")] = (
                    content if isinstance(content, str) else content[0]["text"])
    assert shown["short"].startswith("1\n2\n3\n") and "exit code 1\ncordon: denied: write" in shown["short"]
    assert 20000 < len(shown["long"]) < 26000 and "call read_output" in shown["long"] and "the-end" in shown["long"]
    assert "the-end" in shown["more"] and "held until the user approves" in shown["write"]
    assert shown["read"].startswith("words") and "added .envrc" in shown["changes"]
    assert "cordon/result" not in request and "peakMemoryBytes" not in request
    assert "only the user can change" in request
