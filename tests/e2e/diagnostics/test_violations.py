"""Every denial is recorded with who, what, why and what would allow it, and ordinary work records none."""

import json
import shlex

import pytest
from machine import NEW_REPOSITORY
from world import ECHO, FAR, LOCAL_PORT

pytestmark = [pytest.mark.also_with_landlock, pytest.mark.refusing]

WATCHED = {"write", "socket", "network", "syscall"}
DIAL = "python3 -Ic \"import socket; socket.socket(socket.AF_UNIX).connect('{}')\""
CHROOT = "python3 -Ic \"import os; os.chroot('.')\""


def listen(machine, *paths):
    """Sockets of the host's, until the test ends."""
    code = "import socket, sys, time\nheld = [socket.create_server(p, family=socket.AF_UNIX) for p in sys.argv[1:]]\n" \
           "print(flush=True); time.sleep(300)"
    server = machine.start(["python3", "-ISc", code, *paths])
    assert server.stdout.readline(), server.stderr.read()


def only(report):
    assert len(report["violations"]) == 1, report["violations"]
    return report["violations"][0]


def counts(report):
    return {each["target"]: each["count"] for each in report["violations"]}


@pytest.mark.parametrize("script, flags, kind, target, process, option", [
    ("echo > ~/out/new", [], "write", "{home}/out/new", "bash", "--allow-write"),
    ("mkdir ~/out/new", ["--allow-read", "~/out"], "write", "{home}/out/new", "mkdir", "--allow-write"),
    ("rm ~/out/f", ["--allow-read", "~/out"], "write", "{home}/out/f", "rm", "--allow-write"),
    ("echo >> ~/out/f", [], "write", "{home}/out/f", "bash", "--allow-write"),
    ("cat ~/out/f", ["--trace"], "read", "{home}/out/f", "cat", "--allow-read"),
    (DIAL.format("s"), [], "socket", "{home}/project/s", "python3", "--allow-socket"),
    (DIAL.format("../out/s"), [], "socket", "{home}/out/s", "python3", "--allow-socket"),
    (f": <> /dev/tcp/{FAR}/{ECHO}", [], "network", f"{FAR}:{ECHO}", "bash", "--allow-host"),
    (f": <> /dev/tcp/a.test/{ECHO}", ["--allow-host", "a.test:80"], "network", f"a.test:{ECHO}", "bash",
     "--allow-host"),
    ("curl -sf http://a.test/", ["--allow-host", "b.test"], "network", "a.test:80", "", "--allow-host"),
    ("curl -sf http://a.test/", [], "network", "a.test", "", "--allow-host"),
    (f": <> /dev/tcp/127.0.0.1/{LOCAL_PORT}", [], "network", f"localhost:{LOCAL_PORT}", "bash", "--allow-host"),
    (f"curl -sf 127.0.0.1:{LOCAL_PORT}", [], "network", f"localhost:{LOCAL_PORT}", "curl", "--allow-host"),
], ids=["create", "mkdir", "remove", "append", "read", "socket", "hidden-socket", "address", "port", "proxied",
        "no-network", "hosts-server", "hosts-server-without-waiting"])
def test_a_denial_is_described_and_its_hint_makes_the_command_work(
        either, started_network, script, flags, kind, target, process, option):
    started_network.move_in(either)
    either.host("mkdir ../out; touch ../out/f")
    if kind == "socket":
        listen(either, "s", "../out/s")
    report = either.report(script, *flags)
    violation = only(report)
    assert report["exitCode"] != 0 and violation["rule"] and kind in report["observed"]
    assert (violation["kind"], violation["target"], violation["process"]) == (
        kind, target.format(home=either.home), process)
    assert violation["hint"].startswith(option + " ")
    again = either.report(script, *flags, *shlex.split(violation["hint"]))
    assert (again["exitCode"], again["violations"]) == (0, [])


@pytest.mark.parametrize("script, flags, target, rule", [
    ("echo > .envrc", [], ".envrc", "protected"),
    ("echo > .git/hooks/pre-commit", [], ".git/hooks/pre-commit", "protect"),
    ("git init -q r; echo > r/.git/hooks/pre-commit", [], "r/.git/hooks/pre-commit", "hook"),
    ("echo > a.lock", ["--deny-write", "*.lock"], "a.lock", "--deny-write"),
    ("cat a", ["--deny-read", "a", "--trace"], "a", "--deny-read"),
    ("cat ~/.ssh/key", ["--trace"], "../.ssh/key", ""),
])
def test_what_no_allowance_would_open_names_its_rule_and_gets_no_hint(user, script, flags, target, rule):
    user.host(f"{NEW_REPOSITORY}; mkdir ../.ssh; touch ../.ssh/key")
    violation = only(user.report(script, *flags))
    assert violation["target"] == str((user.work / target).resolve())
    assert rule in violation["rule"] and "--allow" not in violation["hint"]
    assert user.report("echo > other; cat other", *flags)["violations"] == []


@pytest.mark.parametrize("script", ["mkdir -p ~/out/a/b", "echo >> ~/notes"])
def test_a_hint_names_no_more_than_the_hidden_path_that_was_met(user, script):
    user.host("mkdir ../out; touch ../notes")
    flag, path = shlex.split(user.report(script)["violations"][0]["hint"])
    assert path.startswith(f"{user.home}/")
    user.works(script, flag, path)


def test_a_port_that_is_closed_outside_too_is_no_denial(user, net):
    report = user.report("curl -s 127.0.0.1:9; : <> /dev/tcp/127.0.0.1/9")
    assert report["exitCode"] != 0 and report["violations"] == []


@pytest.mark.needs_namespaces
def test_waiting_for_a_server_inside_is_no_denial(user, net):
    dial = f"outcome(socket.create_connection, ('127.0.0.1', {LOCAL_PORT}))"
    assert len(user.report(user.python_script(dial))["violations"]) == 1
    served = f"{dial}; server = socket.create_server(('127.0.0.1', {LOCAL_PORT})); {dial}; server.close(); {dial}"
    assert user.report(user.python_script(served))["violations"] == []


def test_a_program_that_is_denied_by_name_gets_no_hint(user):
    done = user.run([*user.boxed("--deny-read", "/usr/bin/tac"), "tac", "a"])
    assert done.returncode == 126 and "--deny-read" in done.stderr and "allow with" not in done.stderr


def test_a_hidden_interpreter_is_named_with_its_installation(user):
    user.host("mkdir -p ../shell/{bin,lib} env; cp /bin/dash ../shell/bin; ln -s ~/shell/bin/dash env/sh")
    script = user.put("tool", f"#! {user.work}/env/sh -e\necho ran", 0o700)
    done = user.run([*user.boxed(), script])
    assert done.returncode in (126, 127) and f"; allow with --allow-read {user.home}/shell\n" in done.stderr
    assert user.run([*user.boxed("--allow-read", "~/shell"), script]).stdout == "ran\n"


def test_git_is_told_of_its_own_way_round(user):
    user.host("mkdir -p t/hooks; touch t/hooks/pre-commit")
    script = "GIT_TEMPLATE_DIR=$PWD/t git init -q $RANDOM"
    assert "--template=" in only(user.report(script))["hint"]
    user.works(f"{script} --template=")


def test_a_refused_system_call_is_named_and_only_an_unlisted_one_gets_a_hint(user):
    never = only(user.report(CHROOT))
    assert [never[key] for key in ("kind", "target", "process", "hint")] == ["syscall", "chroot", "python3", ""]
    script = "python3 -Ic \"import ctypes; exit(ctypes.CDLL(None).sethostname(None, -1) and ctypes.get_errno())\""
    unlisted = only(user.report(script))
    assert (unlisted["kind"], unlisted["target"]) == ("syscall", "sethostname")
    assert "syscalls.allow" in unlisted["rule"] and "sethostname" in unlisted["hint"]
    assert user.report(script, *user.policy(syscalls={"allow": ["sethostname"]}))["violations"] == []


def test_a_hint_survives_the_shell_whatever_the_path_holds(user):
    folder = user.home / "it's a $x; *"
    user.put(folder / "f", "")
    script = f"echo > {shlex.quote(str(folder))}/new"
    hint = only(user.report(script))["hint"]
    user.host(f"{user.cordon} run {hint} -c {shlex.quote(script)}")
    assert (folder / "new").exists()


def test_repeats_are_counted_across_processes_and_spellings(slow_box):
    script = "for n in 1 2 3; do echo > .envrc; (echo > ./.envrc); done; ln -s . here; echo > here/.envrc; : > .zshrc"
    assert counts(slow_box.report(script)) == {f"{slow_box.work}/.envrc": 7, f"{slow_box.work}/.zshrc": 1}


def test_a_flood_is_bounded_and_still_counted(either):
    done = either.sh("for n in {1..3000}; do echo > $n.no; done 2> /dev/null; echo > yes", "--deny-write", "*.no",
                     "--report", "../r.json")
    violations = json.loads((either.home / "r.json").read_text())["violations"]
    assert done.returncode == 0 and 0 < len(done.stderr.splitlines()) <= 10
    assert len(violations) < 300 and violations[-1]["kind"] == "limit"
    assert sum(each["count"] for each in violations) == 3000


def test_probes_of_absent_paths_are_left_out_and_crowd_nothing_out(user):
    user.host("touch ../there")
    report = user.report("for n in {1..2500}; do test -e ~/absent$n; done; cat ~/there; echo > .envrc", "--trace")
    assert f"{user.work}/.envrc" in counts(report) and not any("absent" in each for each in counts(report))
    assert list(counts(user.report("cat ~/absent ~/there", "--trace"))) == [f"{user.home}/there"]


def test_ignored_violations_are_still_denied(user):
    flags = user.policy(ignoreViolations={"*": [".zshrc"], "touch": [".envrc"], "npm": [".bashrc"]})
    report = user.report("touch .zshrc .envrc .bashrc allowed", *flags)
    assert list(counts(report)) == [f"{user.work}/.bashrc"]
    assert [each.name for each in user.work.iterdir()] == ["allowed"]


def test_the_summary_has_a_line_for_each_and_quiet_drops_only_that(either):
    either.host("mkdir ../out")
    script = "exec 2> /dev/null; echo > ~/out/f; echo > .envrc; echo > .envrc; :"
    first, second, saving = either.sh(script).stderr.splitlines()
    assert saving.endswith(f": cordon allow write {either.home}/out")
    assert first == f"cordon: denied: write {either.home}/out/f by bash (the home folder is hidden); " \
                    f"allow with --allow-write {either.home}/out"
    assert second.startswith(f"cordon: denied: write {either.work}/.envrc by bash (") and "2 times" in second
    done = either.sh(script, "--quiet", "--report", "../r.json")
    assert (done.returncode, done.stderr) == (0, "")
    assert len(json.loads((either.home / "r.json").read_text())["violations"]) == 2


def test_hostile_names_cannot_steer_the_terminal_or_forge_a_line(either):
    name = "\x1b[2J\ncordon: forged\r\x9b\u202e"
    done = either.sh(either.python_script(f"""
        open("/proc/self/comm", "w").write("\\x1b]0;x\\a\\nforged")
        for path in ({name!a}, b"\\xff\\xfe"):
            outcome(open, os.path.join(os.fsencode(os.environ["HOME"]), os.fsencode(path)), "w")
    """), "--report", "../r.json")
    lines = done.stderr.split("\n")[:-1]
    assert len(lines) == 2 and all(line.startswith("cordon: denied: ") and line.isprintable() for line in lines), lines
    text, raw = json.loads((either.home / "r.json").read_text())["violations"]
    assert text["target"] == f"{either.home}/{name}" and "base64" in raw["target"]


def test_each_kind_is_streamed_once_while_the_command_runs(user, rpc, net):
    user.host("touch ../f")
    listen(user, "s")
    denied = f"cat ~/f; echo > ~/new; {DIAL.format('s')}; {CHROOT}; : <> /dev/tcp/{FAR}/80"
    id = rpc.start(f"{denied}; read line; {denied}", stream=True, openStdin=True,
                   policy={"extends": "development", "trace": True})
    streamed = [rpc.notified("violation", request=id)["violation"] for _ in range(5)]
    assert sorted(each["kind"] for each in streamed) == sorted(WATCHED | {"read"}) and id not in rpc.answers
    rpc.call("write", request=id, close=True)
    assert rpc.result(id)["violations"] == [{**each, "count": 2} for each in streamed]
    assert rpc.seen("violation") == []


def test_a_denied_write_is_reported_by_each_run_of_a_kept_sandbox_that_tries_it(user, rpc):
    kept = rpc.open()
    for _ in range(2):
        assert counts(rpc.fails("echo > ../new", sandbox=kept)) == {f"{user.home}/new": 1}
        assert rpc.sh("echo > other", sandbox=kept)["violations"] == []


def test_observed_says_what_was_watched(either):
    either.host("touch ../f")
    mounts = either.policy(filesystem={"guard": "mounts"}, network={"allowedDomains": ["ok.test"]})
    for flags, guard, observed in (([], "broker", WATCHED), (["--trace"], "broker", WATCHED | {"read"}),
                                   (mounts, "mounts", {"network"})):
        report = either.report("cat ~/f; echo > ~/g", *flags)
        assert (report["enforcement"]["guard"], set(report["observed"]) - {"command"}) == (guard, observed)
        assert {each["kind"] for each in report["violations"]} == observed & {"read", "write"}
    assert "trace" in either.refuses(*mounts, "--trace")


@pytest.mark.needs_namespaces
def test_with_neither_broker_nor_proxies_hosts_are_not_said_to_be_watched(user):
    assert "network" not in user.report("true", *user.policy(filesystem={"guard": "mounts"}))["observed"]


def test_a_command_that_never_ran_has_no_guard(rpc):
    result = rpc.sh("true", policy={"extends": "development", "commands": {"blocked": ["bash"]}})
    assert (result["exitCode"], result["enforcement"]["guard"]) == (126, "")


@pytest.mark.parametrize("flags", [[], ["--trace"]], ids=["plain", "traced"])
@pytest.mark.parametrize("script", [
    f"{NEW_REPOSITORY}; git status; git checkout -qb b; git gc -q; git log; git clone -q . $(mktemp -d)",
    "echo > m.py; python3 -c 'import m, asyncio, getpass, sqlite3, tempfile; tempfile.TemporaryFile()'",
    "echo 'int main() {}' > m.c; cc m.c; ./a.out",
    "node -e 'require(\"os\").cpus(); require(\"child_process\").execSync(\"true\")'",
    "ls -l . /usr; id; mkdir -p $PWD/a/b ${TMPDIR:-/tmp}/a/b; cp -a a c; tar cf t c; tar xf t; ps;"
    "echo > /dev/null > /dev/stdout",
], ids=["git", "python", "cc", "node", "coreutils"])
def test_ordinary_work_reports_nothing(user, net, script, flags):
    report = user.report(f"set -e; {script}", *flags)
    assert report["exitCode"] == 0 and not report["violations"], str(report["violations"])
