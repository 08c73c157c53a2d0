// A sandbox client for the OpenAI Agents SDK; see docs/how-to/frameworks.md.

import { existsSync } from "node:fs";
import { posix } from "node:path";
import { applyDiff, type ApplyPatchResult, type Editor, type ToolOutputImage, UserError } from "@openai/agents-core";
import {
  type Entry, type ExecCommandArgs, type ListDirectoryArgs, Manifest, type MaterializeEntryArgs,
  normalizeSandboxClientCreateArgs, Permissions, type ReadFileArgs, type SandboxClient, type SandboxClientCreateArgs,
  type SandboxDirectoryEntry, type SandboxSession, type SandboxSessionState, type ViewImageArgs, type WriteStdinArgs,
} from "@openai/agents-core/sandbox";
import {
  formatExecResponse, imageOutputFromBytes, MAX_VIEW_IMAGE_BYTES, truncateOutput,
} from "@openai/agents-core/sandbox/internal";
import {
  type AdapterOptions, note, notesOn, notesOnFailure, openWorkspace, readWhole, rootOf, withNotes, type Workspace,
} from "./adapter.js";
import { type Changed, FileError, RpcError, type Sandbox } from "./index.js";
import { Job } from "./job.js";

export type CordonClientOptions = { [Key in keyof AdapterOptions]: AdapterOptions[Key] };

/** The model can leave a server running, and interrupt what takes too long. */
const TIMEOUT_MS = 3_600_000;
const OUTPUT_TOKENS = 10_000;

function refuse(what: string): never {
  throw new UserError(`cordon's sandboxes do not support ${what}`);
}

function checkUser(runAs?: string): void {
  if (runAs !== undefined) refuse("runAs; commands run as you");
}

function checkManifest(manifest: Manifest): void {
  if (manifest.users.length + manifest.groups.length > 0) refuse("users and groups; commands run as you");
  if (manifest.extraPathGrants.length > 0) refuse("extraPathGrants; allow those paths in the policy");
  for (const { entry, logicalPath } of manifest.iterEntries()) checkEntry(entry, logicalPath);
}

function checkEntry(entry: Entry, path: string): void {
  if (!["file", "dir", "local_file", "local_dir"].includes(entry.type)) refuse(`${entry.type} entries (${path})`);
  if (entry.group) refuse(`an entry's group (${path})`);
}

/** Adds the denials to the message, which is all that the SDK passes on. */
function explain(error: unknown): never {
  if (error instanceof FileError) error.message = notesOnFailure(error).join("\n");
  throw error;
}

/** For `run(agent, input, { sandbox: { client } })`. Each session is a kept sandbox over the same workspace. */
export class CordonSandboxClient implements SandboxClient<CordonClientOptions> {
  readonly backendId = "cordon";
  /** A run that pauses for approval keeps its sandbox in this process, and in another gets a new one. */
  readonly serializedSessionStateRequiresFreshCreation = true;
  #options: CordonClientOptions;

  constructor(options: CordonClientOptions = {}) {
    this.#options = options;
  }

  serializeSessionState(): Promise<Record<string, unknown>> {
    return Promise.resolve({});
  }

  canPersistOwnedSessionState(): Promise<boolean> {
    return Promise.resolve(false);
  }

  /** Gives it the workspace's real path as its root. */
  resolveTrustedManifestForResume(manifest: Manifest, options?: CordonClientOptions): Manifest {
    const named = manifest.root === new Manifest().root ? undefined : manifest.root;
    const root = rootOf(options?.cwd ?? this.#options.cwd ?? named);
    if (named && !(existsSync(named) && rootOf(named) === root)) {
      refuse(`a manifest's root (${named}) that is not the workspace (${root})`);
    }
    const environment = Object.fromEntries(Object.entries(manifest.environment).map(([key, of]) => [key, of.init()]));
    return new Manifest({ ...manifest, root, environment });
  }

  async create(
    args?: SandboxClientCreateArgs<CordonClientOptions> | Manifest,
    moreOptions?: CordonClientOptions,
  ): Promise<CordonSession> {
    const { manifest, options, snapshot } = normalizeSandboxClientCreateArgs(args, moreOptions);
    if (snapshot && snapshot.type !== "noop") refuse("snapshots; the workspace lasts, and has `cordon undo`");
    checkManifest(manifest);
    const placed = this.resolveTrustedManifestForResume(manifest, options);
    const chosen = { timeoutMs: TIMEOUT_MS, ...this.#options, ...options };
    const env = { ...(await manifest.resolveEnvironment()), ...chosen.env };
    const workspace = await openWorkspace({ ...chosen, cwd: chosen.cwd ?? placed.root, env });
    try {
      const session = new CordonSession(workspace, placed);
      await session.applyManifest(placed);
      return session;
    } catch (error) {
      await workspace.close();
      throw error;
    }
  }
}

class CordonSession implements SandboxSession {
  state: SandboxSessionState;
  readonly box: Sandbox;
  #workspace: Workspace;
  #jobs = new Map<number, Job>();
  #lastJob = 0;

  constructor(workspace: Workspace, manifest: Manifest) {
    this.state = { manifest, workspaceReady: true };
    this.box = workspace.box;
    this.#workspace = workspace;
  }

  supportsPty(): boolean {
    return true;
  }

  /** Refusals are returned as text, since the SDK keeps an exception's message from the model. */
  async execCommand(args: ExecCommandArgs): Promise<string> {
    checkUser(args.runAs);
    const start = performance.now();
    const { root, timeoutMs } = this.#workspace;
    // As in the SDK's own local sandbox, only a shell that is named is a login shell.
    const argv = [args.shell ?? "bash", args.shell && args.login !== false ? "-lc" : "-c", args.cmd];
    const terminal = args.tty ? { rows: 24, columns: 80 } : undefined;
    try {
      const run = await this.box.start(argv, { cwd: posix.resolve(root, args.workdir ?? "."), terminal, timeoutMs });
      this.#jobs.set(++this.#lastJob, new Job(run, terminal !== undefined));
    } catch (error) {
      if (error instanceof RpcError) return note(`the command did not start: ${error.message}`);
      throw error;
    }
    return this.#report({ yieldTimeMs: 10_000, ...args, sessionId: this.#lastJob }, start);
  }

  async writeStdin(args: WriteStdinArgs): Promise<string> {
    if (args.chars && (await this.#jobs.get(args.sessionId)?.type(args.chars)) === false) {
      return note(`session ${args.sessionId} takes no input; start the command with tty=true`);
    }
    return this.#report(args);
  }

  createEditor(runAs?: string): Editor {
    checkUser(runAs);
    const edit = async (change: () => Promise<Changed>): Promise<ApplyPatchResult> => {
      try {
        return { output: withNotes("Patch applied.", notesOn(await change())) };
      } catch (error) {
        const output = error instanceof FileError ? notesOnFailure(error).join("\n") : (error as Error).message;
        return { status: "failed", output };
      }
    };
    return {
      createFile: ({ path, diff }) => edit(async () => {
        if (await this.pathExists(path)) throw new UserError(`${path} exists already`);
        return this.box.writeFile(path, applyDiff("", diff, "create"), { parents: true });
      }),
      updateFile: ({ path, diff, moveTo }) => edit(async () => {
        // A patch must not replace the bytes that are not UTF-8.
        const old = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(await readWhole(this.box, path));
        const content = applyDiff(old, diff);
        if (!moveTo) return this.box.writeFile(path, content);
        await this.#must('mkdir -p -- "$(dirname -- "$2")" && { [ "$1" -ef "$2" ] || mv -- "$1" "$2"; }', path, moveTo);
        return this.box.writeFile(moveTo, content);
      }),
      deleteFile: ({ path }) => edit(() => this.box.removeFile(path)),
    };
  }

  async viewImage({ path, runAs }: ViewImageArgs): Promise<ToolOutputImage> {
    checkUser(runAs);
    return imageOutputFromBytes(path, await readWhole(this.box, path, MAX_VIEW_IMAGE_BYTES).catch(explain));
  }

  async readFile({ path, runAs, maxBytes }: ReadFileArgs): Promise<Uint8Array> {
    checkUser(runAs);
    const reading = maxBytes === undefined ? readWhole(this.box, path) : this.box.readFile(path, { length: maxBytes });
    return reading.catch(explain);
  }

  async listDir({ path, runAs }: ListDirectoryArgs): Promise<SandboxDirectoryEntry[]> {
    checkUser(runAs);
    return (await this.box.listFiles(path || ".").catch(explain)).map(({ name, type }) => ({
      name: String(name),
      path: posix.join(path, String(name)),
      type: type === "directory" ? "dir" : type === "file" ? "file" : "other",
    }));
  }

  async pathExists(path: string, runAs?: string): Promise<boolean> {
    return (await this.#typeOf(path, runAs)) !== undefined;
  }

  async directoryExists(path: string, runAs?: string): Promise<boolean> {
    return (await this.#typeOf(path, runAs)) === "directory";
  }

  async applyManifest(manifest: Manifest, runAs?: string): Promise<void> {
    checkManifest(manifest);
    for (const [path, entry] of Object.entries(manifest.entries)) await this.materializeEntry({ path, entry, runAs });
  }

  async materializeEntry({ path, entry, runAs }: MaterializeEntryArgs): Promise<void> {
    checkUser(runAs);
    checkEntry(entry, path);
    // Copies are made inside, where a link that a command has left in the source leads no further than the policy.
    if (entry.type === "file") {
      await this.box.writeFile(path, entry.content, { parents: true }).catch(explain);
    } else if (entry.type === "local_file") {
      await this.#must('mkdir -p -- "$(dirname -- "$2")" && cp -- "$1" "$2"', posix.resolve(entry.src), path);
    } else if (entry.type === "local_dir") {
      const copy = 'mkdir -p -- "$2" && { [ "$1" -ef "$2" ] || cp -R -- "$1/." "$2"; }';
      await this.#must(copy, posix.resolve(entry.src), path);
    } else if (entry.type === "dir") {
      await this.#must('mkdir -p -- "$1"', path);
      for (const [name, child] of Object.entries(entry.children ?? {})) {
        await this.materializeEntry({ path: posix.join(path, name), entry: child });
      }
    }
    if (entry.permissions !== undefined) {
      await this.#must('chmod -- "$1" "$2"', (new Permissions(entry.permissions).toMode() & 0o7777).toString(8), path);
    }
  }

  /** Ends the sandbox's processes. The workspace stays. */
  close(): Promise<void> {
    this.#jobs.clear();
    return this.#workspace.close();
  }

  async #report(args: WriteStdinArgs, start = performance.now()): Promise<string> {
    const { sessionId, yieldTimeMs = 250, maxOutputTokens = OUTPUT_TOKENS } = args;
    const job = this.#jobs.get(sessionId);
    if (!job) return note(`there is no session ${sessionId}; its command may have ended`);
    const { output, notes, exitCode } = await job.news(yieldTimeMs);
    if (exitCode !== undefined) this.#jobs.delete(sessionId);
    const { text, originalTokenCount } = truncateOutput(output, maxOutputTokens);
    return formatExecResponse({
      output: withNotes(text, notes),
      wallTimeSeconds: (performance.now() - start) / 1000,
      originalTokenCount,
      ...(exitCode === undefined ? { sessionId } : { exitCode }),
    });
  }

  async #typeOf(path: string, runAs?: string): Promise<string | undefined> {
    checkUser(runAs);
    try {
      return (await this.box.statFile(path || ".", { follow: true })).type;
    } catch (error) {
      return error instanceof FileError && ["ENOENT", "ENOTDIR"].includes(error.errno) ? undefined : explain(error);
    }
  }

  async #must(script: string, ...words: string[]): Promise<void> {
    const result = await this.box.run(["sh", "-c", script, "sh", ...words], { timeoutMs: this.#workspace.timeoutMs });
    if (result.exitCode !== 0) throw new UserError(withNotes(result.stderr.toString(), notesOn(result)));
  }
}

export type { CordonSession };
