// usage: scenarios.mjs NAME [ARG...]. Uses the TypeScript client; scenarios.py does the same with the other.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { createReadStream, existsSync, mkdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, Code, CordonError, Disconnected, FileError, RpcError } from "./cordon.js";

const EVERY_BYTE = Uint8Array.from({ length: 256 }, (_, index) => index);
const FETCH = "curl -sf -o /dev/null http://";

const sh = (script) => ["bash", "-c", script];
const stdout = async (result) => String((await result).stdout);
const refused = (call, code) => assert.rejects(call, (error) => error instanceof RpcError && error.code === code);

async function until(holds) {
  while (!(await holds())) await sleep(10);
}

async function events(run) {
  const all = [];
  for await (const event of await run) all.push(event);
  return all;
}

async function output(run) {
  return Buffer.concat((await events(run)).filter(({ kind }) => kind === "stdout").map(({ data }) => data));
}

async function next(run, kind = "stdout") {
  for await (const event of run) if (event.kind === kind) return String(event.data);
  assert.fail(`no ${kind}`);
}

async function describe(call) {
  try {
    return (await call).killReason ?? "answered";
  } catch (error) {
    assert(error instanceof CordonError, error);
    return `${error.name} ${error.code ?? "-"} ${error.message}`;
  }
}

const connected = {
  async files(client) {
    const [box, odd] = [await client.open(), Buffer.from("new/\xfe", "latin1")];
    assert.equal((await box.writeFile(odd, EVERY_BYTE, { parents: true, mode: 0o640 })).changes.added, 1);
    assert.equal((await box.writeFile(odd, ["\xe9", Buffer.from("!")], { append: true })).size, 259);
    assert.deepEqual(await box.readFile(odd), Buffer.concat([EVERY_BYTE, Buffer.from("\xe9!")]));
    assert.deepEqual(await box.readFile(odd), readFileSync(odd));
    assert.equal(String(await box.readFile(odd, { offset: 65, length: 2 })), "AB");
    assert.equal(String(await box.readFile(odd, { offset: 65, length: 0 })), "");
    assert.equal((await box.statFile(odd)).mode, 0o640);
    assert.equal((await box.writeFile("empty", [])).size + (await box.readFile("empty")).length, 0);
    assert.deepEqual([(await box.writeFile(".envrc", "x")).held, statSync(".envrc").size], [[".envrc"], 0]);

    await box.run(sh("ln -s empty link; mkdir /tmp/many; cd /tmp/many; seq -f $'\\xfe%04g' 2100 | xargs touch"));
    assert.equal((await box.statFile("link")).target, "empty");
    assert.equal((await box.statFile("link", { follow: true })).type, "file");
    const numbers = (await box.listFiles("/tmp/many")).map(({ name }) => Number(name.subarray(1)));
    assert.deepEqual(numbers, Array.from({ length: 2100 }, (_, index) => index + 1));

    await assert.rejects(box.removeFile("new"), { errno: "ENOTEMPTY" });
    assert.equal((await box.removeFile("new", { recursive: true })).changes.removed, 1);
    await assert.rejects(box.readFile(odd), { errno: "ENOENT", code: Code.fileFailed });
    const denied = await box.writeFile("../outside", "x").catch((error) => error);
    assert.ok(denied instanceof FileError);
    assert.deepEqual(denied.violations.map(({ kind }) => kind), ["write"]);
  },

  async large_files(client) {
    const [box, content] = [await client.open(), randomBytes(9 << 20)];
    writeFileSync("source", content);
    const { size, changes } = await box.writeFile("large", createReadStream("source"), { mode: 0o400 });
    assert.deepEqual([size, changes.added, statSync("large").mode & 0o777], [9 << 20, 1, 0o400]);
    assert.ok(readFileSync("large").equals(content));
    const part = await box.readFile("large", { offset: 1, length: 5 << 20 });
    assert.ok(part.equals(content.subarray(1, (5 << 20) + 1)));
    assert.ok((await client.undo()).done && !existsSync("large"));

    await box.run(["truncate", "-s", "1T", "/tmp/huge"]);
    assert.ok((await box.streamFile("/tmp/huge").next()).value.equals(Buffer.alloc(4 << 20)));

    async function* source() {
      for (let count = 0; count < 10; count++) {
        assert.ok(count < 5 || (await box.statFile("/tmp/fed")).size >= (count - 4) << 20, "it is being hoarded");
        yield Buffer.alloc(1 << 20, "x");
      }
    }
    assert.equal((await box.writeFile("/tmp/fed", source())).size, 10 << 20);
    const sizes = [];
    for await (const piece of box.streamFile("/tmp/fed")) sizes.push(piece.length >> 20);
    assert.deepEqual(sizes, [4, 4, 2]);
  },

  async terminal(client) {
    const terminal = { rows: 30, columns: 100 };
    assert.equal(await stdout(client.run(["stty", "size"], { terminal })), "30 100\r\n");
    const run = await (await client.open()).start(sh("read -r word; echo got $word; stty size >&2"), { terminal });
    await run.resize(40, 120);
    await run.write("it\n");
    assert.equal(String(await output(run)), "it\r\ngot it\r\n40 120\r\n");
    await run.resize(1, 1);
  },

  async held_changes(client) {
    assert.deepEqual((await client.run(["touch", ".envrc", ".bashrc"])).held, [".bashrc", ".envrc"]);
    assert.deepEqual((await client.review()).map((each) => each.tool), ["the shell", "direnv"]);
    assert.deepEqual(await client.approve({ paths: [".envrc"] }), { done: [".envrc"], left: [] });
    assert.deepEqual((await client.discard()).done, [".bashrc"]);
  },

  async private_home(client) {
    await client.run(["sh", "-c", "head -c 100000 /dev/urandom > ~/.state"]);
    assert.deepEqual((await client.home({ clear: true })).map((each) => each.bytes >= 100000), [true]);
    assert.deepEqual(await client.home({ all: true }), []);
  },

  async saved_rules(client) {
    const rule = { kind: "host", value: "a.test" };
    assert.deepEqual(await client.allow({ ...rule, global: true }), [{ ...rule, workspace: "" }]);
    assert.equal((await client.allow()).length, 1);
    assert.deepEqual(await client.allow({ ...rule, global: true, remove: true }), []);
  },

  async undo(client) {
    await client.checkpoint({ name: "start" });
    const { step } = (await client.run(["sh", "-c", "echo x > made"])).changes;
    assert.deepEqual((await client.history()).map((each) => each.changes), [[{ path: "made", change: "added" }]]);
    assert.ok((await client.diff({ step })).changes[0].diff.endsWith("+x\n"));
    assert.deepEqual((await client.undo({ step: "start" })).changes, [{ path: "made", change: "removed" }]);
    assert.deepEqual((await client.redo()).changes, [{ path: "made", change: "added" }]);
  },

  async tokens(client) {
    const { id, token } = await client.createToken({ policy: "read-only", perMinute: 1, burst: 3 });
    assert.deepEqual((await client.listTokens()).map((each) => each.id), [id]);
    await refused(Client.connect(undefined, { token: "wrong" }), Code.badToken);
    const holder = await Client.connect(undefined, { token });
    assert.equal(String(await output(holder.start(["cat"], { stdin: "in" }))), "in");
    await refused(holder.run(["true"], { policy: "development" }), Code.invalidParams);
    await assert.rejects(holder.run(["true"], { tool: "absent" }), /absent/);
    await assert.rejects(holder.status(), ({ retryAfterMs }) => retryAfterMs > 0 && retryAfterMs <= 60000);
    assert.deepEqual(await client.revokeToken(id), [id]);
    await refused(holder.status(), Code.badToken);
    holder.close();
  },

  async results(client) {
    const result = await client.run(sh("echo $A; pwd; cat; echo err >&2; exit 3"), { env: { A: "é" }, stdin: "in" });
    assert.deepEqual([result.exitCode, result.stdout, result.stderr],
      [3, Buffer.from(`é\n${process.cwd()}\nin`), Buffer.from("err\n")]);
    mkdirSync("sub");
    assert.equal(await stdout(client.run(["pwd"], { cwd: "sub" })), `${process.cwd()}/sub\n`);
    assert.equal((await client.run(["sleep", "300"], { timeoutMs: 100 })).killReason, "timeout");
    assert.equal((await client.run(["no-such-program"], { stdin: "unwanted" })).exitCode, 127);
    assert.equal((await (await client.start(["no-such-program"], { stdin: "unwanted" })).wait()).exitCode, 127);
    assert.equal((await client.status()).counters.sandboxes, 0);
  },

  async policies(client) {
    writeFileSync("settings.json", '{"filesystem": {"allowWrite": []}}');
    const ways = [{ policy: "read-only" }, { policy: { extends: "read-only" } }, { settings: "settings.json" }];
    for (const options of ways) {
      assert.equal(await stdout(client.run(sh("echo ran; touch new"), options)), "ran\n");
      assert(!existsSync("new"));
    }
    assert.equal((await client.run(["touch", "new"])).exitCode, 0);
    assert(existsSync("new"));
    const policy = { extends: "development", commands: { blocked: ["touch"] } };
    assert.equal((await client.check(["touch", "new"], { policy })).verdict, "blocked");
    assert.equal((await client.check(["touch", "new"])).verdict, "sandboxed");
    assert.equal((await (await client.start(["touch", "new"], { policy })).wait()).violations[0].kind, "command");
  },

  async errors(client) {
    for (const method of ["run", "start"]) {
      await assert.rejects(client[method](["true"], { policy: { bogus: 1 } }),
        { name: "RpcError", code: Code.invalidParams, message: /bogus/ });
    }
    await refused(client.call("bogus"), Code.noMethod);
    await refused(client.cancel(12345), Code.notFound);
    await refused(client.sandbox("absent").run(["true"], { stdin: "x" }), Code.notFound);
    await refused(client.run(["echo", "x".repeat(17 << 20)]), Code.invalidRequest);
    await assert.rejects(client.run(["echo", "\udcff"]), TypeError);
    assert.equal((await client.run(["true"])).exitCode, 0);
  },

  async lossless_bytes(client) {
    for (const odd of [Buffer.from([0xff, 0xc3]), Uint8Array.of(0, 0xff, 0xc3).subarray(1)]) {
      const argv = [...sh('printf %s "$0$A"; cat >&2'), odd];
      const result = await client.run(argv, { env: { A: odd }, stdin: EVERY_BYTE });
      assert.deepEqual([result.stdout, result.stderr], [Buffer.concat([odd, odd]), Buffer.from(EVERY_BYTE)]);
    }
    for (const stdin of [Buffer.alloc(256000, EVERY_BYTE), "€😀\u2028\n".repeat(100000)]) {
      assert((await output(client.start(["cat"], { stdin }))).equals(Buffer.from(stdin)));
    }
  },

  async many_at_once(client) {
    const box = await client.open();
    const first = box.run(sh("until [ -e /tmp/go ]; do sleep 0.1; done"));
    const inputs = Array.from({ length: 64 }, (_, n) => `${n} `.repeat(30000));
    assert.deepEqual(await Promise.all(inputs.map((stdin) => stdout(box.run(["cat"], { stdin })))), inputs);
    assert.equal(await Promise.race([first, "pending"]), "pending");
    await box.run(["touch", "/tmp/go"]);
    assert.equal((await first).exitCode, 0);
  },

  async conversation(client) {
    const script = 'while read -r line; do echo "<$line>"; done; echo end >&2; exit 4';
    const run = await client.start(sh(script), { openStdin: true });
    for (const word of ["one", "two"]) {
      await run.write(`${word}\n`);
      assert.equal(await next(run), `<${word}>\n`);
    }
    await run.write("", { close: true });
    assert.deepEqual(new Set(await events(run)),
      new Set([{ kind: "stderr", data: Buffer.from("end\n") }, { kind: "exited" }]));
    assert.equal((await run.wait()).exitCode, 4);
    await refused(run.write("late"), Code.notFound);
  },

  async backpressure(client) {
    const run = await client.start(["python3", "flood.py"]);
    await until(() => existsSync("progress"));
    assert(Number(readFileSync("progress", "utf8")) < 32 << 20);
    assert.equal(await stdout(client.run(["echo", "free"])), "free\n");
    assert.equal(String(await output(client.start(["echo", "free"]))), "free\n");
    assert.equal((await output(run)).length, 64 << 20);
  },

  async large_input(client) {
    const stdin = Buffer.alloc(40 << 20, "0123456789abcdef");
    assert.equal(await stdout(client.run(["wc", "-c"], { stdin })), `${stdin.length}\n`);
    assert((await output(client.start(["cat"], { stdin }))).equals(stdin));
    function* endless() {
      for (;;) yield "y\n".repeat(9999);
    }
    assert.equal(await stdout(client.run(["head", "-c", "2"], { stdin: endless() })), "y\n");
    assert.equal(String(await output(client.start(["head", "-c", "2"], { stdin: endless() }))), "y\n");
  },

  async faulty_input(client) {
    async function* source() {
      yield "some";
      throw new Error("unreadable");
    }
    await assert.rejects((await client.start(["cat"], { stdin: source() })).wait(), /unreadable/);
    await assert.rejects(client.run(["cat"], { stdin: source() }), /unreadable/);
    await assert.rejects((await client.start(["cat"], { stdin: createReadStream("absent") })).wait(), /ENOENT/);
    await assert.rejects(client.run(["cat"], { stdin: createReadStream("absent") }), /ENOENT/);
    await until(async () => (await client.list()).runs.length === 0);
  },

  async silent_input(client) {
    async function* silence() {
      yield await new Promise(() => {});
    }
    assert.equal((await client.run(["cat"], { stdin: silence(), timeoutMs: 100 })).killReason, "timeout");
    const run = await client.start(["cat"], { stdin: silence(), openStdin: true, timeoutMs: 100 });
    await refused(run.write("behind"), Code.notFound);
    assert.equal((await run.wait()).killReason, "timeout");
  },

  async input_that_fails_as_a_write_might(client) {
    function* source(error) {
      yield "some";
      throw error;
    }
    for (const error of [new RpcError(Code.notFound, "upstream"), new Disconnected("upstream")]) {
      await assert.rejects((await client.start(["cat"], { stdin: source(error) })).wait(), /upstream/);
      await assert.rejects(client.run(["cat"], { stdin: source(error) }), /upstream/);
    }
  },

  async writes_follow_input(client) {
    const data = "x".repeat(1 << 20);
    const run = await client.start(sh("uniq | cut -c 1"), { stdin: [data, "\n"], openStdin: true });
    await run.write("y\n", { close: true });
    assert.equal(String(await output(run)), "x\ny\n");
  },

  async revoked_while_feeding(client) {
    const { id, token } = await client.createToken();
    let isRevoked = false;
    let isRefused = false;
    async function* source() {
      try {
        await until(() => isRevoked);
        for (;;) yield "late";
      } finally {
        isRefused = true;
      }
    }
    const holder = await Client.connect(undefined, { token });
    const run = await holder.start(sh("trap '' TERM; echo ready; yes"), { stdin: source() });
    await next(run);
    await client.revokeToken(id);
    isRevoked = true;
    await until(() => isRefused);
    assert.equal((await run.wait()).killReason, "cancelled");
    holder.close();
  },

  async closed_while_starting(client) {
    const starting = client.start(["true"], { stdin: "unsent" });
    client.close();
    await assert.rejects(starting, Disconnected);
  },

  async lost_while_feeding() {
    const sockets = [];
    const { connect } = Socket.prototype;
    Socket.prototype.connect = function (...words) {
      sockets.push(this);
      return connect.apply(this, words);
    };
    const client = await Client.connect();
    let lose;
    const lost = new Promise((resolve) => (lose = resolve));
    const run = await client.start(["cat"], { stdin: (async function* () { yield await lost; })() });
    sockets[0].destroy(new Error("lost"));
    lose("late");
    assert.equal((await run.wait()).killReason, "cancelled");
  },

  async odd_folders(client) {
    const pwd = async (cwd) => (await client.run(["pwd"], { cwd })).stdout.toString("latin1");
    const odd = `${Buffer.from(process.cwd()).toString("latin1")}/\xfe`;
    mkdirSync(Buffer.from(`${odd}/sub`, "latin1"), { recursive: true });
    assert.equal(await pwd(Buffer.from(odd, "latin1")), `${odd}\n`);
    assert.equal(await pwd(Uint8Array.of(0xfe)), `${odd}\n`);
    symlinkSync(Buffer.from("\xfe/sub", "latin1"), "deep");
    assert.equal(await pwd("deep/.."), `${odd}\n`);
    symlinkSync(Buffer.of(0xfe), "link");
    process.chdir("link");
    assert.equal(await pwd(), `${odd}\n`);
    assert.equal(await pwd("sub"), `${odd}/sub\n`);
  },

  async signals(client) {
    const run = await client.start(sh("trap 'echo got' USR1; echo ready; while :; do sleep 0.05; done"));
    assert.equal(await next(run), "ready\n");
    await run.signal("SIGUSR1");
    assert.equal(await next(run), "got\n");
    await client.signal(run.id, "SIGSTOP");
    await next(run, "stopped");
    await run.signal(9, "group");
    assert.equal((await run.wait()).signal, "SIGKILL");
    await run.signal("SIGTERM");
  },

  async cancelling(client) {
    const run = await client.start(["yes"]);
    await next(run);
    await run.cancel();
    assert.equal((await run.wait()).killReason, "cancelled");
    await run.cancel();
    const result = client.run(["sleep", "300"]);
    await until(async () => (await client.list()).runs.length);
    await client.cancel((await client.list()).runs[0].run);
    assert.equal((await result).killReason, "cancelled");
  },

  async kept_sandboxes(client) {
    const box = await client.open();
    await box.run(sh("echo kept > /tmp/note; sleep 300 & echo $! > /tmp/pid"));
    assert.equal(String(await output(box.start(sh("kill -0 $(cat /tmp/pid) && cat /tmp/note")))), "kept\n");
    assert.equal((await client.run(["cat", "/tmp/note"])).exitCode, 1);
    assert.equal((await box.check(["true"])).verdict, "sandboxed");
    assert.deepEqual((await client.list()).sandboxes.map(({ sandbox }) => sandbox), [box.name]);
    const run = await box.start(["sleep", "300"]);
    await box.close();
    assert.equal((await run.wait()).killReason, "cancelled");
    assert.deepEqual((await client.list()).sandboxes, []);
    await box.close();
    const other = await Client.connect();
    await (await other.open({ name: "web", idleMs: 600000 })).run(sh("echo named > /tmp/note"));
    other.close();
    await refused(client.open({ name: "web" }), Code.conflict);
    assert.equal(await stdout(client.sandbox("web").run(["cat", "/tmp/note"])), "named\n");
  },

  async closing(client) {
    const run = await client.start(["yes"]);
    await next(run);
    run.close();
    await assert.rejects(run.wait(), Disconnected);
    const other = await Client.connect();
    const left = await (await other.open()).start(["yes"]);
    other.close();
    for (const call of [() => left.wait(), () => other.status(), () => other.start(["true"])]) {
      await assert.rejects(call, Disconnected);
    }
    await until(async () => Object.values(await client.list()).flat().length === 0);
  },

  async hosts(client) {
    const box = await client.open();
    const run = await box.start(sh(`${FETCH}ok.test`));
    assert.deepEqual((await events(run)).flatMap(({ violation }) => violation?.target ?? []), ["ok.test:80"]);
    assert.notEqual((await run.wait()).exitCode, 0);
    assert.deepEqual(await box.update({ allowedDomains: ["ok.test"] }),
      { allowedDomains: ["ok.test"], deniedDomains: [] });
    assert.equal((await box.run(sh(`${FETCH}ok.test`))).exitCode, 0);
    assert.deepEqual((await box.update({ deniedDomains: ["ok.test"], add: true })).allowedDomains, ["ok.test"]);
    assert.notEqual((await box.run(sh(`${FETCH}ok.test`))).exitCode, 0);
  },

  async asking(client) {
    async function ask(target) {
      await client.status();
      return { "a.ok.test:80": true, "b.ok.test:80": false, "c.ok.test:80": "no" }[target] ?? assert.fail(target);
    }
    const argv = sh(`for host in b c d a; do ${FETCH}$host.ok.test && echo $host; done`);
    const options = { ask, askTimeoutMs: 600000 };
    assert.equal(await stdout(client.run(argv, options)), "a\n");
    assert.equal(String(await output(client.start(argv, options))), "a\n");
    assert.equal(String(await output((await client.open(options)).start(argv))), "a\n");
    const late = await client.run(sh(`${FETCH}a.ok.test`), { ask: () => new Promise(() => {}), askTimeoutMs: 100 });
    assert(late.exitCode !== 0 && late.killReason === null);
  },

  async outlive_the_daemon(client) {
    const argv = ["sleep", "300"];
    const stream = await client.start(argv);
    const outcomes = [client.run(argv), client.run(argv, { stdin: "x".repeat(8 << 20) }), stream.wait()].map(describe);
    await until(async () => (await client.list()).runs.length === 3);
    console.log("ready");
    console.log((await Promise.all(outcomes)).join("\n"));
  },

  async three_calls(client) {
    console.log((await Promise.all([1, 2, 3].map(() => describe(client.status())))).join("\n"));
    console.log(await describe(client.status()));
  },
};

const unconnected = {
  async status(path) {
    const outcomes = new Set();
    for (let round = 0; round < 30; round++) {
      const status = Client.connect(path).then((client) => client.status().finally(() => client.close()));
      outcomes.add(await describe(status));
    }
    console.log([...outcomes].join("\n"));
  },

  async status_as_another_user() {
    const uid = process.geteuid();
    process.geteuid = () => uid + 1;
    await this.status();
  },
};

const [name, ...args] = process.argv.slice(2);
if (name in unconnected) {
  await unconnected[name](...args);
} else {
  const client = await Client.connect();
  await connected[name](client);
  client.close();
}
