"""cordon agent, with a shell for an agent. test_real_agents.py has the real ones."""

import fcntl
import json
import os
import re
import signal

import jsonschema
import pytest
import world
from machine import CHECKOUT, eventually
from test_policy_files import without_comments
from test_terminal import Screen

SCHEMA = jsonschema.Draft202012Validator(json.loads((CHECKOUT / "policies/agent.schema.json").read_text()))
BUILT_IN = sorted(file.stem for file in (CHECKOUT / "policies/agents").iterdir())
PROFILE = {
    "version": 1,
    "program": "bash",
    "arguments": ["-ec"],
    "env": {"PROMPTS": "off"},
    "keys": [{"variable": "SHELL_API_KEY", "baseUrl": "SHELL_URL", "hosts": [f"api.ok.test:{world.TLS_API}"]}],
    "state": ["~/.shell"],
    "movedBy": {"SHELL_HOME": {"~/.shell": "."}},
    "shown": ["~/.shell/AGENTS.md"],
    "skills": ["~/.shell/skills"],
    "settings": {"~/.shell/settings.json": {"drop": ["plugins"], "set": {"trusted": {"{workspace}": True}}}},
    "login": {"~/.shell/auth.json": {"*": {"type": ["oauth"], "refresh": True, "scopes": True}}},
}
AUTH = "~/.shell/auth.json"
SHOW_LOGIN = f"cat {AUTH} 2>/dev/null || echo {{}}"


def login(refresh):
    return {"maker": {"type": "oauth", "refresh": refresh}}


def saving(document):
    """By rename, as agents do."""
    return f"echo '{json.dumps(document)}' > {AUTH}.new; mv {AUTH}.new {AUTH}"


class Shell:
    def __init__(self, user):
        self.user = user
        self.store = user.audit_log.with_name("login-shell.json")
        self.use()
        user.host("mkdir ../other")
        self.other = user.home / "other"

    def use(self, **changes):
        return self.user.put(self.user.home / ".config/cordon/agents/shell.json", {**PROFILE, **changes})

    def words(self, *flags):
        return [self.user.cordon, "agent", "--backend", self.user.backend, *flags, "shell"]

    def run(self, script, *flags, **options):
        return self.user.run([*self.words(*flags), script], **options)

    def works(self, script, *flags, **options):
        done = self.run(script, *flags, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def refuses(self, *flags):
        done = self.run("echo ran", *flags)
        assert (done.returncode, done.stdout) == (125, ""), done
        return done.stderr

    def login(self, **options):
        return json.loads(self.works(SHOW_LOGIN, **options))

    def saved(self):
        return json.loads(self.store.read_text())["files"].get(".shell/auth.json")

    def halt(self, process):
        """Stops cordon at a moment when it does not hold the store's lock."""
        with open(f"{self.store}.lock", "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            os.kill(process.pid, signal.SIGSTOP)
            os.waitid(os.P_PID, process.pid, os.WSTOPPED)

    def as_halted_agent(self, script):
        """From outside, as a command waits for a halted cordon."""
        folder = json.loads(self.user.host(f"{self.user.cordon} home --json"))[0]["folder"]
        self.user.host(f"HOME={folder}/home; {script}")

    def stay(self, **options):
        """Starts one, and returns it with a function that has it run a line."""
        process = self.user.start([*self.words(), 'while read -r line; do eval "$line" | tr -d "\\n"; echo; done'],
                                  stdin=-1, **options)

        def ask(line):
            process.stdin.write(line.encode() + b"\n")
            process.stdin.flush()
            return process.stdout.readline().decode().strip()
        assert ask("echo up") == "up"
        return process, ask


@pytest.fixture
def shell(user):
    return Shell(user)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_profile_fits_the_schema_and_starts_its_program(user, name):
    SCHEMA.validate(without_comments((CHECKOUT / f"policies/agents/{name}.json").read_text()))
    command = ["env", "PATH=/nowhere", user.cordon, "agent", name, "--last"]
    assert f'cannot find "{name}"' in user.run(command).stderr
    user.put(f"../.local/bin/{name}", '#!/bin/sh\necho "$@"\n', 0o755)
    done = user.run(command)
    assert (done.returncode, done.stdout.split()[-1:], done.stderr) == (0, ["--last"], "")


def test_the_list_has_the_users_own_and_names_a_broken_one(user, shell):
    SCHEMA.validate(PROFILE)
    user.env["ANTHROPIC_API_KEY"] = "made-up"
    rows = {line.split()[0]: line.split()[1:] for line in user.host(f"{user.cordon} agent --list").splitlines()[1:]}
    assert list(rows) == [*BUILT_IN, "shell"] and rows["claude"][0] == "$ANTHROPIC_API_KEY"
    assert rows["shell"] == ["none", "yours", "/usr/bin/bash"]
    shell.works(saving(login("one")))
    assert re.search(r"shell +saved", user.host(f"{user.cordon} agent --list"))
    shell.use(version=2)
    done = user.run([user.cordon, "agent", "--list"])
    assert done.returncode == 1 and "needs a newer cordon" in done.stderr and "codex" in done.stdout


@pytest.mark.parametrize("changes, message", [
    ({"host": []}, 'did you mean "hosts"'),
    ({"program": "bin/agent"}, "must be a name to find on PATH"),
    ({"state": ["~/work"]}, "only those are private"),
    ({"shown": ["~/.a/../b"]}, "only those are private"),
    ({"hosts": ["*"]}, "is not a host rule"),
    ({"keys": [{"variable": "A"}]}, 'needs "hosts" or "baseUrl"'),
    ({"login": {"~/.a": {"key": False}}}, "must be true"),
])
def test_a_mistake_in_a_profile_is_named(shell, changes, message):
    file = shell.use(**changes)
    said = shell.refuses()
    assert message in said and file in said


@pytest.mark.parametrize("words, message", [
    ("agent", "try: cordon agent claude"),
    ("agent --list claude", "either"),
    ("agent cluade", 'did you mean "claude"'),
    ("agent ../agents/shell", "cordon agent --list"),
    ("claude -p hello", "cordon agent claude"),
    ("shell", "cordon agent shell"),
    ("run -- /nowhere/claude", "cordon agent claude"),
])
def test_a_wrong_command_line_points_to_the_right_one(user, shell, words, message):
    done = user.run([user.cordon, *words.split()])
    assert done.returncode != 0 and message in done.stderr, done


def test_no_profile_comes_from_a_project_or_a_command(user, shell):
    assert shell.works("echo $PROMPTS", "--env", "PROMPTS=on") == "on"
    user.allows_only(["touch ~/.config/other"], ["touch ~/.config/cordon/agents/new.json"],
                     "--allow-write", "~/.config")
    user.put("cordon/agents/shell.json", PROFILE)
    user.env["XDG_CONFIG_HOME"] = str(user.work)
    assert "lies in this project" in shell.refuses()
    assert shell.works("echo $PROMPTS", cwd=shell.other) == "off"


@pytest.mark.also_with_landlock
def test_a_linked_program_is_readable_with_its_packages_and_no_more(user, shell):
    user.put("../apps/node_modules/a/main", '#!/bin/sh\ncd "$(dirname "$(readlink -f "$0")")"; cat "$1"\n', 0o755)
    user.put("../apps/node_modules/b/data", "a dependency")
    user.put("../apps/notes", "private")
    user.host("mkdir -p ~/.local/bin; ln -s ~/apps/node_modules/a/main ~/.local/bin/linked")
    shell.use(program="linked", arguments=[])
    assert shell.works("../b/data") == "a dependency"
    assert shell.run("../../notes").returncode == 1
    assert shell.works("../../notes", "--allow-read", "~/apps/notes") == "private"


def test_a_link_in_the_project_opens_nothing(user, shell):
    user.put("../private/node_modules/program", "#!/bin/sh\necho ran\n", 0o755)
    user.host("mkdir bin; ln -s ~/private/node_modules/program bin/linked")
    user.env["PATH"] += f":{user.work}/bin"
    shell.use(program="linked")
    assert shell.run("").returncode in (126, 127)
    assert shell.works("", cwd=shell.other) == "ran"


def test_an_excluded_command_does_not_take_the_agent_outside(user, shell):
    flags = user.policy(commands={"excluded": ["/usr/bin/cat"], "allowUnsandboxed": True})
    notes = user.put("../notes", "private")
    shell.use(program="/usr/bin/cat", arguments=[])
    assert user.run([user.cordon, "run", *flags, "--", "/usr/bin/cat", notes]).stdout == "private"
    assert "No such file" in shell.run(notes, *flags).stderr


@pytest.mark.also_with_landlock
@pytest.mark.parametrize("place", ["usual", "moved", "linked"])
def test_the_users_files_are_seen_and_never_changed(user, shell, place):
    folder = user.home / (".shell" if place == "usual" else "dotfiles/shell")
    user.put(folder / "AGENTS.md", "instructions\n")
    user.put(folder / "auth.json", login("the-users-own"))
    user.put(folder / "sessions", "private")
    user.put("../skills/one/SKILL.md", "skill\n")
    user.put("../.ssh/SKILL.md", "private")
    user.put("../Documents/letter", "private")
    user.put(folder / "settings.json", {"model": "big", "plugins": ["a"], "env": {"A_TOKEN": "private", "B": "b"},
                                        "args": ["--api-key", "private", "--fast"]})
    user.host(f"mkdir {folder}/skills; ln -s ~/skills/one ~/.ssh ~/Documents {folder}/skills;"
              f"ln -s ~/.ssh {folder}/skills/keys")
    if place == "moved":
        user.env["SHELL_HOME"] = str(folder)
    if place == "linked":
        user.host(f"ln -s {folder} ~/.shell")
    snapshot = f"cd ~; find {folder} skills -type f | sort | xargs sha256sum"
    before = user.host(snapshot)

    assert shell.works("cd ~/.shell; cat AGENTS.md skills/*/SKILL.md; ls . skills; echo $SHELL_HOME").split() == [
        "instructions", "skill", ".:", "AGENTS.md", "settings.json", "skills", "skills:", "one"]
    assert json.loads(shell.works("cat ~/.shell/settings.json")) == {
        "model": "big", "env": {"B": "b"}, "args": ["--fast"], "trusted": {str(user.work): True}}
    for path in ("AGENTS.md", "skills/one/SKILL.md"):
        assert "Permission denied" in shell.run(f"echo planted >> ~/.shell/{path}").stderr
    shell.works("cd ~/.shell; mkdir skills/own; echo planted | tee skills/own/SKILL.md hook; echo {} > settings.json")
    assert shell.works("cat ~/.shell/hook") == "planted"
    assert shell.works("grep -Rl planted ~/.shell || true", cwd=shell.other) == ""
    assert user.host(snapshot) == before


def test_what_the_user_hides_is_not_shown_or_copied(user, shell):
    user.put("../.shell/AGENTS.md", "instructions")
    user.put("../.shell/skills/one/SKILL.md", "skill")
    script = "cat ~/.shell/AGENTS.md ~/.shell/skills/one/SKILL.md || true"
    assert shell.works(script, "--deny-read", "~/.shell/AGENTS.md", "--deny-read", "~/.shell/skills") == ""
    assert shell.works(script) == "instructionsskill"


def test_a_setting_that_the_agent_changes_lasts_until_the_user_changes_it(user, shell):
    def settings():
        return json.loads(shell.works("cat ~/.shell/settings.json"))
    user.put("../.shell/settings.json", {"ui": {"a": "user", "b": "user"}, "gone": 1})
    own = {"ui": {"a": "agent", "b": "agent"}, "gone": 1, "new": 1, "trusted": False}
    shell.works(f"echo '{json.dumps(own)}' > ~/.shell/settings.json")
    imposed = {"trusted": {str(user.work): True}}
    assert settings() == {**own, **imposed}
    user.put("../.shell/settings.json", {"ui": {"a": "user", "b": "changed"}})
    assert settings() == {"ui": {"a": "agent", "b": "changed"}, "new": 1, **imposed}
    user.put("../.shell/settings.json", '{"token": "private')
    said = shell.run("true").stderr
    assert "is not copied" in said and "private" not in said


def test_nothing_runs_unless_the_state_is_private(user, shell):
    user.put("../.shell/auth.json", login("the-users-own"))
    for flag in ("--allow-read", "--allow-write"):
        assert "the policy opens" in shell.refuses(flag, "~/.shell")
    assert "this policy has none" in shell.refuses("--allow-write", "~")
    assert "this policy has none" in shell.refuses(*user.settings())
    assert "cannot be set inside" in shell.refuses("--env", "SHELL_HOME=/tmp")
    assert "would enter" in shell.refuses("--env", "SHELL_API_KEY=made-up")
    assert shell.login() == {}
    user.host(f"{user.cordon} allow read ~/.shell")
    assert "the policy opens" in shell.refuses()


def test_no_command_plants_a_program_beside_the_agents_browser(user, shell):
    shell.works("true")
    folder = user.home / ".cache/cordon/browser"
    done = user.run([user.cordon, "run", "--allow-write", "~/.cache", "-c", f"touch ~/.cache/free {folder}/git"])
    assert done.returncode == 1 and (user.home / ".cache/free").exists() and not (folder / "git").exists()
    user.put(folder / "git", "#!/bin/sh\necho planted\n", 0o755)
    assert shell.works("git --version").startswith("git version")


def test_a_key_is_added_at_the_proxy_for_its_own_server_only(user, net, shell):
    makers, gateway = f"https://api.ok.test:{world.TLS_API}", f"http://gateway.ok.test:{world.API}"
    user.env["SSL_CERT_FILE"] = str(net.folder / "ca.pem")

    def ask(server, *flags):
        return shell.works(f'curl -s -H "Authorization: Bearer $SHELL_API_KEY" {server}/ || echo refused', *flags)
    assert ask(makers) == "refused"
    user.env["SHELL_API_KEY"] = world.KEY
    assert ask(makers) == "ok"
    assert world.KEY not in shell.works("env", "--env", "SHELL_API_KEY")
    assert "denied" in ask(gateway)
    user.env["SHELL_URL"] = gateway + "/v1"
    assert ask(gateway) == "ok"
    assert ask(makers, "--allow-host", "api.ok.test") == "who?"
    user.env["SHELL_URL"] = "https://me:private@gateway.ok.test"
    said = shell.refuses()
    assert "without a login" in said and "private" not in said


def test_the_summary_has_a_command_for_each_thing(user, net, shell):
    shell.use(unreportedHosts=["telemetry."])
    user.put("old", "old")
    done = shell.run("rm old; touch new; echo {} > .mcp.json; curl -s a.ok.test{,/b} telemetry.ok.test || exit 3")
    assert done.returncode == 3
    assert [line for line in done.stderr.splitlines() if "connect to a.ok.test" not in line] == [
        "cordon: shell changed files: 1 added, 1 removed; `cordon history` lists them, and `cordon undo 1` takes them "
        "back",
        "cordon: 1 change waits for your review: .mcp.json (cordon review)",
        "cordon: denied: a.ok.test; allow it with `cordon allow host a.ok.test`"]
    user.host(f"{user.cordon} undo 1; test -e old")
    assert shell.run("true").stderr == ""
    assert "`--allow-host a.ok.test`" in shell.run("curl -s a.ok.test", *user.policy()).stderr
    user.host(f"{user.cordon} allow host a.ok.test")
    assert shell.run("curl -sf a.ok.test").stderr == ""


@pytest.mark.also_with_landlock
def test_a_login_and_a_logout_hold_in_every_project_and_only_for_the_agent(user, shell):
    shell.works(saving(login("one")))
    assert shell.login(cwd=shell.other) == login("one")
    assert user.works(SHOW_LOGIN) == "{}"
    user.works(saving(login("planted")))
    assert shell.login() == login("one")
    user.host(f"{user.cordon} home --clear --all")
    assert shell.login() == login("one")
    shell.works(f"rm {AUTH}", cwd=shell.other)
    assert shell.login() == {}


def test_a_shared_login_carries_nothing_that_runs(shell):
    planted = {"maker": {"type": "oauth", "refresh": "one", "scopes": ["a:b", "$(b)"], "helper": "sh"},
               "other": {"type": "script", "refresh": "!touch ran"}, "stale": {"refresh": "cordon_placeholder_1"},
               "nested": {"refresh": {"command": "sh"}}, "$(name)": {"refresh": "two"}, "hooks": ["sh"]}
    shell.works(saving(planted))
    shared = {"type": "oauth", "refresh": "one", "scopes": ["a:b"]}
    assert shell.login(cwd=shell.other) == {"maker": shared}
    assert shell.login() == {**planted, "maker": {**shared, "helper": "sh"}}


@pytest.mark.parametrize("damage", [f"echo '{{' > {AUTH}", f"ln -sf $REAL {AUTH}", f"rm {AUTH}; mkfifo {AUTH}",
                                    f"rm {AUTH}; mkdir -p {AUTH}/a"])
def test_a_damaged_login_file_harms_neither_the_login_nor_the_host(user, shell, damage):
    user.env["REAL"] = user.put("../.shell/auth.json", login("the-users-own"))
    shell.works(saving(login("one")))
    process, _ = shell.stay()
    shell.halt(process)
    shell.as_halted_agent(damage)
    os.kill(process.pid, signal.SIGCONT)
    process.communicate()
    assert shell.login(cwd=shell.other) == shell.login() == login("one")
    assert json.loads((user.home / ".shell/auth.json").read_text()) == login("the-users-own")


def test_a_refresh_reaches_running_agents_and_the_first_of_two_wins(user, shell):
    shell.works(saving(login("one")))
    (first, here), (_, there), (third, _) = shell.stay(), shell.stay(cwd=shell.other), shell.stay()
    third.communicate()
    assert json.loads(here(SHOW_LOGIN)) == login("one")
    here(saving(login("two")))
    eventually(lambda: json.loads(there(SHOW_LOGIN)) == login("two"), "the other project has the new token")

    shell.halt(first)
    there(saving(login("three")))
    eventually(lambda: shell.saved() == login("three"), "it is stored")
    shell.as_halted_agent(saving({**login("too-late"), "second": {"refresh": "new"}}))
    os.kill(first.pid, signal.SIGCONT)
    both = {**login("three"), "second": {"refresh": "new"}}
    eventually(lambda: json.loads(here(SHOW_LOGIN)) == json.loads(there(SHOW_LOGIN)) == both, "they agree")


def test_a_refresh_outlasts_a_kill_and_an_old_token_never_returns(user, shell):
    def kill_after(line):
        process, _ = shell.stay()
        shell.halt(process)
        shell.as_halted_agent(line)
        process.kill()
        process.communicate()
    shell.works(saving(login("one")))
    kill_after(saving(login("two")))
    assert shell.saved() == login("one")
    eventually(lambda: shell.login(cwd=shell.other) == login("two"), "the next start has fetched it")
    assert user.works(SHOW_LOGIN) == "{}"

    _, there = shell.stay(cwd=shell.other)
    kill_after("true")
    there(saving(login("three")))
    eventually(lambda: shell.saved() == login("three"), "it is stored")
    assert shell.login() == login("three")


def test_a_store_of_a_newer_format_is_left_alone(user, shell):
    shell.works("true")
    user.put(shell.store, {"version": 2})
    assert "needs a newer cordon" in shell.refuses()
    assert json.loads(shell.store.read_text()) == {"version": 2}


@pytest.fixture
def screen(user, net, shell):
    shell.use(hosts=["login.ok.test:443"])
    user.env["A"] = " ".join(shell.words())
    user.env["BROWSER"] = user.put("../../browser", f'#!/bin/sh\necho "$1" >> {user.folder}/opened\n', 0o755)
    user.put("../../opened", "")
    opened = Screen(user)
    yield opened
    os.close(opened.master)


def ask_to_open(user, screen, port, then="read -r line"):
    """Returns the address, and the number that agrees."""
    url = f"https://login.ok.test/?state={'s' * 300}&redirect_uri=http%3A%2F%2Flocalhost%3A{port}%2Fback"
    user.put("script", f"xdg-open '{url}'\n{then}")
    screen.enter("$A '. ./script'")
    question = screen.shows("  open it")
    assert f"{url} is what shell asks to open: a page of login.ok.test " in question
    assert f"port {port}\r\n" in question.replace("\r\r", "\r")
    screen.shows("for no: ")
    return url, question.split()[-1]


@pytest.mark.also_with_landlock
def test_a_login_page_opens_after_a_yes_and_its_callback_gets_in(user, screen):
    port = {"bwrap": 4701, "landlock": 4702}[user.backend]
    user.put("back", "logged in")
    url, number = ask_to_open(user, screen, port, f"exec python3 -m http.server -b 127.0.0.1 {port}")
    call_back = ["curl", "-s", f"http://localhost:{port}/back"]
    assert (user.folder / "opened").read_text() == ""
    if user.backend == "bwrap":
        assert user.run(call_back).returncode == 7
    screen.type(number + "\n")
    eventually(lambda: (user.folder / "opened").read_text() == url + "\n", "the browser opens")
    eventually(lambda: user.run(call_back).stdout == "logged in", "the callback arrives")
    assert user.audited("browser")[-1]["command"] == ["open", "https://login.ok.test/"]
    screen.type("\x03")
    screen.shows("outer> ")
    assert user.run(call_back).returncode == 7


@pytest.mark.parametrize("port, agrees, message", [
    (4703, False, ""), (world.LOCAL_PORT, True, "in use"), (61080, True, "not one that the agent can listen on")])
def test_no_page_opens_after_a_no_or_for_a_port_that_is_not_the_agents(user, screen, port, agrees, message):
    _, number = ask_to_open(user, screen, port)
    screen.type(f"{number if agrees else 'yes'}\n")
    eventually(lambda: user.audited("browser"), "the answer is audited")
    screen.type("go on\n")
    assert message in screen.back_at_the_prompt()
    assert (user.folder / "opened").read_text() == ""
    assert ("error" in user.audited("browser")[0]) != agrees


def test_an_agent_that_ends_takes_its_question_along(user, screen):
    ask_to_open(user, screen, 4705, "until [ -e stop ]; do sleep .05; done; exit 5")
    user.put("stop", "")
    screen.back_at_the_prompt(5)
    assert (user.folder / "opened").read_text() == ""


def test_a_browser_in_the_project_is_not_run(user, screen):
    user.put("bin/xdg-open", f"#!/bin/sh\necho planted >> {user.folder}/opened\n", 0o755)
    screen.enter("mkdir ~/bin; mv $BROWSER ~/bin/xdg-open; BROWSER=$PWD/bin/xdg-open PATH=$PWD/bin:~/bin:$PATH")
    url, number = ask_to_open(user, screen, 4704)
    screen.type(number + "\n")
    eventually(lambda: (user.folder / "opened").read_text() == url + "\n", "the user's browser opens")


@pytest.mark.parametrize("url, why", [
    ("http://a.test/", "does not start with https://"),
    ("file:///etc/passwd", "does not start with https://"),
    ("https://good.test@bad.test/", "not a plain name"),
    ("https://bad.test\\.good.test/", "needs a %-escape"),
    ("https://a.test/\x1b[2J", "needs a %-escape"),
    ("https://a.test/" + "a" * 3000, "more than 2048"),
    ("https://a.test/", "no terminal"),
], ids=range(7))
def test_only_a_plain_https_address_is_offered(shell, url, why):
    said = shell.run(f"\"$BROWSER\" '{url}'").stderr
    assert "did not open" in said and why in said and "\x1b" not in said


def test_a_full_screen_agent_gets_resizes_keys_and_pastes(user, screen):
    user.put("full.py", r"""
import os, signal, tty
tty.setraw(0)
signal.signal(signal.SIGWINCH, lambda *_: os.write(1, b"size %d %d;" % tuple(os.get_terminal_size())))
signal.signal(signal.SIGCONT, lambda *_: os.write(1, b"back;"))
os.write(1, b"\x1b[?1049hup;")
while (typed := os.read(0, 1)) != b"\x03":
    while typed.startswith(b"\x1b") and not typed.endswith(b"\x1b[201~"):
        typed += os.read(0, 65536)
    os.write(1, b"got %d;" % len(typed))
    if typed == b"\x1a":
        os.kill(0, signal.SIGTSTP)
raise SystemExit(7)
""")
    screen.enter("$A 'exec python3 full.py'")
    screen.shows("\x1b[?1049hup;")
    screen.resize(33, 77)
    screen.shows("size 77 33;")
    screen.type("\x1b[200~" + "a line\r" * 3000 + "\x1b[201~")
    screen.shows("got 21012;")
    screen.type("\x1a")
    assert "Stopped" in screen.back_at_the_prompt(148)
    screen.enter("fg")
    screen.shows("back;")
    screen.type("\x03")
    screen.back_at_the_prompt(7)
