// A backend for LangChain's deepagents; see docs/how-to/frameworks.md.

import {
  BaseSandbox, type DeleteResult, type EditResult, type ExecuteResponse, type FileDownloadResponse,
  type FileOperationError, type FileUploadResponse, type GlobResult, type GrepResult, type LsResult,
  type ReadRawResult, type ReadResult, type WriteResult,
} from "deepagents";
import {
  type AdapterOptions, notesOn, notesOnFailure, openWorkspace, readWhole, withNotes, type Workspace,
} from "./adapter.js";
import { FileError, type Sandbox } from "./index.js";

export type { AdapterOptions };

const ERRORS: Record<string, FileOperationError> = {
  ENOENT: "file_not_found",
  EISDIR: "is_directory",
  EACCES: "permission_denied",
  EPERM: "permission_denied",
  EROFS: "permission_denied",
};
/** Where deepagents keeps what it moves out of the model's context. No command may write to /. */
const OFFLOADED = /^\/(large_tool_results|conversation_history)(\/|$)/;

const placed = (path: string): string => (OFFLOADED.test(path) ? `/tmp${path}` : path);

/** One use of a tool. The file tools parse what their commands print, so cordon's notes are kept apart. */
class Call extends BaseSandbox {
  readonly id: string;
  readonly notes: string[] = [];
  #workspace: Workspace;

  constructor(workspace: Workspace) {
    super();
    this.id = workspace.box.name;
    this.#workspace = workspace;
  }

  async execute(command: string): Promise<ExecuteResponse> {
    const { box, timeoutMs } = this.#workspace;
    const result = await box.run(["bash", "-c", `exec 2>&1; ${command}`], { timeoutMs });
    this.notes.push(...notesOn(result));
    const output = result.stdout.toString() + result.stderr.toString();
    return { output, exitCode: result.exitCode, truncated: result.truncated };
  }

  async uploadFiles(files: [string, Uint8Array][]): Promise<FileUploadResponse[]> {
    const responses: FileUploadResponse[] = [];
    for (const [path, content] of files) {
      const writing = this.#workspace.box.writeFile(placed(path), content, { parents: true });
      responses.push({ path, error: await writing.then(() => null, (error) => this.#failed(error)) });
    }
    return responses;
  }

  async downloadFiles(paths: string[]): Promise<FileDownloadResponse[]> {
    const responses: FileDownloadResponse[] = [];
    for (const path of paths) {
      try {
        responses.push({ path, content: await readWhole(this.#workspace.box, placed(path)), error: null });
      } catch (error) {
        responses.push({ path, content: null, error: this.#failed(error) });
      }
    }
    return responses;
  }

  #failed(error: unknown): FileOperationError {
    if (!(error instanceof FileError)) throw error;
    this.notes.push(...notesOnFailure(error));
    return error.violations.length > 0 ? "permission_denied" : (ERRORS[error.errno] ?? "invalid_path");
  }
}

/** All of an agent's commands and file tools, in one kept sandbox. */
export class CordonSandbox extends BaseSandbox {
  readonly id: string;
  /** The workspace's path. */
  readonly root: string;
  readonly box: Sandbox;
  #workspace: Workspace;

  static async open(options: AdapterOptions = {}): Promise<CordonSandbox> {
    return new CordonSandbox(await openWorkspace(options));
  }

  private constructor(workspace: Workspace) {
    super();
    this.#workspace = workspace;
    this.root = workspace.root;
    this.box = workspace.box;
    this.id = workspace.box.name;
  }

  async execute(command: string): Promise<ExecuteResponse> {
    const call = new Call(this.#workspace);
    const response = await call.execute(command);
    return { ...response, output: withNotes(response.output, call.notes) };
  }

  uploadFiles(files: [string, Uint8Array][]): Promise<FileUploadResponse[]> {
    return new Call(this.#workspace).uploadFiles(files);
  }

  downloadFiles(paths: string[]): Promise<FileDownloadResponse[]> {
    return new Call(this.#workspace).downloadFiles(paths);
  }

  override ls(path: string): Promise<LsResult> {
    return this.#explained((call) => call.ls(this.#searched(path)));
  }

  override grep(pattern: string, path = "/", glob?: string | null, maxCount?: number | null): Promise<GrepResult> {
    return this.#explained((call) => call.grep(pattern, this.#searched(path), glob, maxCount));
  }

  override glob(pattern: string, path = "/"): Promise<GlobResult> {
    return this.#explained((call) => call.glob(pattern, this.#searched(path)));
  }

  override read(path: string, offset?: number, limit?: number): Promise<ReadResult> {
    return this.#explained(async (call) => {
      const result = await call.read(placed(path), offset, limit);
      // Its command only tests for the file, and so calls every failure "not found".
      if (result.error && call.notes.length === 0) await call.downloadFiles([path]);
      return result;
    });
  }

  override readRaw(path: string): Promise<ReadRawResult> {
    return this.#explained((call) => call.readRaw(path));
  }

  override write(path: string, content: string): Promise<WriteResult> {
    return this.#explained((call) => call.write(path, content));
  }

  override edit(path: string, oldString: string, newString: string, replaceAll?: boolean): Promise<EditResult> {
    return this.#explained((call) => call.edit(path, oldString, newString, replaceAll));
  }

  override delete(path: string): Promise<DeleteResult> {
    return this.#explained((call) => call.delete(placed(path)));
  }

  /** Ends the sandbox's processes. The workspace stays. */
  close(): Promise<void> {
    return this.#workspace.close();
  }

  /** The tools start from / unless the model names a folder. */
  #searched(path: string): string {
    return path === "/" ? this.root : placed(path);
  }

  async #explained<Outcome extends { error?: string }>(use: (call: Call) => Promise<Outcome>): Promise<Outcome> {
    const call = new Call(this.#workspace);
    const outcome = await use(call);
    return outcome.error ? { ...outcome, error: withNotes(outcome.error, call.notes) } : outcome;
  }
}
