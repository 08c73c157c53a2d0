// A server made with the MCP SDK, which knows nothing of cordon.

import { readFileSync, writeFileSync } from "node:fs";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const server = new McpServer({ name: "files", version: "1" });
server.registerTool("read", { inputSchema: { path: z.string() } }, ({ path }) => {
  return { content: [{ type: "text", text: readFileSync(path, "utf8") }] };
});
server.registerTool("write", { inputSchema: { path: z.string(), text: z.string() } }, ({ path, text }) => {
  writeFileSync(path, text);
  return { content: [] };
});
await server.connect(new StdioServerTransport());
