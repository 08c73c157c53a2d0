// What the frameworks' adapters share: a kept sandbox, and the words for what cordon did in it.

import { realpathSync } from "node:fs";
import { Client, type Data, FileError, type OpenOptions, type Result, type Sandbox, type Violation } from "./index.js";

export interface AdapterOptions extends OpenOptions {
  /** One that you have connected, and will close. Without it the adapter makes its own. */
  client?: Client;
  /** For each command. The policy's timeout counts if it is shorter. */
  timeoutMs?: number;
}

export interface Workspace {
  root: string;
  box: Sandbox;
  timeoutMs?: number;
  close(): Promise<void>;
}

const MOST_NOTED = 10;

export const rootOf = (cwd: Data = "."): string => realpathSync.native(Buffer.from(cwd));

export async function openWorkspace({ client: given, timeoutMs, ...options }: AdapterOptions): Promise<Workspace> {
  const root = rootOf(options.cwd);
  const client = given ?? (await Client.connect());
  const disconnect = (): void => (given ? undefined : client.close());
  try {
    const box = await client.open(options);
    for (const warning of box.warnings) process.emitWarning(`cordon: ${String(warning)}`);
    let closing: Promise<void> | undefined;
    return { root, box, timeoutMs, close: () => (closing ??= box.close().finally(disconnect)) };
  } catch (error) {
    disconnect();
    throw error;
  }
}

/** A command chooses the names of its files, and a line end in one must not pass for a note of cordon's. */
export function note(text: string): string {
  return `cordon: ${text.replace(/[\p{Cc}\p{Zl}\p{Zp}]/gu, (each) => `\\u{${each.charCodeAt(0).toString(16)}}`)}`;
}

function few(notes: string[]): string[] {
  const more = notes.length - MOST_NOTED;
  return more > 0 ? [...notes.slice(0, MOST_NOTED), note(`and ${more} more`)] : notes;
}

export function noteDenial({ kind, target, rule, hint }: Violation): string {
  const remedy = hint.length > 0 ? `. For the user: ${String(hint)}` : "";
  return note(`denied: ${kind} ${String(target)} (${String(rule)})${remedy}`);
}

/** What a model could not tell from the command's output. */
export function notesOn({ violations = [], held = [], warnings = [], killReason }: Partial<Result>): string[] {
  return [
    ...few(violations.map(noteDenial)),
    ...few(held.map((path) => note(`${String(path)} is changed only in the sandbox until the user approves it`))),
    ...few(warnings.map((warning) => note(String(warning)))),
    ...(killReason === "timeout" ? [note("the command timed out")] : []),
    ...(killReason === "oom" ? [note("the command ran out of memory")] : []),
  ];
}

export function notesOnFailure(error: FileError): string[] {
  return [note(error.message), ...notesOn({ violations: error.violations })];
}

export function withNotes(text: string, notes: string[]): string {
  return notes.length === 0 ? text : `${text}${text === "" || text.endsWith("\n") ? "" : "\n"}${notes.join("\n")}\n`;
}

/** The frameworks want a file whole, and a command can make one of any size. */
export async function readWhole(box: Sandbox, path: string, most = 64 << 20): Promise<Buffer> {
  const content = await box.readFile(path, { length: most + 1 });
  if (content.length > most) throw new FileError(`${path} is larger than ${most} bytes; use a command`, "EFBIG");
  return content;
}
