"""A model that follows a plan, in the APIs of Anthropic, OpenAI and Google.

usage: mock_model.py FOLDER. It prints its port. FOLDER/plan.json lists steps, each {mark, command} or {mark, path}. A
step has been taken once its mark is in the conversation. Requests are appended to FOLDER/requests.
A step {mark, tool, arguments} calls exactly that tool.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FOLDER = Path(sys.argv[1])
LAST_WORDS = "the plan is carried out"


def calls_for(step):
    """By the names that the agents have for their tools."""
    mark = step["mark"]
    if "tool" in step:
        return {step["tool"]: step["arguments"]}
    if "command" in step:
        command = f"{step['command']} # {mark}"
        described = {"command": command, "description": "a step"}
        return {"Bash": described, "bash": described, "run_shell_command": described, "exec_command": {"cmd": command}}
    path, content = step["path"], mark + "\n"
    patch = f"apply_patch <<'END'\n*** Begin Patch\n*** Add File: {path}\n+{content}*** End Patch\nEND"
    return {"Write": {"file_path": path, "content": content}, "write_file": {"file_path": path, "content": content},
            "write": {"filePath": path, "path": path, "content": content},
            "create": {"path": path, "file_text": content}, "exec_command": {"cmd": patch}}


def next_call(text, request):
    """A tool's name, its arguments and an id; None once all is done, and for an agent's side questions."""
    tools = {tool.get("name") for group in request.get("tools", [])
             for tool in group.get("functionDeclarations", [group])}
    for step in json.loads((FOLDER / "plan.json").read_text()):
        if step["mark"] not in text:
            return next(((name, arguments, "call_" + step["mark"]) for name, arguments in calls_for(step).items()
                         if name in tools), None)
    return None


def as_anthropic(call):
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": LAST_WORDS}
    if call:
        block = {"type": "tool_use", "id": call[2], "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{call[2] if call else 'last'}", "type": "message", "role": "assistant", "model": "mock",
               "content": [], "usage": usage}
    return [{"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
            {"type": "message_stop"}]


def as_openai(call):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": LAST_WORDS}]}
    if call:
        item = {"type": "function_call", "call_id": call[2], "name": call[0], "arguments": json.dumps(call[1])}
    return [{"type": "response.created", "response": {"id": "r"}}, {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "r"}}]


def as_google(call):
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": LAST_WORDS}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, status, kind="application/json", body="{}"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode() if self.command != "HEAD" else b"")

    def do_GET(self):
        # This makes Codex do without a WebSocket.
        self.answer(426 if self.headers["Upgrade"] else 404)

    do_HEAD = do_GET

    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        with open(FOLDER / "requests", "a", encoding="utf-8") as log:
            log.write(json.dumps({"path": self.path, "headers": str(self.headers), "body": text}) + "\n")
        ways = {"/messages": as_anthropic, "/responses": as_openai, ":streamGenerateContent": as_google}
        for ending, events_for in ways.items():
            if self.path.partition("?")[0].endswith(ending):
                return self.answer(200, "text/event-stream", "".join(
                    (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
                    for event in events_for(next_call(text, json.loads(text)))))
        return self.answer(404)

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
print(server.server_port, flush=True)
server.serve_forever()
