// usage: mcp_client.mjs SDK SERVER [ARG...]. An official MCP client, worked by lines of JSON on stdin.
// SDK is 1 or 2; 2 tries the stateless revision first. [ID, METHOD, PARAMS] calls a method and prints {id, result} or
// {id, error}; [ID, "abort"] cancels that call. With a fourth element, progress is printed as {id, progress}.

import { webcrypto } from "node:crypto";
import { createInterface } from "node:readline";

// SDK 2 asks for Node 20, which has this without an import.
globalThis.crypto ??= webcrypto;

const [sdk, command, ...args] = process.argv.slice(2);
const modules = sdk === "1" ? ["sdk/client/index.js", "sdk/client/stdio.js"] : ["client", "client/stdio"];
const [{ Client }, { StdioClientTransport }] = await Promise.all(
  modules.map((name) => import(`@modelcontextprotocol/${name}`)),
);

const print = (message) => console.log(JSON.stringify(message));
const client = new Client({ name: "tests", version: "1" }, sdk === "1" ? {} : { versionNegotiation: { mode: "auto" } });
client.onerror = (error) => print({ fault: String(error) });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));

const calls = new Map();
for await (const line of createInterface({ input: process.stdin })) {
  const [id, method, params, wantsProgress] = JSON.parse(line);
  if (method === "abort") {
    calls.get(id).abort();
    continue;
  }
  calls.set(id, new AbortController());
  const options = { signal: calls.get(id).signal, timeout: 200000 };
  if (wantsProgress) options.onprogress = (progress) => print({ id, progress });
  const forCall = sdk === "1" ? [params, undefined, options] : [params, options];
  Promise.resolve(client[method](...(method === "callTool" ? forCall : []))).then(
    (result) => print({ id, result }),
    (error) => print({ id, error: String(error) }),
  );
}
await client.close();
