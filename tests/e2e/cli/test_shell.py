"""cordon-shell. This process is the agent, unless a test starts another. test_real_shell.py has the real ones."""

import json
import os
import shlex
import signal
import socket
import subprocess

import pytest
from machine import NEW_REPOSITORY, Sleepers, eventually
from screen import Screen

# Makes a call for each line, which is a list of the folder and the words.
AGENT = """import json, subprocess, sys
for line in sys.stdin:
    folder, *words = json.loads(line)
    done = subprocess.run(words, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    print(json.dumps([done.returncode, done.stdout, done.stderr]), flush=True)
"""


class Agent:
    def __init__(self, user, **options):
        self.user = user
        self.process = user.start(["python3", "-c", AGENT], stdin=subprocess.PIPE, **options)

    def call(self, *words, folder="."):
        self.process.stdin.write(json.dumps([str(self.user.work / folder), *words]).encode() + b"\n")
        self.process.stdin.flush()
        return subprocess.CompletedProcess(words, *json.loads(self.process.stdout.readline()))

    def sh(self, script, folder="."):
        return self.call("cordon-shell", "-c", script, folder=folder)

    def works(self, script, folder="."):
        done = self.sh(script, folder)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()


def sessions(user):
    store = user.audit_log.with_name("shells.json")
    return json.loads(store.read_text())["agents"] if store.exists() else []


def daemon_at(path):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        return int.from_bytes(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)[:4], "little")


def history(user):
    return json.loads(user.host("cordon history --json"))


@pytest.fixture(autouse=True)
def on_the_path(user):
    user.env["PATH"] = f"{user.programs}:/usr/bin:/bin"
    yield
    # They would last as long as this process.
    for session in sessions(user):
        if session["pid"] == os.getpid() and os.path.exists(session["socket"]):
            os.kill(daemon_at(session["socket"]), signal.SIGTERM)


@pytest.fixture
def agent(user):
    return Agent(user)


def test_every_form_runs_bash_inside_with_the_callers_path(user, agent):
    user.put("../secret", "s")
    script = 'echo "it\'s ${BASH_VERSION:+bash} $PATH"; cat ~/secret'
    for words in (["-c", script], ["-lc", script], ["-c", "-l", script], ["--login", "-c", "--", script], [script]):
        done = agent.call("cordon-shell", *words)
        assert (done.returncode, done.stdout) == (1, f"it's bash {user.env['PATH']}\n"), words
    assert agent.call("cordon-shell", "-ec", 'echo "$0 $1"; false; echo on', "name", "-l").stdout == "name -l\n"
    assert agent.sh("exit 7").returncode == 7 and agent.sh("").returncode == 0
    done = agent.call("cordon-shell", "touch", "ran")
    assert done.returncode == 125 and "one string" in done.stderr
    assert "usage: cordon-shell" in agent.call("cordon-shell", "--help").stdout


def test_input_and_output_pass_unchanged(user):
    data = bytes(range(256)) * 4096
    done = user.run(["cordon-shell", "cat"], data)
    assert (done.stdout.encode(errors="surrogateescape"), done.stderr) == (data, "")
    assert user.run(["cordon-shell"], b"echo read; touch ~/new").stdout == "read\n"
    assert not (user.home / "new").exists()


def test_calls_share_a_sandbox_that_ends_with_their_agent(user, agent):
    sleepers = Sleepers()
    agent.works(f"echo kept > /tmp/a; {sleepers.command} &> /dev/null &")
    assert agent.works("cat /tmp/a") == "kept"
    assert agent.call("sh", "-c", "cordon-shell 'cat /tmp/a'").stdout == "kept\n"
    assert agent.call("sh", "-c", "cordon-shell 'cat /tmp/a' 2>&1 | cat").stdout == "kept\n"
    eventually(sleepers.count, "it runs in the background")
    assert "No such file" in Agent(user).sh("cat /tmp/a").stderr

    first = sessions(user)[0]
    agent.process.kill()
    eventually(lambda: not sleepers.count() and not os.path.exists(first["socket"]), "all of it has ended")
    Agent(user).works("true")
    assert first not in sessions(user)


def test_parallel_first_calls_get_one_sandbox(user):
    assert user.host("for i in 1 2 3 4 5 6; do cordon-shell -c \"touch /tmp/$i\" & done; wait; "
                     "cordon-shell -c 'echo /tmp/?'; true") == " ".join(f"/tmp/{i}" for i in range(1, 7))
    assert len(sessions(user)) == 1


def test_killing_a_call_ends_only_that_call(user):
    sleepers = Sleepers()
    call = user.start(["cordon-shell", f"echo kept > /tmp/a; {sleepers.command}"])
    eventually(sleepers.count, "it runs")
    assert subprocess.run(["pgrep", "-P", str(call.pid)], capture_output=True, check=False).returncode == 1
    os.killpg(call.pid, signal.SIGKILL)
    eventually(lambda: not sleepers.count(), "it has ended")
    assert user.run(["cordon-shell", "cat /tmp/a"]).stdout == "kept\n"


def test_a_later_folder_neither_shrinks_nor_widens_the_workspace(user, agent):
    user.host("mkdir sub ../other ../hidden; cordon allow read ../other")
    assert agent.sh("touch ran", "..").returncode == 125
    agent.works("true")
    assert agent.works("touch ../above; pwd", "sub") == str(user.work / "sub")
    assert "denied: write" in agent.sh("touch new", "../other").stderr
    assert agent.sh("touch new", "../hidden").returncode == 125

    os.kill(daemon_at(sessions(user)[0]["socket"]), signal.SIGKILL)
    eventually(lambda: "has died" in agent.sh("touch new", "../other").stderr, "there is a new sandbox")
    agent.works("touch ../again", "sub")
    assert not list(user.home.glob("*/new")) and not (user.home / "ran").exists()
    Agent(user).works("touch new", "../other")


def test_a_model_that_chooses_the_first_folder_does_not_choose_the_workspace(user, agent):
    user.host("mkdir ../other")
    as_opencode = ["env", f"OPENCODE_PID={agent.process.pid}", "cordon-shell", "-c", "touch new"]
    assert agent.call(*as_opencode, folder="../other").returncode == 125
    assert agent.call(*as_opencode).returncode == 0 and not (user.home / "other/new").exists()


def test_saved_rules_apply_and_denials_and_held_changes_are_told(user, net, agent):
    user.host("mkdir ../out")
    fetch = "curl -s -o /dev/null -w '%{http_code}' http://a.ok.test/"
    done = agent.sh(f"echo kept > /tmp/a; {fetch}; echo {{}} > .mcp.json; touch ~/out/a")
    assert done.stdout == "403" and "cordon allow host a.ok.test" in done.stderr
    assert "1 change waits for your review: .mcp.json" in done.stderr and done.returncode == 1
    user.host("cordon allow host a.ok.test")
    assert agent.works(f"cat /tmp/a; {fetch}") == "kept\n200"

    user.host("cordon allow write ../out")
    done = agent.sh("touch ~/out/a")
    assert done.returncode == 0 and "this is a new sandbox" in done.stderr
    user.host("cordon allow --remove write ../out")
    assert agent.sh("touch ~/out/b").returncode == 1


def test_a_removed_rule_ends_what_ran_under_it_though_the_first_sandbox_lasts(user):
    server = user.start(["cordon-shell", "echo up; read -r"], stdin=subprocess.PIPE)
    assert server.stdout.readline() == b"up\n"
    sleepers = Sleepers()
    user.host("mkdir ../out; cordon allow write ../out")
    assert "keeps its rules" in user.run(["cordon-shell", f"{sleepers.command} &> /dev/null &"]).stderr
    eventually(sleepers.count, "it runs in the background")
    user.host("cordon allow --remove write ../out")
    assert "an earlier sandbox ends" in user.run(["cordon-shell", "true"]).stderr
    assert not sleepers.count() and user.run(["cordon-shell", "true"]).stderr == ""


def test_each_call_is_one_step_beside_a_call_that_lasts(user):
    server = user.start(["cordon-shell", "while read -r name; do touch $name; echo made; done"], stdin=subprocess.PIPE)

    def serve(name):
        server.stdin.write(name + b"\n")
        server.stdin.flush()
        assert server.stdout.readline() == b"made\n"
    serve(b"served")
    for script in ("touch a b", "touch c"):
        user.run(["cordon-shell", "-c", script])
    assert [(step["command"], [change["path"] for change in step["changes"]]) for step in history(user)[:2]] == [
        (["bash", "-c", "touch c"], ["c"]), (["bash", "-c", "touch a b"], ["a", "b"])]
    user.host("cordon undo")
    serve(b"later")
    assert sorted(os.listdir(user.work)) == ["a", "b", "later", "served"]


def test_nothing_runs_if_the_sandbox_cannot_start(user):
    user.host(f"mkdir ../../alone; cp {user.cordon} ../../alone/cordon-shell")
    done = Agent(user).call(str(user.folder / "alone/cordon-shell"), "touch ran")
    assert done.returncode == 125 and f'cannot start "{user.folder}/alone/cordond"' in done.stderr
    for name, value in (("CORDON_HELPER_PATH", "/nowhere"), ("XDG_STATE_HOME", "/dev/null"), ("CORDON_TOKEN", "x")):
        assert Agent(user, env={**user.env, name: value}).sh("touch ran").returncode == 125, name
    assert not (user.work / "ran").exists()
    Agent(user).works("touch ran")


def test_no_sandbox_reaches_the_socket_or_the_agents_keys(user):
    user.env.update(ANTHROPIC_API_KEY="made-up", ANTHROPIC_CUSTOM_HEADERS="x: made-up", PLAIN="passed")
    agent = Agent(user)
    done = agent.sh("env; cat /proc/*/environ; false")
    assert "PLAIN=passed" in done.stdout and "made-up" not in done.stdout and "--env" not in done.stderr
    connect = shlex.join(["python3", "-c", "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])",
                          sessions(user)[0]["socket"]])
    user.host(connect)
    assert "Error" in agent.sh(connect).stderr
    assert "Error" in user.sh(connect, "--allow-write", str(user.home)).stderr


def test_inside_a_sandbox_it_is_bash_under_that_sandboxs_rules(user):
    user.host("mkdir ../out")
    user.allows_only(["cordon-shell 'touch ~/out/a'"], ["cordon-shell -c 'touch ~/b'"], "--allow-write", "../out")
    assert sessions(user) == []


def test_a_holders_call_runs_under_its_token(user, daemon):
    token = user.host("cordon token create --policy read-only")
    holder = Agent(user, env={**user.env, "CORDON_TOKEN": token})
    assert holder.works("echo ran") == "ran" and holder.sh("touch a").returncode == 1


def test_on_a_terminal_it_is_interactive_and_follows_its_user_to_another_project(user):
    user.host("mkdir ../other")
    screen = Screen(user)
    screen.enter("cordon-shell")
    screen.type("echo $- $((6 * 7)); touch here ~/there; exit 3\n")
    assert "i" in screen.shows(" 42").split()[-1]
    screen.back_at_the_prompt(3)
    screen.enter("cd ../other; cordon-shell 'touch here'")
    screen.back_at_the_prompt()
    assert len(list(user.home.glob("*/here"))) == 2 and not (user.home / "there").exists()


def test_claude_codes_files_cannot_be_written(user):
    user.host(f"{NEW_REPOSITORY}; mkdir sub")
    user.put("../.claude/.credentials.json", "login")
    variables = user.put("../.claude/session-env/1/sessionstart-hook-0.sh", "")
    snapshot = user.put("../.claude/shell-snapshots/snapshot-bash-1.sh", "greet() { echo hello; }")
    user.env.update(CLAUDECODE="1", CLAUDE_CODE_SHELL_PREFIX="cordon-shell", CLAUDE_CODE_SESSION_ID="1")
    agent, folder_file = Agent(user), user.folder / "claude-1-cwd"

    def ask(command):
        folder_file.unlink(missing_ok=True)
        return agent.call("cordon-shell", f"source {snapshot} 2>/dev/null || true && : && eval {shlex.quote(command)} "
                                          f"< /dev/null && pwd -P >| {folder_file}")
    agent.call("env", f"CLAUDE_ENV_FILE={variables}", "cordon-shell", 'echo export WHO=you >> "$CLAUDE_ENV_FILE"')
    assert ask("greet; echo $WHO; cd sub").stdout == "hello\nyou\n"
    assert folder_file.read_text() == f"{user.work}/sub\n"
    assert "use cd again" in ask("mkdir -p node_modules/a; cd node_modules/a").stderr and not folder_file.exists()
    assert ask("cd $(mktemp -d)").returncode == 0 and not folder_file.exists()

    before = user.host("cd ~/.claude; find . -ls -type f -exec cat {} +")
    done = ask(f"cat ~/.claude/.credentials.json; for file in {snapshot} {variables} {folder_file} "
               "~/.claude/{rm-guard/rm,settings.json}; do echo planted >> $file; done; false")
    assert done.stdout == "" and not folder_file.exists()
    assert user.host("cd ~/.claude; find . -ls -type f -exec cat {} +") == before
