// A command that goes on between a model's turns, and whose output is collected meanwhile.

import { StringDecoder } from "node:string_decoder";
import { noteDenial, notesOn } from "./adapter.js";
import type { Result, Run } from "./index.js";

/** Of its start, and as much of its end. */
const KEPT_CHARACTERS = 512 << 10;
const MOST_EARLY_DENIALS = 10;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export class Job {
  #run: Run;
  #hasTerminal: boolean;
  #ended: Promise<Result>;
  #head = "";
  #tail = "";
  #dropped = 0;
  #denials: string[] = [];
  #typing = Promise.resolve();

  constructor(run: Run, hasTerminal: boolean) {
    this.#run = run;
    this.#hasTerminal = hasTerminal;
    this.#ended = this.#collect();
    this.#ended.catch(() => undefined); // `news` reports it.
  }

  /** Returns false if it takes no input. It does not wait, as the command may never read. */
  async type(keys: string): Promise<boolean> {
    if (this.#hasTerminal) {
      this.#typing = this.#typing.then(() => this.#run.write(keys)).catch(() => undefined);
      return true;
    }
    if (keys.includes("\u0003")) await this.#run.signal("SIGINT", "group");
    return keys.replaceAll("\u0003", "") === "";
  }

  /** What has happened since the last call, once the command has ended or the time is up. */
  async news(waitMs: number): Promise<{ output: string; notes: string[]; exitCode?: number }> {
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<void>((wake) => (timer = setTimeout(wake, Math.min(waitMs, LONGEST_TIMER_MS))));
    const result = await Promise.race([this.#ended, late]).finally(() => clearTimeout(timer));
    const gap = this.#dropped ? `\n[${this.#dropped} characters were dropped]\n` : "";
    const output = this.#head + gap + this.#tail;
    const notes = result ? notesOn(result) : this.#denials;
    [this.#head, this.#tail, this.#dropped, this.#denials] = ["", "", 0, []];
    return { output, notes, exitCode: result?.exitCode };
  }

  async #collect(): Promise<Result> {
    const decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };
    for await (const event of this.#run) {
      if ("data" in event) this.#add(decoders[event.kind].write(event.data));
      if ("violation" in event && this.#denials.length < MOST_EARLY_DENIALS) {
        this.#denials.push(noteDenial(event.violation));
      }
    }
    this.#add(decoders.stdout.end() + decoders.stderr.end());
    return this.#run.wait();
  }

  #add(text: string): void {
    if (this.#head.length < KEPT_CHARACTERS) this.#head += text;
    else this.#tail += text;
    if (this.#tail.length < 2 * KEPT_CHARACTERS) return;
    this.#dropped += this.#tail.length - KEPT_CHARACTERS;
    this.#tail = this.#tail.slice(-KEPT_CHARACTERS);
  }
}
