// Finds the user's daemon, or starts a private one. python/_daemon.py does the same.

import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { accessSync, constants, existsSync, lstatSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { connect, type Socket } from "node:net";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join } from "node:path";
import { Disconnected, socketPath } from "../cordon.js";

const MOST_LINKS = 40;
const STICKY = 0o1000;

let privateSocket: string | undefined;
let lastSearch: Promise<unknown> = Promise.resolve();

/** A program has one private daemon, so that its clients see the same named sandboxes. */
export async function ownersSocket(): Promise<string> {
  if (process.env.CORDON_SOCKET || process.env.CORDON_TOKEN_SOCKET) return socketPath();
  const search = lastSearch.then(async () => {
    if (privateSocket && !(await isAbsent(privateSocket))) return privateSocket;
    if (process.env.XDG_RUNTIME_DIR && !(await isAbsent(socketPath()))) return socketPath();
    return (privateSocket = await start(findCordond()));
  });
  lastSearch = search.catch(() => undefined);
  return search;
}

/** One that is there and cannot be used is an error to report, and no reason to start another. */
function isAbsent(path: string): Promise<boolean> {
  return new Promise((resolve) => {
    const probe = connect({ path }, () => {
      probe.destroy();
      resolve(false);
    });
    probe.on("error", ({ code }: NodeJS.ErrnoException) => resolve(code === "ENOENT" || code === "ECONNREFUSED"));
  });
}

function start(program: string): Promise<string> {
  // In a session of its own, so that Ctrl-C is the program's to handle. It ends when its stdin does.
  const daemon = spawn(program, ["--private"], { cwd: "/", detached: true });
  return new Promise((resolve, reject) => {
    let line = "";
    let said = "";
    const fail = (why: string): void => reject(new Disconnected(`cannot start ${program}: ${why}`));
    daemon.on("error", (error) => fail(error.message));
    daemon.on("close", (status, signal) => fail(said.trim() || (signal ?? `exit status ${status}`)));
    daemon.stderr.setEncoding("utf8").on("data", (text: string) => {
      if (line.endsWith("\n")) process.stderr.write(text);
      else said += text;
    });
    daemon.stdout.setEncoding("utf8").on("data", (text: string) => {
      line += text;
      if (!line.endsWith("\n")) return;
      daemon.unref();
      for (const pipe of daemon.stdio) (pipe as Socket).unref();
      resolve(line.slice(0, -1));
    });
  });
}

/** It runs unconfined, so it must be none that a command could have put there. */
function findCordond(): string {
  const home = resolved(homedir());
  const folders = (process.env.PATH ?? "/usr/bin:/bin").split(":").filter((folder) => isAbsolute(folder));
  let refusal = "there is no cordond on PATH; install cordon";
  for (const folder of [...folders, join(home, ".local/bin")]) {
    const program = `${folder}/cordond`;
    if (!isProgram(program)) continue;
    const way = linksAndEnd(program);
    const suspect =
      way.map((path) => dirname(path)).find((parent) => statSync(parent).mode & STICKY) ?? // such as /tmp
      way.flatMap(foldersAbove).find((above) => isOpenToCommands(above, home));
    if (suspect === undefined) return way.at(-1) as string;
    refusal = `a command could have written ${program}, by way of ${suspect}; install cordon elsewhere`;
  }
  throw new Disconnected(`cordond is not running, and ${refusal}`);
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

const resolved = (path: string): string => (existsSync(path) ? realpathSync.native(path) : path);

function foldersAbove(path: string): string[] {
  return path === "/" ? [] : [dirname(path), ...foldersAbove(dirname(path))];
}

/** Where each link on the way really is, and then where they lead. */
function linksAndEnd(path: string): string[] {
  const links: string[] = [];
  const names = path.split("/");
  let at = "/";
  while (names.length > 0) {
    const step = join(at, names.shift() as string);
    if (!lstatSync(step).isSymbolicLink()) {
      at = step;
      continue;
    }
    if (links.push(step) > MOST_LINKS) throw new Disconnected(`there are too many links on the way to ${path}`);
    const target = readlinkSync(step);
    if (isAbsolute(target)) at = "/";
    names.unshift(...target.split("/"));
  }
  return [...links, at];
}

function isOpenToCommands(folder: string, home: string): boolean {
  if (basename(folder) === "node_modules") return true;
  if (folder === home || foldersAbove(home).includes(folder)) return false;
  const chosen = process.env.XDG_CACHE_HOME ?? "";
  const caches = resolved(join(isAbsolute(chosen) ? chosen : join(home, ".cache"), "cordon/workspaces"));
  // cordon gives each workspace a folder of this name there.
  const name = Buffer.from(basename(folder)).toString("latin1", 0, 40).replace(/[^A-Za-z0-9]/g, "_");
  const cache = `${name}-${createHash("sha256").update(folder).digest("hex").slice(0, 32)}`;
  return [caches, resolved(".")].includes(folder) || [join(folder, ".git"), join(caches, cache)].some(existsSync);
}
