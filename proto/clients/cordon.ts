// A client for cordond. One file, for Node 18 or later; see docs/how-to/clients.md and docs/reference/rpc.md.

import { realpathSync } from "node:fs";
import { realpath, stat } from "node:fs/promises";
import { Socket } from "node:net";
import { dirname, join } from "node:path";

/** What is sent. Bytes need not be UTF-8. */
export type Data = string | Uint8Array;
/** What comes back: a Buffer only if it is not UTF-8. A command's output is always a Buffer. */
export type Text = string | Buffer;
export type Input = Data | Iterable<Data> | AsyncIterable<Data>;
export type Target = "command" | "group" | "foreground";
/** Is given HOST:PORT. Only true allows. */
export type Ask = (target: string) => boolean | Promise<boolean>;

export interface PlaceOptions {
  cwd?: Data;
  env?: Record<string, Data>;
}
export interface PolicyOptions extends PlaceOptions {
  policy?: string | object;
  settings?: Data;
  tool?: string;
}
export interface TokenOptions extends Omit<PolicyOptions, "tool"> {
  ttlMs?: number;
  label?: string;
  perMinute?: number;
  burst?: number;
}
export interface AskOptions {
  ask?: Ask;
  askTimeoutMs?: number;
}
export interface Terminal {
  rows: number;
  columns: number;
}
export interface RunOptions extends PlaceOptions {
  /** Gives the command a terminal, whose output is stdout. */
  terminal?: Terminal;
  stdin?: Input;
  timeoutMs?: number;
}
export interface StartOptions extends RunOptions {
  /** Keep stdin open, for `write`. */
  openStdin?: boolean;
}
export interface OpenOptions extends PolicyOptions, AskOptions {
  name?: string;
  idleMs?: number;
}

export type ViolationKind = "read" | "write" | "network" | "socket" | "syscall" | "command" | "limit";
export interface Violation {
  kind: ViolationKind;
  target: Text;
  rule: Text;
  hint: Text;
  count: number;
  process: Text;
}
export interface Enforcement {
  backend: string;
  namespaces: boolean;
  pivotRoot: boolean;
  bindMounts: boolean;
  landlock: boolean;
  landlockAbi: number;
  seccomp: boolean;
  capDrop: boolean;
  guard: "broker" | "mounts" | "profile" | "";
  limits: "cgroup" | "rlimit" | null;
  gaps: Text[];
}
export interface Result {
  exitCode: number;
  signal: string | null;
  durationMs: number;
  cpuMs: number;
  peakMemoryBytes: number;
  killed: boolean;
  killReason: "timeout" | "oom" | "signal" | "cancelled" | null;
  enforcement: Enforcement;
  observed: ViolationKind[];
  violations: Violation[];
  held: Text[];
  changes: Changes;
  warnings: Text[];
  stdout: Buffer;
  stderr: Buffer;
  truncated: boolean;
}
export interface ReadOptions {
  offset?: number;
  length?: number;
}
export interface WriteOptions {
  append?: boolean;
  mode?: number;
  /** Make the folders on the way. */
  parents?: boolean;
}
export interface FileFacts {
  type: "file" | "directory" | "link" | "other";
  size: number;
  mode: number;
  modifiedMs: number;
}
export interface FileEntry extends FileFacts {
  name: Text;
}
export interface FileStatus extends FileFacts {
  /** Of a link. */
  target?: Text;
}
export interface Changed {
  held: Text[];
  changes: Changes;
}
export interface Written extends Changed {
  size: number;
}
export interface HeldOptions {
  cwd?: Data;
  /** Without them, all that waits. */
  paths?: readonly Data[];
}
export interface HeldChange {
  path: Text;
  change: "added" | "modified" | "removed";
  tool: string;
  diff: string;
  obstacle: string | null;
}
export interface Decided {
  done: Text[];
  left: { path: Text; reason: string }[];
}
export type RuleKind = "host" | "read" | "write" | "socket" | "signing";
export interface AllowOptions {
  cwd?: Data;
  /** Without it, nothing changes. */
  kind?: RuleKind;
  value?: Data;
  global?: boolean;
  remove?: boolean;
}
export interface SavedRule {
  kind: RuleKind;
  value: Text;
  /** Empty if it is for all. */
  workspace: Text;
}
export interface HomeOptions {
  cwd?: Data;
  all?: boolean;
  clear?: boolean;
}
export interface PrivateHome {
  workspace: Text;
  folder: Text;
  bytes: number;
  cacheBytes: number;
  inUse: boolean;
  gone: boolean;
}
export interface Changes {
  step: number | null;
  firstStep: number | null;
  added: number;
  modified: number;
  removed: number;
  unsaved: Text[];
  unsavedCount: number;
}
export interface FileChange {
  path: Text;
  change: "added" | "modified" | "removed";
}
export interface Step {
  id: number;
  command: Text[];
  time: string;
  state: "open" | "standing" | "undone";
  unsavedCount: number;
  changeCount: number;
  changes: FileChange[];
}
export interface HistoryOptions {
  cwd?: Data;
  count?: number;
  before?: number;
  forget?: boolean;
}
export interface Diff {
  step: number | null;
  changes: (FileChange & { diff: string })[];
  truncated: boolean;
}
export interface RedoOptions {
  cwd?: Data;
  force?: boolean;
  dryRun?: boolean;
}
export interface UndoOptions extends RedoOptions {
  /** A step's number, or a checkpoint's name. */
  step?: number | string;
  paths?: readonly Data[];
}
export interface Reversed {
  done: boolean;
  steps: number[];
  changeCount: number;
  changes: FileChange[];
  conflicts: Text[];
  unsaved: Text[];
  notices: Text[];
}
export interface Verdict {
  verdict: "sandboxed" | "excluded" | "blocked";
  reason: Text;
  autoAllow: boolean;
}
export interface HostRules {
  allowedDomains: Text[];
  deniedDomains: Text[];
}
export interface SandboxInfo extends HostRules {
  sandbox: string;
  named: boolean;
  cwd: Text;
  runs: number;
  ageMs: number;
  idleMs: number | null;
  tokenId: string | null;
}
export interface RunInfo {
  run: number;
  sandbox: string | null;
  argv: Text[];
  cwd: Text;
  callerPid: number;
  ageMs: number;
  tokenId: string | null;
}
export interface TokenInfo {
  id: string;
  parent: string | null;
  label: Text;
  createdAt: number;
  expiresAt: number;
  perMinute: number;
  burst: number;
}
export interface NewToken extends TokenInfo {
  token: string;
  socket: Text;
  warnings: Text[];
}
export interface Status {
  version: string;
  pid: number;
  uptimeMs: number;
  surroundings: string;
  kernel: { release: string; landlockAbi: number; seccomp: boolean; cgroupControllers: string[] };
  /** A token's holder gets only the first three, of its own. */
  counters: Record<"connections" | "runs" | "sandboxes", number> &
    Partial<Record<"runsStarted" | "runsRefused" | "callersRefused", number>>;
  limits: Record<"messageBytes" | "connections" | "requestsInFlight" | "runs" | "sandboxes", number>;
}
export type RunEvent =
  | { kind: "stdout" | "stderr"; data: Buffer }
  | { kind: "violation"; violation: Violation }
  | { kind: "stopped" | "exited" };

export const Code = {
  invalidRequest: -32600,
  noMethod: -32601,
  invalidParams: -32602,
  cannotStart: -32000,
  notFound: -32001,
  limit: -32002,
  notOwner: -32003,
  shuttingDown: -32004,
  conflict: -32005,
  badToken: -32006,
  tooFast: -32007,
  fileFailed: -32008,
} as const;

export class CordonError extends Error {
  override name = "CordonError";
}

/** The daemon cannot be reached or trusted, or the connection has ended. */
export class Disconnected extends CordonError {
  override name = "Disconnected";
}

/** The daemon refused. A command that fails is no error, but a result. */
export class RpcError extends CordonError {
  override name = "RpcError";
  readonly code: number;
  readonly retryAfterMs?: number;

  constructor(code: number, message: string, retryAfterMs?: number) {
    super(message);
    this.code = code;
    this.retryAfterMs = retryAfterMs;
  }
}

/** A file could not be used. */
export class FileError extends RpcError {
  override name = "FileError";
  /** A name such as "ENOENT". */
  readonly errno: string;
  /** What the policy denied. */
  readonly violations: Violation[];

  constructor(message: string, errno = "", violations: Violation[] = []) {
    super(Code.fileFailed, message);
    this.errno = errno;
    this.violations = violations;
  }
}

const MESSAGE_BYTES = 16 << 20;
const CHUNK_BYTES = 256 << 10;
/** Of a file. */
const PIECE_BYTES = 4 << 20;
const UNREAD_EVENTS = 16;
/** A write's refusals when the run or its stdin has ended. */
const UNWANTED: number[] = [Code.notFound, Code.conflict, Code.shuttingDown, Code.badToken];

type Notification =
  | { method: "started" | "stopped" | "exited"; params: { run: number } }
  | { method: "output"; params: { stream: "stdout" | "stderr"; data: Text } }
  | { method: "violation"; params: { violation: Violation } }
  | { method: "ask"; params: { ask: number; target: string; request?: number; sandbox?: string } };
type Fault = {
  code: number;
  message: string;
  data?: { retryAfterMs?: number; errno?: string; violations?: Violation[] };
};
type Message = Notification | { id: number | null; result?: unknown; error?: Fault };
type Job = StartOptions & PolicyOptions & AskOptions & { argv: readonly Data[]; sandbox?: string };

export function socketPath(): string {
  if (process.env.CORDON_SOCKET) return process.env.CORDON_SOCKET;
  if (process.env.XDG_RUNTIME_DIR) return join(process.env.XDG_RUNTIME_DIR, "cordon/rpc.sock");
  throw new Disconnected("cannot find cordond: neither CORDON_SOCKET nor XDG_RUNTIME_DIR is set");
}

export function tokenSocketPath(): string {
  return process.env.CORDON_TOKEN_SOCKET || `${socketPath()}.tokens`;
}

function encode(this: Record<string, unknown>, key: string, value: unknown): unknown {
  // The daemon's refusal would have no id, and so fail every call.
  if ([key, value].some((text) => typeof text === "string" && /\p{Surrogate}/u.test(text))) {
    throw new TypeError(`${JSON.stringify(key)} holds half a surrogate pair; pass bytes instead`);
  }
  const original = this[key];
  return original instanceof Uint8Array ? base64(original) : value;
}

function base64(bytes: Uint8Array): { base64: string } {
  return { base64: Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString("base64") };
}

function decode(_key: string, value: unknown): unknown {
  const encoded = (value as { base64?: unknown } | null)?.base64;
  return typeof encoded === "string" ? Buffer.from(encoded, "base64") : value;
}

const toBuffer = (text: Text): Buffer => (typeof text === "string" ? Buffer.from(text) : text);

function absolute(cwd: Data = "."): Data {
  // Latin-1 keeps the bytes that UTF-8, and so process.cwd, would replace.
  const path = Buffer.from(cwd).toString("latin1");
  const whole = path.startsWith("/") ? path : `${realpathSync.native(".", "latin1")}/${path}`;
  // ".." is left for the daemon, as a link may come before it.
  const names = whole.split("/").filter((name) => name !== "" && name !== ".");
  return Buffer.from(`/${names.join("/")}`, "latin1");
}

function toResult(answer: unknown): Result {
  const result = answer as Omit<Result, "stdout" | "stderr"> & Record<"stdout" | "stderr", Text>;
  return { ...result, stdout: toBuffer(result.stdout), stderr: toBuffer(result.stderr) };
}

function toError({ code, message, data }: Fault): RpcError {
  if (code === Code.fileFailed) return new FileError(message, data?.errno, data?.violations);
  return new RpcError(code, message, data?.retryAfterMs);
}

function parts(input: Input): Iterable<Data> | AsyncIterable<Data> {
  return typeof input === "string" || input instanceof Uint8Array ? [input] : input;
}

/** As few as can carry it, and at least one. Each lasts until the next is asked for. */
async function* filePieces(input: Input): AsyncGenerator<{ piece: Buffer; isLast: boolean }> {
  const piece = Buffer.allocUnsafe(PIECE_BYTES);
  let filled = 0;
  for await (const data of parts(input)) {
    for (let rest = typeof data === "string" ? Buffer.from(data) : data; rest.length > 0; ) {
      if (filled === PIECE_BYTES) {
        yield { piece, isLast: false };
        filled = 0;
      }
      const taken = rest.subarray(0, PIECE_BYTES - filled);
      piece.set(taken, filled);
      filled += taken.length;
      rest = rest.subarray(taken.length);
    }
  }
  yield { piece: piece.subarray(0, filled), isLast: true };
}

/** To the later pieces, a new file is one that they modified. */
function joinWritten({ held, changes }: Written, last: Written): Written {
  const { unsaved, unsavedCount } = last.changes.unsavedCount ? last.changes : changes;
  const step = last.changes.step ?? changes.step;
  return { ...last, held: held.length ? held : last.held, changes: { ...changes, step, unsaved, unsavedCount } };
}

function withAsk({ ask, askTimeoutMs, ...rest }: AskOptions): object {
  return { ...rest, ask: ask && { timeoutMs: askTimeoutMs } };
}

function ignoreNotFound(error: unknown): void {
  if (!(error instanceof RpcError && error.code === Code.notFound)) throw error;
}

function nameOf({ id }: Run): { run: number } {
  if (id === undefined) throw new RpcError(Code.notFound, "the command never started");
  return { run: id };
}

/** As with a pipe, what the command does not want is dropped. */
async function feed(stdin: Input, write: (data: Data, close: boolean) => Promise<void>, close: boolean): Promise<void> {
  const offer = (data: Data, isLast: boolean): Promise<boolean> => write(data, isLast).then(() => true, (error) => {
    // The run's answer brings its result, or the same news.
    if (error instanceof Disconnected || (error instanceof RpcError && UNWANTED.includes(error.code))) return false;
    throw error;
  });
  try {
    for await (const data of parts(stdin)) if (!(await offer(data, false))) return;
    if (close) await offer("", true);
  } catch (cause) {
    throw new CordonError(`cannot feed stdin: ${String(cause)}`, { cause });
  }
}

/** Node cannot ask who is at the other end, so the socket must be ours, in a folder that only we can change. */
async function ownSocket(path: string): Promise<string> {
  const real = await realpath(path);
  const [socket, folder] = await Promise.all([stat(real), stat(dirname(real))]);
  if (socket.uid !== process.geteuid?.()) throw new Error(`it belongs to another user (${socket.uid})`);
  if (folder.uid !== socket.uid || folder.mode & 0o022) throw new Error("another user can change its folder");
  return real;
}

class Connection {
  readonly socket = new Socket();
  /** By request id or sandbox. */
  readonly asks = new Map<number | string | undefined, Ask>();
  notify?: (notification: Notification) => void;
  failure?: Error;
  #pending = new Map<number, { resolve: (result: unknown) => void; reject: (error: Error) => void }>();
  #lastId = 0;

  static async open(path: string, token?: string): Promise<Connection> {
    const connection = new Connection();
    try {
      const real = await ownSocket(path);
      await new Promise<void>((done, fail) => connection.socket.once("error", fail).connect({ path: real }, done));
    } catch (cause) {
      throw new Disconnected(`cannot use cordond at ${path}: ${(cause as Error).message}`, { cause });
    }
    if (token !== undefined) {
      await connection.call("authenticate", { token }).catch((error: Error) => {
        connection.close(error);
        throw error;
      });
    }
    return connection;
  }

  private constructor() {
    // A failed write would destroy the socket before the daemon's last words are read. The reading side reports it.
    const write = this.socket._write.bind(this.socket);
    this.socket._write = (chunk, encoding, done) => write(chunk, encoding, () => done());
    this.socket._writev = undefined;

    let unfinished = "";
    this.socket.setEncoding("utf8").on("data", (text: string) => {
      const lines = text.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop() ?? "";
      try {
        for (const line of lines) this.#take(JSON.parse(line, decode) as Message);
      } catch (cause) {
        this.close(new Disconnected(`cannot understand cordond: ${String(cause)}`, { cause }));
      }
    });
    for (const event of ["end", "error"]) {
      this.socket.on(event, (cause: unknown) => this.close(new Disconnected("cordond has gone away", { cause })));
    }
  }

  send(method: string, params: object, ask?: Ask): [number, Promise<unknown>] {
    if (this.failure) throw this.failure;
    const id = ++this.#lastId;
    const line = Buffer.from(JSON.stringify({ jsonrpc: "2.0", id, method, params }, encode) + "\n");
    if (line.length > MESSAGE_BYTES) throw new RpcError(Code.invalidRequest, "the request is longer than 16 MiB");
    if (ask) this.asks.set(id, ask);
    this.socket.write(line);
    return [id, new Promise((resolve, reject) => this.#pending.set(id, { resolve, reject }))];
  }

  async call(method: string, params: object): Promise<unknown> {
    return this.send(method, params)[1];
  }

  /** Names the run by `request` or `run`. */
  async write(run: object, data: Data, close: boolean): Promise<void> {
    const bytes = typeof data === "string" ? Buffer.from(data) : data;
    for (let start = 0; start < (bytes.length || 1); start += CHUNK_BYTES) {
      const end = start + CHUNK_BYTES;
      const piece = base64(bytes.subarray(start, end)); // Saves JSON.stringify a costly Buffer.toJSON.
      await this.call("write", { ...run, data: piece, close: close && end >= bytes.length });
    }
  }

  close(failure: Error = new Disconnected("the connection to cordond was closed")): void {
    this.failure ??= failure;
    this.socket.destroy();
    for (const { reject } of this.#pending.values()) reject(this.failure);
    this.#pending.clear();
  }

  #take(message: Message): void {
    if ("method" in message) {
      if (message.method === "ask") void this.#answer(message.params);
      else this.notify?.(message);
      return;
    }
    const error = message.error && toError(message.error);
    if (message.id === null) return this.close(error); // There is no telling which call was meant.
    const pending = this.#pending.get(message.id);
    this.#pending.delete(message.id);
    this.asks.delete(message.id);
    if (error) pending?.reject(error);
    else pending?.resolve(message.result);
  }

  async #answer({ ask, target, request, sandbox }: (Notification & { method: "ask" })["params"]): Promise<void> {
    let allow = false;
    try {
      allow = (await this.asks.get(sandbox ?? request)?.(target)) === true;
    } catch (error) {
      process.emitWarning(`cordon denies ${target}, since ask threw ${String(error)}`);
    }
    await this.call("answer", { ask, allow }).catch(() => undefined);
  }
}

/** What a client shares with its sandboxes and runs. */
class Session {
  readonly streams = new Set<Connection>();
  readonly path: string;
  readonly main: Connection;
  readonly #token?: string;

  constructor(path: string, main: Connection, token?: string) {
    this.path = path;
    this.#token = token;
    this.main = main;
  }

  async run({ stdin, ...job }: Job): Promise<Result> {
    const [request, answer] = this.main.send("run", { ...withAsk(job), openStdin: stdin !== undefined }, job.ask);
    if (stdin === undefined) return toResult(await answer);
    const fed = feed(stdin, (data, close) => this.main.write({ request }, data, close), true).catch((error: Error) => {
      this.main.call("cancel", { request }).catch(() => undefined);
      throw error;
    });
    return toResult(await Promise.race([answer, fed.then(() => answer)]));
  }

  async start({ stdin, openStdin = false, ...job }: Job): Promise<Run> {
    openStdin ||= job.terminal !== undefined;
    const starting = this.#begin(job, openStdin || stdin !== undefined);
    if (stdin === undefined) return starting;
    // Reading starts before any await, since a Node stream's error ends the process if nobody listens.
    const fed = feed(stdin, async (data, close) => this.main.write(nameOf(await starting), data, close), !openStdin);
    fed.catch(() => undefined); // The run reports it, if there is one.
    return Run.follow(await starting, fed);
  }

  async #begin(job: Job, openStdin: boolean): Promise<Run> {
    if (this.main.failure) throw this.main.failure;
    const stream = await Connection.open(this.path, this.#token);
    const end = (): void => {
      stream.close();
      this.streams.delete(stream);
    };
    try {
      if (this.main.failure) stream.close(this.main.failure);
      this.streams.add(stream);
      const [, answer] = stream.send("run", { ...withAsk(job), stream: true, openStdin }, job.ask);
      return await Run.begin(this.main, stream, answer.then(toResult).finally(end));
    } catch (error) {
      end();
      throw error;
    }
  }
}

/** A connection, for any number of calls at once. Closing it ends its runs and unnamed sandboxes. */
export class Client {
  #session: Session;

  /** With a token, by default $CORDON_TOKEN, `path` is the socket for token holders. */
  static async connect(path?: string, { token = process.env.CORDON_TOKEN } = {}): Promise<Client> {
    path ??= token === undefined ? socketPath() : tokenSocketPath();
    return new this(new Session(path, await Connection.open(path, token), token));
  }

  protected constructor(session: Session) {
    this.#session = session;
  }

  /** Runs a command in a fresh sandbox, and waits for it. */
  run(argv: readonly Data[], options: RunOptions & PolicyOptions & AskOptions = {}): Promise<Result> {
    return this.#session.run({ ...options, argv, cwd: absolute(options.cwd) });
  }

  /** Starts a command and streams its output. `stdin` is fed meanwhile; or use `openStdin` and `write`. */
  start(argv: readonly Data[], options: StartOptions & PolicyOptions & AskOptions = {}): Promise<Run> {
    return this.#session.start({ ...options, argv, cwd: absolute(options.cwd) });
  }

  check(argv: readonly Data[], options: PolicyOptions = {}): Promise<Verdict> {
    return this.call("check", { ...options, argv, cwd: absolute(options.cwd) }) as Promise<Verdict>;
  }

  async open(options: OpenOptions = {}): Promise<Sandbox> {
    const params = { ...withAsk(options), cwd: absolute(options.cwd) };
    const { sandbox, warnings } = (await this.call("open", params)) as { sandbox: string; warnings: Text[] };
    if (options.ask) this.#session.main.asks.set(sandbox, options.ask);
    return new Sandbox(this.#session, sandbox, warnings);
  }

  /** A handle for a sandbox that is open already. */
  sandbox(name: string): Sandbox {
    return new Sandbox(this.#session, name, []);
  }

  async signal(run: number, signal: string | number, target: Target = "command"): Promise<void> {
    await this.call("signal", { run, signal, target });
  }

  async cancel(run: number): Promise<void> {
    await this.call("cancel", { run });
  }

  list(): Promise<{ sandboxes: SandboxInfo[]; runs: RunInfo[] }> {
    return this.call("list") as ReturnType<Client["list"]>;
  }

  status(): Promise<Status> {
    return this.call("status") as Promise<Status>;
  }

  async review(options: HeldOptions = {}): Promise<HeldChange[]> {
    const answer = await this.call("review", { ...options, cwd: absolute(options.cwd) });
    return (answer as { changes: HeldChange[] }).changes;
  }

  /** Leaves what has changed since the last review. */
  approve(options: HeldOptions = {}): Promise<Decided> {
    return this.call("approve", { ...options, cwd: absolute(options.cwd) }) as Promise<Decided>;
  }

  discard(options: HeldOptions = {}): Promise<Decided> {
    return this.call("discard", { ...options, cwd: absolute(options.cwd) }) as Promise<Decided>;
  }

  /** Returns the rules that apply in cwd. */
  async allow(options: AllowOptions = {}): Promise<SavedRule[]> {
    return ((await this.call("allow", { ...options, cwd: absolute(options.cwd) })) as { rules: SavedRule[] }).rules;
  }

  /** One that is in use is not cleared. */
  async home(options: HomeOptions = {}): Promise<PrivateHome[]> {
    return ((await this.call("home", { ...options, cwd: absolute(options.cwd) })) as { homes: PrivateHome[] }).homes;
  }

  /** Newest first. */
  async history(options: HistoryOptions = {}): Promise<Step[]> {
    return ((await this.call("history", { ...options, cwd: absolute(options.cwd) })) as { steps: Step[] }).steps;
  }

  diff(options: Pick<UndoOptions, "cwd" | "step"> = {}): Promise<Diff> {
    return this.call("diff", { ...options, cwd: absolute(options.cwd) }) as Promise<Diff>;
  }

  /** Changes nothing if there are conflicts, unless it is forced. Check `done`. */
  undo(options: UndoOptions = {}): Promise<Reversed> {
    return this.call("undo", { ...options, cwd: absolute(options.cwd) }) as Promise<Reversed>;
  }

  redo(options: RedoOptions = {}): Promise<Reversed> {
    return this.call("redo", { ...options, cwd: absolute(options.cwd) }) as Promise<Reversed>;
  }

  /** Resolves to the number from which later steps count. */
  async checkpoint(options: { cwd?: Data; name?: string } = {}): Promise<number> {
    return ((await this.call("checkpoint", { ...options, cwd: absolute(options.cwd) })) as { next: number }).next;
  }

  createToken(options: TokenOptions = {}): Promise<NewToken> {
    return this.call("createToken", { ...options, cwd: absolute(options.cwd) }) as Promise<NewToken>;
  }

  async listTokens(): Promise<TokenInfo[]> {
    return ((await this.call("listTokens")) as { tokens: TokenInfo[] }).tokens;
  }

  /** Resolves to its id and its descendants'. */
  async revokeToken(id: string): Promise<string[]> {
    return ((await this.call("revokeToken", { tokenId: id })) as { revoked: string[] }).revoked;
  }

  /** Any method, untyped. */
  call(method: string, params: object = {}): Promise<unknown> {
    return this.#session.main.call(method, params);
  }

  close(): void {
    for (const connection of [this.#session.main, ...this.#session.streams]) connection.close();
  }
}

/**
 * A streamed command. Iterate over it for events; while nobody does, it blocks as on a full pipe.
 * Its output has a connection of its own, so that leaving it unread holds up nothing else.
 */
class Run implements AsyncIterable<RunEvent> {
  /** Undefined if the command never started; `wait` says why. */
  id?: number;
  #main: Connection;
  #stream: Connection;
  #result: Promise<Result>;
  #events: RunEvent[] = [];
  #waiting: (() => void)[] = [];
  #ended = false;
  #feeding = false;

  static async begin(main: Connection, stream: Connection, result: Promise<Result>): Promise<Run> {
    const run = new Run(main, stream, result);
    while (run.id === undefined && !run.#ended) await run.#change();
    if (run.id === undefined) await result;
    return run;
  }

  /** Holds back `write` until `stdin` has been fed, and fails the run if it cannot be. */
  static follow(run: Run, fed: Promise<void>): Run {
    run.#feeding = true;
    void fed.catch((error: Error) => run.#stream.close(error)).then(() => {
      // The rest of its input cannot come.
      if (run.#main.failure) run.#stream.call("cancel", { run: run.id }).catch(() => undefined);
      run.#feeding = false;
      run.#wake();
    });
    return run;
  }

  private constructor(main: Connection, stream: Connection, result: Promise<Result>) {
    this.#main = main;
    this.#stream = stream;
    this.#result = result;
    stream.notify = ({ method, params }) => {
      if (method === "started") this.id = params.run;
      else if (method === "output") this.#events.push({ kind: params.stream, data: toBuffer(params.data) });
      else if (method === "violation") this.#events.push({ kind: method, violation: params.violation });
      else if (method === "stopped" || method === "exited") this.#events.push({ kind: method });
      if (this.#events.length >= UNREAD_EVENTS) stream.socket.pause();
      this.#wake();
    };
    const end = (): void => {
      this.#ended = true;
      this.#wake();
    };
    result.then(end, end);
  }

  async *[Symbol.asyncIterator](): AsyncIterator<RunEvent> {
    for (;;) {
      const event = this.#events.shift();
      if (event) {
        yield event;
      } else if (this.#ended) {
        return void (await this.#result);
      } else {
        this.#stream.socket.resume();
        await this.#change();
      }
    }
  }

  /** Discards the events that are still unread. */
  async wait(): Promise<Result> {
    const events = this[Symbol.asyncIterator]();
    while (!(await events.next()).done);
    return this.#result;
  }

  /**
   * Comes after `stdin`. Resolves once the command has taken it all, which may need its output to be read.
   * Await each in turn.
   */
  async write(data: Data, { close = false } = {}): Promise<void> {
    while (this.#feeding && !this.#ended) await this.#change();
    await this.#main.write(nameOf(this), data, close);
  }

  /** Like `resize` and `cancel`, does nothing to a run that is over. */
  signal(signal: string | number, target: Target = "command"): Promise<void> {
    return this.#control("signal", { signal, target });
  }

  resize(rows: number, columns: number): Promise<void> {
    return this.#control("resize", { rows, columns });
  }

  cancel(): Promise<void> {
    return this.#control("cancel", {});
  }

  /** Ends the run if it is still going, without a result. */
  close(): void {
    this.#stream.close();
  }

  async #control(method: string, params: object): Promise<void> {
    if (this.id === undefined) return;
    await this.#main.call(method, { ...params, run: this.id }).catch(ignoreNotFound);
  }

  #change(): Promise<void> {
    return new Promise((wake) => this.#waiting.push(wake));
  }

  #wake(): void {
    for (const wake of this.#waiting.splice(0)) wake();
  }
}

/** A kept sandbox. Its runs share /tmp, the loopback and background processes. */
class Sandbox {
  readonly name: string;
  readonly warnings: Text[];
  #session: Session;

  constructor(session: Session, name: string, warnings: Text[]) {
    this.#session = session;
    this.name = name;
    this.warnings = warnings;
  }

  run(argv: readonly Data[], options: RunOptions = {}): Promise<Result> {
    return this.#session.run(this.#job(argv, options));
  }

  start(argv: readonly Data[], options: StartOptions = {}): Promise<Run> {
    return this.#session.start(this.#job(argv, options));
  }

  /** Paths are as the sandbox sees them, and relative to its workspace. */
  async readFile(path: Data, options: ReadOptions = {}): Promise<Buffer> {
    const pieces: Buffer[] = [];
    for await (const piece of this.streamFile(path, options)) pieces.push(piece);
    return Buffer.concat(pieces);
  }

  async *streamFile(path: Data, { offset = 0, length = Infinity }: ReadOptions = {}): AsyncGenerator<Buffer, void> {
    for (const end = offset + length; ; ) {
      const params = { path, offset, length: Math.min(PIECE_BYTES, end - offset) };
      const { data, eof } = await this.#file<{ data: Text; eof: boolean }>("readFile", params);
      const piece = toBuffer(data);
      offset += piece.length;
      if (piece.length > 0) yield piece;
      if (eof || piece.length === 0 || offset === end) return;
    }
  }

  /** `data` may be of any size, an iterable, or a stream. */
  async writeFile(path: Data, data: Input, options: WriteOptions = {}): Promise<Written> {
    let written: Written | undefined;
    for await (const { piece, isLast } of filePieces(data)) {
      // It must stay writable for the next piece.
      const mode = isLast || options.mode === undefined ? options.mode : options.mode | 0o200;
      const append = written !== undefined || options.append;
      const answer = await this.#file<Written>("writeFile", { ...options, path, data: base64(piece), append, mode });
      written = written ? joinWritten(written, answer) : answer;
    }
    return written as Written;
  }

  async listFiles(path: Data = "."): Promise<FileEntry[]> {
    const entries: FileEntry[] = [];
    for (;;) {
      const params = { path, after: entries.at(-1)?.name };
      const page = await this.#file<{ entries: FileEntry[]; more: boolean }>("listFiles", params);
      for (const entry of page.entries) entries.push(entry);
      if (!page.more) return entries;
    }
  }

  statFile(path: Data, options: { follow?: boolean } = {}): Promise<FileStatus> {
    return this.#file("statFile", { ...options, path });
  }

  removeFile(path: Data, options: { recursive?: boolean } = {}): Promise<Changed> {
    return this.#file("removeFile", { ...options, path });
  }

  check(argv: readonly Data[]): Promise<Verdict> {
    return this.#session.main.call("check", { sandbox: this.name, argv }) as Promise<Verdict>;
  }

  update(rules: { allowedDomains?: string[]; deniedDomains?: string[]; add?: boolean }): Promise<HostRules> {
    return this.#session.main.call("update", { ...rules, sandbox: this.name }) as Promise<HostRules>;
  }

  /** Resolves once its processes are gone. Closing it again does nothing. */
  async close(): Promise<void> {
    await this.#session.main.call("close", { sandbox: this.name }).catch(ignoreNotFound);
    this.#session.main.asks.delete(this.name);
  }

  #file<Answer>(method: string, params: object): Promise<Answer> {
    return this.#session.main.call(method, { ...params, sandbox: this.name }) as Promise<Answer>;
  }

  #job(argv: readonly Data[], options: StartOptions): Job {
    return { ...options, argv, sandbox: this.name, cwd: options.cwd ? absolute(options.cwd) : undefined };
  }
}

export type { Run, Sandbox };
