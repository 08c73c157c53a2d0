// usage: mcp_client.mjs SERVER [ARG...]. The MCP SDK's client, worked by lines of JSON on stdin.
// [ID, METHOD, PARAMS] calls a method and prints {id, result} or {id, error}; [ID, "abort"] cancels that call.

import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const print = (message) => console.log(JSON.stringify(message));
const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "tests", version: "1" });
client.onerror = (error) => print({ fault: String(error) });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));

const calls = new Map();
for await (const line of createInterface({ input: process.stdin })) {
  const [id, method, params] = JSON.parse(line);
  if (method === "abort") {
    calls.get(id).abort();
    continue;
  }
  calls.set(id, new AbortController());
  const rest = method === "callTool" ? [params, undefined, { signal: calls.get(id).signal, timeout: 200000 }] : [];
  Promise.resolve(client[method](...rest)).then(
    (result) => print({ id, result }),
    (error) => print({ id, error: String(error) }),
  );
}
await client.close();
