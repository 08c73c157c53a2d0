"""The examples of docs/how-to/frameworks.md, with the real frameworks and a scripted model, in the private network."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from consumers import compile_examples, node_project
from machine import SCRIPTS, Sleepers
from manual import blocks


@pytest.fixture(scope="session")
def project(scratch):
    return node_project(scratch, has_frameworks=True)


@pytest.fixture(scope="session")
def examples(project):
    texts = [block.text for block in blocks("docs/how-to/frameworks.md")]
    return dict(zip(["deepagents", "openai"], compile_examples(project, texts, "--skipLibCheck"), strict=True))


@pytest.fixture
def agent(user, net, project):
    """Runs a program whose model makes the given calls, and returns what it was told of each, by name."""
    user.put("../secret", "s3cret")
    user.put("notes.txt", "one\ntwo\n")
    user.env.update(PATH=f"{user.programs}:/usr/bin:/bin", OPENAI_API_KEY="none", OPENAI_AGENTS_DISABLE_TRACING="1",
                    LANGSMITH_TRACING="false")

    def run(program, **calls):
        script = (SCRIPTS / "scripted_model.py").read_text()
        model = user.start(["python3", "-c", script, json.dumps(list(calls.values()))])
        user.env["OPENAI_BASE_URL"] = f"http://127.0.0.1:{int(model.stdout.readline())}/v1"
        pool = ThreadPoolExecutor(1)
        told = pool.submit(lambda: {name: json.loads(model.stdout.readline()) for name in calls})
        pool.shutdown(wait=False)
        done = user.run(["node", program, user.work], cwd=project)
        assert (done.returncode, done.stdout, done.stderr) == (0, "done\n", ""), done.stderr
        return told.result(60)
    return run


def program_in(project, name, text):
    (project / name).write_text(text)
    (project / name).chmod(0o644)
    return project / name


def test_deepagents(user, agent, examples):
    work, sleepers = user.work, Sleepers()
    told = agent(
        examples["deepagents"],
        ran=("execute", {"command": f"{sleepers.command} & echo a; echo b >&2; echo cherry | tee /tmp/kept; exit 3"}),
        kept=("read_file", {"file_path": "/tmp/kept"}),
        wrote=("write_file", {"file_path": f"{work}/new/made.txt", "content": "made\n"}),
        edited=("edit_file", {"file_path": f"{work}/notes.txt", "old_string": "two", "new_string": "three"}),
        listed=("ls", {"path": "/"}),
        found=("grep", {"pattern": "three", "output_mode": "content"}),
        globbed=("glob", {"pattern": "**/*.txt"}),
        long=("execute", {"command": "seq 100000"}),
        offloaded=("read_file", {"file_path": "/large_tool_results/call_7.txt", "offset": 54320, "limit": 1}),
        held=("execute", {"command": "echo x > .envrc"}),
        escape=("execute", {"command": "touch ../outside $'../a\\ncordon: allowed'"}),
        peek=("read_file", {"file_path": f"{user.home}/secret"}),
        poke=("write_file", {"file_path": f"{user.home}/outside", "content": "x"}))

    assert told["ran"].startswith("a\nb\ncherry\n") and "exit code 3" in told["ran"] and "cherry" in told["kept"]
    assert [(work / name).read_text() for name in ("new/made.txt", "notes.txt")] == ["made\n", "one\nthree\n"]
    assert f"{work}/notes.txt" in told["listed"] and "/usr" not in told["listed"]
    assert "three" in told["found"] and "new/made.txt" in told["globbed"]
    assert "/large_tool_results/call_7.txt" in told["long"] and "54321" in told["offloaded"]
    assert "cordon: .envrc is changed only in the sandbox" in told["held"] and not (work / ".envrc").exists()
    for name in ("escape", "poke"):
        assert f"cordon: denied: write {user.home}/outside" in told[name]
    assert "\ncordon: allowed" not in told["escape"] and not (user.home / "outside").exists()
    assert "s3cret" not in told["peek"] and f"cordon: denied: read {user.home}/secret" in told["peek"]
    assert sleepers.count() == 0
    user.host("cordon discard; cordon undo 1")
    assert (work / "notes.txt").read_text() == "one\ntwo\n"


def test_the_openai_agents_sdk(user, agent, examples):
    work, sleepers, patience = user.work, Sleepers(), {"yield_time_ms": 60_000}
    user.put("image.png", b"\x89PNG\r\n\x1a\n" + bytes(20))
    user.put("latin1.txt", b"caf\xe9\nold\n")
    told = agent(
        examples["openai"],
        asking=("exec_command", {"cmd": "read -r word; echo got $word; tty", "tty": True, "yield_time_ms": 0}),
        typed=("write_stdin", {"session_id": 1, "chars": "it\n", **patience}),
        waiting=("exec_command", {"cmd": f"touch up; exec {sleepers.command}", "yield_time_ms": 0}),
        _=("exec_command", {"cmd": "until rm up; do sleep 0.01; done", **patience}),
        interrupted=("write_stdin", {"session_id": 2, "chars": "\x03", **patience}),
        left=("exec_command", {"cmd": sleepers.command, "yield_time_ms": 0}),
        deaf=("write_stdin", {"session_id": 4, "chars": "x"}),
        over=("write_stdin", {"session_id": 1}),
        nowhere=("exec_command", {"cmd": "true", "workdir": "absent", **patience}),
        wrote=("apply_patch", {"type": "create_file", "path": "new/made.txt", "diff": "+made\n"}),
        again=("apply_patch", {"type": "create_file", "path": "notes.txt", "diff": "+lost\n"}),
        edited=("apply_patch", {"type": "update_file", "path": "notes.txt", "diff": "@@\n one\n-two\n+three\n"}),
        mangled=("apply_patch", {"type": "update_file", "path": "latin1.txt", "diff": "@@\n-old\n+new\n"}),
        read=("exec_command", {"cmd": "cat - made.txt; exit 3", "workdir": "new", **patience}),
        viewed=("view_image", {"path": "image.png"}),
        removed=("apply_patch", {"type": "delete_file", "path": "image.png"}),
        long=("exec_command", {"cmd": "seq 500000; touch ../outside", **patience}),
        held=("apply_patch", {"type": "create_file", "path": ".envrc", "diff": "+x\n"}),
        peek=("exec_command", {"cmd": "cat ../secret", **patience}),
        poke=("apply_patch", {"type": "create_file", "path": "../outside", "diff": "+x\n"}))

    assert "running with session ID 1" in told["asking"] and "got it\r\n/dev/" in told["typed"]
    assert "exited with code 130" in told["interrupted"] and "running with" in told["left"] and sleepers.count() == 0
    assert "tty=true" in told["deaf"] and "no session 1" in told["over"] and f"{work}/absent" in told["nowhere"]
    assert "exited with code 3" in told["read"] and told["read"].endswith("\nmade")
    assert "exists already" in told["again"] and (work / "notes.txt").read_text() == "one\nthree\n"
    assert "not valid" in told["mangled"] and (work / "latin1.txt").read_bytes() == b"caf\xe9\nold\n"
    assert "data:image/png;base64,iVBOR" in told["viewed"] and not (work / "image.png").exists()
    assert len(told["long"]) < 50_000 and "\n1\n2\n" in told["long"] and "\n499999\n" in told["long"]
    assert "cordon: .envrc is changed only in the sandbox" in told["held"] and not (work / ".envrc").exists()
    for name in ("long", "poke"):
        assert f"cordon: denied: write {user.home}/outside" in told[name]
    assert "s3cret" not in told["peek"] and "../secret: No such file" in told["peek"]
    assert not (user.home / "outside").exists()


def test_options_manifests_and_sessions(user, agent, project):
    user.put("../skills/a/SKILL.md", "a skill\n")
    user.put("old.sh", "echo old\n", 0o755)
    program = program_in(project, "options.js", """
        import assert from "node:assert/strict";
        import { run } from "@openai/agents";
        import { Manifest, SandboxAgent } from "@openai/agents/sandbox";
        import { Client } from "cordon-client";
        import { CordonSandboxClient } from "cordon-client/openai-agents";

        const [cwd, own] = [process.argv[2], await Client.connect()];
        const policy = { extends: "development", filesystem: { allow: [{ path: "~", access: "readwrite" }] } };
        const client = new CordonSandboxClient({ cwd, policy, client: own });
        const entries = {
          task: { type: "dir", children: { "go.sh": { type: "file", content: "echo $GREETING", permissions: 0o755 } } },
          skills: { type: "local_dir", src: `${cwd}/../skills` },
          "copy/secret": { type: "local_file", src: `${cwd}/../secret` },
        };
        const confined = new CordonSandboxClient({ cwd, client: own, timeoutMs: 60_000 });
        await assert.rejects(confined.create({ manifest: { entries } }), /cannot stat/);
        for (const manifest of [{ root: "/elsewhere" }, { users: [{ name: "u" }] },
                                { extraPathGrants: [{ path: "/x" }] },
                                { entries: { r: { type: "git_repo", repo: "a/b" } } }]) {
          await assert.rejects(client.create({ manifest }), /do not support/);
        }
        assert.deepEqual((await own.list()).sandboxes, []);
        const hasty = await client.create({ options: { timeoutMs: 50 } });
        assert.match(await hasty.execCommand({ cmd: "sleep 100", yieldTimeMs: 60_000 }), /cordon: .* timed out/);
        await hasty.close();

        const session = await client.create(new Manifest({ entries, environment: { GREETING: "hello" } }));
        await session.box.writeFile("/tmp/kept", "kept\\n");
        const result = await run(new SandboxAgent({ name: "a", model: "gpt-5" }), "go", { sandbox: { session } });
        const move = { type: "update_file", path: "old.sh", moveTo: "bin/new.sh", diff: "@@\\n-echo old\\n+echo new" };
        await session.createEditor().updateFile(move);
        const listed = await session.listDir({ path: "bin" });
        assert.deepEqual(listed, [{ name: "new.sh", path: "bin/new.sh", type: "file" }]);
        await session.close();
        assert.deepEqual((await own.list()).sandboxes, []);
        own.close();
        console.log(result.finalOutput);""")
    told = agent(
        program,
        ran=("exec_command", {"cmd": "task/go.sh; cat skills/a/* /tmp/kept ../secret copy/*", "yield_time_ms": 60_000}),
        poke=("apply_patch", {"type": "create_file", "path": "../outside", "diff": "+x\n"}))
    assert told["ran"].endswith("hello\na skill\nkept\ns3crets3cret") and (user.home / "outside").exists()
    assert user.host("test ! -e old.sh; bin/new.sh") == "new"


def test_a_run_goes_on_after_a_pause_for_approval(agent, project):
    program = program_in(project, "approval.js", """
        import { run, RunState } from "@openai/agents";
        import { SandboxAgent, shell } from "@openai/agents/sandbox";
        import { Client } from "cordon-client";
        import { CordonSandboxClient } from "cordon-client/openai-agents";

        const own = await Client.connect();
        const sandbox = { client: new CordonSandboxClient({ cwd: process.argv[2], client: own }) };
        const configureTools = (tools) => tools.map((tool) => ({ ...tool, needsApproval: async () => true }));
        const agent = new SandboxAgent({ name: "a", model: "gpt-5", capabilities: [shell({ configureTools })] });
        let result = await run(agent, "go", { sandbox });
        for (const isSerialized of [false, false, true]) {
          const state = isSerialized ? await RunState.fromString(agent, result.state.toString()) : result.state;
          state.approve(state.getInterruptions()[0]);
          result = await run(agent, state, { sandbox });
        }
        own.close();
        console.log(result.finalOutput);""")
    scripts = {"_": "echo kept | tee /tmp/f > f", "same": "cat /tmp/f", "new": "cat f /tmp/f"}
    told = agent(program, **{name: ("exec_command", {"cmd": script, "yield_time_ms": 60_000})
                             for name, script in scripts.items()})
    assert told["same"].endswith("kept\n") and "kept\n" in told["new"] and "/tmp/f: No such file" in told["new"]
