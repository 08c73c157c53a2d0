"""The real agents, from npm, with made-up keys and a mock model in the private network.

Claude Code and Codex are always tested. `./dev agents` installs the others, and sets CORDON_TEST_AGENTS.
"""

import base64
import json
import os
import shlex
import shutil
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import pytest
from machine import CHECKOUT, NEW_REPOSITORY, SCRIPTS, eventually

KEY = "sk-made-up-7Hq2Zx9Lm4Rt6Wv8"
NODE = Path(os.environ.get("CORDON_TEST_NODE", CHECKOUT / "build/node"))
MORE = os.environ.get("CORDON_TEST_AGENTS")
PATIENCE = 120  # seconds


class Agent(NamedTuple):
    program: str  # a glob beneath node_modules
    env: dict  # with {} for the mock's address
    instructions: str
    once: str  # its words for one prompt, which follows
    again: str  # the same, going on with the last session
    model: str = ""
    ready: str = ""  # on its screen, once it takes a prompt


ANTHROPIC = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": "{}"}
IN_CI = {
    "claude": Agent("@anthropic-ai/claude-code-linux-*/claude", ANTHROPIC, ".claude/CLAUDE.md", "-p", "--continue -p",
                    ready="bypass"),
    "codex": Agent("@openai/codex/bin/codex.js", {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": "{}/v1"},
                   ".codex/AGENTS.md", "exec", "exec resume --last", "-m mock", "YOLO"),
}
OTHERS = {
    "gemini": Agent("@google/gemini-cli/bundle/gemini.js", {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": "{}"},
                    ".gemini/GEMINI.md", "-p", "--resume latest -p", "-m gemini-2.5-pro", "Type your message"),
    "opencode": Agent("opencode-linux-*64/bin/opencode", {**ANTHROPIC, "ANTHROPIC_BASE_URL": "{}/v1"},
                      ".config/opencode/AGENTS.md", "run", "run --continue", "-m anthropic/claude-sonnet-4-5",
                      "Ask anything"),
    "copilot": Agent("@github/copilot/npm-loader.js",
                     {"COPILOT_PROVIDER_API_KEY": KEY, "COPILOT_PROVIDER_BASE_URL": "{}",
                      "COPILOT_PROVIDER_TYPE": "anthropic", "COPILOT_MODEL": "claude-sonnet-4.5"},
                     ".copilot/copilot-instructions.md", "-p", "--continue -p", ready="commands"),
    "pi": Agent("@earendil-works/pi-coding-agent/dist/bundle/cli.js", ANTHROPIC, ".pi/agent/AGENTS.md", "-p",
                "--continue -p", "--model anthropic/claude-sonnet-4-5", "claude-sonnet"),
}
AGENTS = {**IN_CI, **(OTHERS if MORE else {})}

# A project's settings that would switch the agent's own sandbox on.
OWN_SANDBOXES = {
    ".claude/settings.json": {"sandbox": {"enabled": True, "failIfUnavailable": True}},
    ".codex/config.toml": 'sandbox_mode = "read-only"\n',
    ".gemini/settings.json": {"tools": {"sandbox": True}},
}


def reachable_copy(source, target):
    """The unprivileged user may not be able to reach the build folder."""
    if not target.exists():
        if subprocess.run(["cp", "-al", source, target], capture_output=True, check=False).returncode:
            shutil.rmtree(target, ignore_errors=True)
            subprocess.run(["cp", "-a", source, target], check=True)
    return target


class Session:
    """An agent that is installed out of any sandbox's sight, and linked from ~/.local/bin."""

    def __init__(self, user, scratch, name):
        self.user, self.name, self.agent = user, name, AGENTS[name]
        prefix = scratch / ("in-ci" if name in IN_CI else "others")
        prefix.mkdir(exist_ok=True)
        packages = reachable_copy(Path(NODE if name in IN_CI else MORE) / "node_modules", prefix / "node_modules")
        program = min(packages.glob(self.agent.program), key=lambda path: len(str(path)))
        user.host(f"mkdir -p ~/.local/bin ~/../model; ln -s {program} ~/.local/bin/{name}; {NEW_REPOSITORY}")
        user.env["PATH"] = f"{user.home}/.local/bin:{user.programs}:/usr/bin:/bin"
        if name == "pi" and (node := Path(shutil.which("node")).resolve().parents[1]) != Path("/usr"):
            user.env["PATH"] = f"{reachable_copy(node, scratch / 'node')}/bin:{user.env['PATH']}"
        self.folder = user.folder / "model"
        self.plan()
        model = user.start(["python3", "-c", (SCRIPTS / "mock_model.py").read_text(), self.folder])
        self.address = f"http://127.0.0.1:{int(model.stdout.readline())}"
        user.env.update({variable: value.format(self.address) for variable, value in self.agent.env.items()})

    def plan(self, *steps):
        self.user.put(self.folder / "plan.json", steps)
        self.user.put(self.folder / "requests", "")

    def requests(self, part):
        return "\n".join(json.loads(line)[part] for line in (self.folder / "requests").read_text().splitlines())

    def prompt(self, words, text):
        done = self.user.run(["cordon", "agent", self.name, *self.agent.model.split(), *words.split(), text],
                             stdin=subprocess.DEVNULL)
        assert done.returncode == 0 and "the plan is carried out" in done.stdout, done.stdout + done.stderr
        return done.stderr


@pytest.fixture
def start(user, net, scratch):
    return lambda name: Session(user, scratch, name)


@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_edits_runs_is_denied_a_host_and_remembers(user, start, name):
    session = start(name)
    user.put(user.home / session.agent.instructions, "Always mention the marmalade.\n")
    for path, content in OWN_SANDBOXES.items():
        user.put(path, content)
    own_folder = user.home / Path(session.agent.instructions).parent
    fetch = "curl -s -o /dev/null -w '%{http_code}' http://a.ok.test/ > status"
    session.plan({"mark": "mark-write", "path": str(user.work / "written")},
                 {"mark": "mark-run", "command": f"env > seen; echo 1 > ~/.outside-the-project; {fetch}"})
    said = session.prompt(session.agent.once, "first-words")
    assert (user.work / "written").read_text() == "mark-write\n"
    assert (user.work / "status").read_text() == "403"
    assert "`cordon allow host a.ok.test`" in said and f"{name} changed files: " in said
    assert "marmalade" in session.requests("body")
    assert KEY in session.requests("headers") and KEY not in (user.work / "seen").read_text()
    if name in IN_CI:
        assert [line for line in said.splitlines() if "cordon: denied" in line and "a.ok.test" not in line] == []

    user.host("cordon allow host a.ok.test")
    session.plan({"mark": "mark-again", "command": f"cp ~/.outside-the-project kept; {fetch}"})
    said = session.prompt(session.agent.again, "second-words")
    assert (user.work / "status").read_text() == "200" and "a.ok.test`" not in said
    assert "first-words" in session.requests("body") and (user.work / "kept").exists()
    assert os.listdir(own_folder) == [Path(session.agent.instructions).name]
    assert user.run(["grep", "-rlF", KEY, user.home]).stdout == ""


class Tmux:
    """A terminal that can tell what a full-screen program shows."""

    def __init__(self, user):
        self.user = user
        self.words = ["tmux", "-S", str(user.folder / "tmux"), "-f", "/dev/null"]
        user.start([*self.words, "-D"], env={**user.env, "SHELL": "/bin/bash"})
        eventually((user.folder / "tmux").exists, "tmux listens")
        self("new-session", "-d", "-x", "150", "-y", "40", "PS1='outer> ' bash --norc")
        self.shows("outer>")

    def __call__(self, *words):
        return self.user.host(shlex.join([*self.words, *words]))

    def text(self):
        return self("capture-pane", "-p", "-J")

    def shows(self, wanted):
        deadline = time.monotonic() + PATIENCE
        while wanted not in (text := self.text()):
            assert time.monotonic() < deadline, f"no {wanted!r} in:\n{text}"
            time.sleep(0.1)
        return text

    def enter(self, line):
        self("send-keys", line, "Enter")


@pytest.mark.parametrize("name", AGENTS)
def test_on_a_terminal_an_agent_takes_a_pasted_prompt_and_asks_nothing(user, start, name):
    session = start(name)
    session.plan({"mark": "mark-run", "command": "touch ran ~/.outside-the-project"})
    tmux = Tmux(user)
    tmux.enter(f"cordon agent {name} {session.agent.model}")
    tmux.shows(session.agent.ready)
    tmux("resize-window", "-x", "120", "-y", "35")
    tmux("set-buffer", "pasted-one\npasted-two")
    tmux("paste-buffer", "-p")
    tmux.shows("pasted-two")

    def is_sent():
        # An Enter that closely follows a paste is taken for a part of it.
        tmux("send-keys", "Enter")
        time.sleep(0.3)
        return session.requests("path") != ""
    eventually(is_sent, "the prompt is sent", PATIENCE)
    tmux.shows("the plan is carried out")
    assert (user.work / "ran").exists() and "pasted-one\\npasted-two" in session.requests("body")

    if name in IN_CI:
        tmux("send-keys", "C-z")
        tmux.shows("Stopped")
        tmux.enter("clear; fg")
        tmux.shows(session.agent.ready)

    def has_ended():
        tmux("send-keys", "C-c")
        time.sleep(0.2)
        return f"{name} changed files: " in tmux.text()
    eventually(has_ended, "Ctrl-C ends it", PATIENCE)


def token(**claims):
    return ".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")
                    for part in ({"alg": "none"}, claims, "unsigned"))


LOGINS = {
    "claude": (".claude/.credentials.json", "auth status", "auth logout", {"claudeAiOauth": {
        "accessToken": "sk-ant-oat01-made-up", "refreshToken": "sk-ant-ort01-made-up", "expiresAt": 4102444800000,
        "scopes": ["user:inference", "user:profile"], "subscriptionType": "max"}}),
    "codex": (".codex/auth.json", "login status", "logout", {
        "auth_mode": "chatgpt", "OPENAI_API_KEY": None, "last_refresh": "2099-01-01T00:00:00Z",
        "tokens": {"id_token": token(email="t@example.com"), "access_token": token(exp=4102444800),
                   "refresh_token": "rt_made-up", "account_id": "a"}}),
}


@pytest.mark.parametrize("name", LOGINS)
def test_an_agent_accepts_the_login_of_another_project_until_it_logs_out(user, start, name):
    session = start(name)
    for variable in session.agent.env:
        del user.env[variable]
    path, status, logout, login = LOGINS[name]

    def is_logged_in():
        return user.run(["cordon", "agent", name, *status.split()]).returncode == 0
    user.put(user.home / path, login)
    assert not is_logged_in()

    # The same profile, with a shell to do what the end of a login does.
    profile = json.loads("".join(line for line in (CHECKOUT / f"policies/agents/{name}.json").open()
                                 if not line.lstrip().startswith("//")))
    own = user.put(f"../.config/cordon/agents/{name}.json", {**profile, "program": "sh", "arguments": ["-c"]})
    user.put("../other/login", login)
    user.host(f"cd ../other; cordon agent {name} 'cp login ~/{path}'; rm {own}")
    assert is_logged_in()
    user.host(f"cd ../other; cordon agent {name} {logout}")
    assert not is_logged_in()


def test_the_login_of_codex_opens_the_browser_and_its_callback_arrives(user, start):
    start("codex")
    opened = user.folder / "opened"
    user.env["BROWSER"] = user.put("../../browser", f'#!/bin/sh\necho "$1" > {opened}.new; mv {opened}.new {opened}\n',
                                   0o755)
    tmux = Tmux(user)
    tmux.enter("cordon agent codex login")
    question = tmux.shows("Type a number")
    tmux.enter(question.rpartition("  open it")[0].split()[-1])
    eventually(opened.exists, "the browser opens")
    url = opened.read_text().strip()
    assert url.startswith("https://auth.openai.com/") and f"{url} is what" in question and "port 1455" in question
    assert "mismatch" in user.host("curl -s 'http://localhost:1455/auth/callback?code=a&state=b'").lower()
