"""usage: scripted_model.py CALLS. A model behind OpenAI's two APIs that makes these tool calls, and says "done".

It prints its port, and then each tool's result as a line of JSON.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

calls = enumerate(json.loads(sys.argv[1]))


def response(number, name, arguments):
    if name is None:
        item = {"type": "message", "role": "assistant",
                "content": [{"type": "output_text", "text": "done", "annotations": []}]}
    elif name == "apply_patch":
        item = {"type": "apply_patch_call", "call_id": f"call_{number}", "operation": arguments}
    else:
        item = {"type": "function_call", "call_id": f"call_{number}", "name": name, "arguments": json.dumps(arguments)}
    item.update(id=f"item_{number}", status="completed")
    return {"object": "response", "status": "completed", "output": [item]}


def completion(number, name, arguments):
    call = {"id": f"call_{number}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    message = {"role": "assistant", **({"content": "", "tool_calls": [call]} if name else {"content": "done"})}
    return {"object": "chat.completion", "choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        last = request.get("input", request.get("messages"))[-1]
        if "call_id" in last or last.get("role") == "tool":
            result = last.get("output", last.get("content"))
            parts = result if isinstance(result, list) else [{"text": result}]
            print(json.dumps("".join(part.get("text") or json.dumps(part) for part in parts)), flush=True)
        number, call = next(calls, (-1, (None, None)))
        answer = (response if "input" in request else completion)(number, *call)
        body = json.dumps({"id": f"r{number}", "model": request["model"], **answer}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


server = HTTPServer(("127.0.0.1", 0), Model)
print(server.server_port, flush=True)
server.serve_forever()
