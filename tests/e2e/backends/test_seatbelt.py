"""The launch path of macOS, on Linux. Scripts stand in for sandbox-exec and log, so nothing here is confined."""

import http.server
import json
import os
import re
import shutil
import signal
import tempfile
import threading
from pathlib import Path

import pytest
from daemon import Daemon
from machine import Machine, Sleepers, eventually, rule
from test_terminal import Screen

SANDBOX_EXEC = r"""#!/bin/bash
printf '%s\0' "$@" > "${0%/*}/arguments"
env > "${0%/*}/variables"
while [[ $1 == -[Dp] ]]; do shift 2; done
UNDER_STAND_IN=1 exec "$@"
"""
LOG = """#!/bin/bash
echo $$ > "${0%/*}/log.pid"
echo "Filtering the log data using $5"
exec sleep 600
"""
# Writes to the log's output as the kernel would have it. Arguments: what was denied, and the sender's pid.
DENY = r"""#!/usr/bin/python3
import json, pathlib, sys
system = pathlib.Path(sys.argv[0]).parent
tag = (system / "arguments").read_text().split("\0")[1].removeprefix("P0=")
entry = {"processID": int(sys.argv[2]), "eventMessage": f"Sandbox: tool(9) deny(1) {sys.argv[1]}\n{tag}"}
with open(f"/proc/{(system / 'log.pid').read_text().strip()}/fd/1", "w") as log:
    print(json.dumps(entry), file=log)
"""


class Mac(Machine):
    def boxed(self, *flags):
        return [self.cordon, "run", "--backend", "seatbelt", *flags]

    def stand_in(self, name, script):
        return self.put(self.folder / "system" / name, script, 0o755)

    def seen(self, name):
        return (self.folder / "system" / name).read_text()


@pytest.fixture(scope="session")
def mac_programs(scratch):
    folder = scratch / "mac"
    folder.mkdir()
    for name in ("cordon", "cordond", "sandbox-helper"):
        Path(shutil.copy(Path(os.environ["CORDON_MAC_PROGRAMS"]) / name, folder)).chmod(0o755)
    folder.chmod(0o755)
    return folder


@pytest.fixture
def mac(scratch, mac_programs):
    machine = Mac(Path(tempfile.mkdtemp(dir=scratch)), mac_programs, False, None)
    machine.stand_in("sandbox-exec", SANDBOX_EXEC)
    machine.stand_in("log", LOG)
    yield machine
    machine.end()


class Origin(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"served {self.headers['Proxy-Authorization']}\n".encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def origin():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Origin) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_real_build_refuses_seatbelt_on_linux_even_beside_a_stand_in(user):
    user.put(user.folder / "system/sandbox-exec", SANDBOX_EXEC, 0o755)
    user.env["PATH"] = f"{user.folder}/system:/usr/bin:/bin"
    assert "needs macOS" in user.refuses("--backend", "seatbelt")
    assert user.works("echo ran") == "ran"


def test_a_command_gets_its_words_streams_and_status_and_sandbox_exec_none_of_its_secrets(mac):
    mac.env["KEPT"] = "a value"
    script = 'umask; pwd; cat; echo "$KEPT|$0" >&2; ls /proc/self/fd; exit 65'
    done = mac.run(["sh", "-c", 'umask 027; exec "$@" 7</dev/null 8</dev/null', "-",
                    *mac.boxed("--keep-fd", "7", "--report", "r.json"), "sh", "-c", script, "-p\n"], b"fed\n")
    assert (done.returncode, done.stderr) == (65, "a value|-p\n\n")
    assert done.stdout.split() == ["0027", str(mac.work), "fed", "0", "1", "2", "3", "7"]
    assert "a value" not in mac.seen("variables") and "umask" not in mac.seen("arguments")
    enforcement = json.loads((mac.work / "r.json").read_text())["enforcement"]
    assert enforcement["backend"] == "seatbelt" and "setsid" in str(enforcement["gaps"])
    assert not any(enforcement[layer] for layer in ("namespaces", "landlock", "seccomp", "capDrop"))


def test_a_request_may_be_larger_than_any_buffer(mac):
    done = mac.run(mac.boxed("sh", "-c", 'echo $#', "-", *["x" * 1000] * 1000))
    assert done.stdout == "1000\n"


def test_a_path_reaches_sandbox_exec_as_a_parameter_only(mac):
    name = mac.put('x") (allow default) ;\nx/f', "")
    mac.works("true", "--deny-read", name)
    arguments = mac.seen("arguments").split("\0")
    assert any(each.endswith("=" + name) for each in arguments)
    profile = arguments[arguments.index("-p") + 1]
    assert "(deny default" in profile and "allow default" not in profile and str(mac.work) not in profile


def test_exec_errors_are_told_from_exit_codes(mac):
    mac.put("plain", "", 0o644)
    for command, status, complains in ((["absent"], 127, True), (["./plain"], 126, True),
                                       (["sh", "-c", "exit 127"], 127, False), (["sh", "-c", "exit 71"], 71, False)):
        done = mac.run(mac.boxed(*command))
        assert (done.returncode, "cordon: " in done.stderr) == (status, complains), done


@pytest.mark.parametrize("script, cause", [
    ("#!/bin/sh\necho 'sandbox-exec: unbound variable' >&2; exit 65", "unbound variable"),
    ("#!/bin/sh\nexit 0", "without a word"),
    ("not a program", "Exec format error"),
    (SANDBOX_EXEC.replace("UNDER_STAND_IN=1 ", ""), "did not confine"),
], ids=["complains", "silent", "broken", "idle"])
def test_nothing_runs_unless_sandbox_exec_confines(mac, script, cause):
    mac.stand_in("sandbox-exec", script)
    assert cause in mac.refuses()


def test_what_macos_cannot_enforce_is_refused(mac):
    for keys, named in (({"namespaces": {"pid": True}}, "namespaces.pid"), ({"limits": {"processes": 9}}, "processes"),
                        ({"limits": {"memoryBytes": 1 << 30}}, "memoryBytes"),
                        ({"syscalls": {"onViolation": "kill"}}, "onViolation"),
                        ({"filesystem": {"guard": "broker"}}, "needs Linux")):
        assert named in mac.refuses(*mac.policy(**keys))
    assert "could overwrite" in mac.refuses("--allow-write", str(mac.programs))
    assert mac.works("ulimit -t", "--timeout", "100s", *mac.policy(limits={"cpuPercent": 50})) == "50"


def test_a_timeout_ends_every_group_of_the_session(mac):
    sleepers = Sleepers()
    done = mac.sh(f"trap '' TERM; {sleepers.command} & set -m; {sleepers.command} & wait", "--timeout", "1s")
    assert (done.returncode, sleepers.count()) == (124, 0)


def test_nothing_outlives_the_command_or_a_killed_cordon(mac):
    sleepers = Sleepers()
    mac.works(f"{sleepers.command} &")
    assert sleepers.count() == 0
    process = mac.background(f"{sleepers.command} & echo $TMPDIR > folder; echo up; wait")
    eventually(lambda: sleepers.count() == 1, "it sleeps")
    process.kill()
    log = Path(f"/proc/{mac.seen('log.pid').strip()}")
    eventually(lambda: sleepers.count() == 0 and not log.exists(), "the command and the log's reader are gone")
    mac.host('rmdir "$(cat folder)"')


def test_signals_are_passed_on_and_told_from_exit_codes(mac):
    process = mac.background("trap 'exit 7' USR1; echo up; while :; do sleep 0.05; done")
    process.send_signal(signal.SIGUSR1)
    assert process.wait(30) == 7
    assert [mac.report(script)["signal"] for script in ("kill -USR2 $$", "exit 140")] == ["SIGUSR2", None]
    probe = ["grep", "Sig[BI]", "/proc/self/status"]
    masks = mac.run(["sh", "-c", 'trap "" HUP; exec "$@"', "-", *mac.boxed(*probe)]).stdout.split()
    assert [int(mask, 16) & 0x7fffffff for mask in masks[1::2]] == [0, 1]


def test_the_command_has_its_own_terminal_with_job_control(mac):
    screen = Screen(mac)
    screen.enter("$C sh -c 'tty; stty size; stty raw -echo'")
    terminal, *size = screen.back_at_the_prompt().split()
    assert size == ["24", "80"] and f"={terminal}\0" in mac.seen("arguments")
    screen.enter("$C sh -c 'echo up; read word; echo got-$word; exec sleep 300'")
    screen.shows("up\r\n")
    screen.type("\x1a")
    screen.shows("Stopped")
    screen.shows("outer> ")
    screen.enter("fg")
    screen.type("it\n")
    screen.shows("got-it")
    screen.type("\x03")
    screen.back_at_the_prompt(130)
    os.close(screen.master)


def test_the_temporary_folder_is_private_and_removed_without_following_links(mac):
    mac.put("kept/file", "")
    folder = mac.works('cd "$TMPDIR"; test "$(stat -c %a .)" = 700; ln -s "$OLDPWD/kept" link; '
                       'mkdir -p a/b; touch a/b/c; chmod 0 a/b a; pwd')
    assert folder.startswith("/tmp/cordon-") and f"={folder}\0" in mac.seen("arguments")
    assert not Path(folder).exists() and (mac.work / "kept/file").exists()


def test_git_gets_its_settings_without_their_secrets(mac):
    mac.host("git config --global http.extraHeader 'Authorization: Bearer abc'")
    listed = mac.works("git config --global --list")
    assert "user.name=T" in listed and "abc" not in listed


def test_git_gets_its_cleaned_settings_from_a_config_folder_that_was_moved(mac):
    mac.host("mkdir -p ~/moved/git && mv ~/.gitconfig ~/moved/git/config && "
             "git config -f ~/moved/git/config http.extraHeader 'Authorization: Bearer abc'")
    mac.env["XDG_CONFIG_HOME"] = str(mac.home / "moved")
    listed = mac.works("git config --global --list")
    assert "user.name=T" in listed and "abc" not in listed


def test_the_proxies_serve_only_who_knows_the_sandboxs_password(mac, origin):
    def fetch(proxy):
        return mac.run(["curl", "-s", "-w", "%{http_code}", "-x", proxy, origin]).stdout

    def start(*flags):
        process = mac.background('echo up; echo $http_proxy $socks_proxy; read', *flags, stdin=-1)
        return process.stdout.readline().decode().split()

    http_proxy, socks_proxy = start("--allow-host", origin)
    arguments = mac.seen("arguments")
    other, _ = start("--allow-host", "example.test")
    password, others = (re.search(r":(\w{32})@", each)[1] for each in (http_proxy, other))
    assert password != others and password not in arguments
    assert fetch(other).endswith("403")
    for proxy, refusal in ((http_proxy, "407"), (socks_proxy, "000")):
        assert f'"localhost:{proxy.rsplit(":", 1)[1]}"' in arguments
        assert fetch(proxy) == "served None\n200"
        for wrong in (proxy.replace(password, others), proxy.replace(f"cordon:{password}@", "")):
            assert fetch(wrong).endswith(refusal)
    done = mac.sh("echo $http_proxy", "--debug", "--allow-host", origin)
    assert re.search(r":(\w{32})@", done.stdout)[1] not in done.stderr + mac.audit_log.read_text()


def test_ssh_is_led_through_the_proxy(mac, origin):
    host, port = origin.split(":")
    script = f"printf 'GET / HTTP/1.0\\r\\n\\r\\n' | $CORDON_CONNECT --connect {host} {port}"
    assert "served" in mac.works(script, "--allow-host", origin)
    mac.fails(f"git ls-remote ssh://{origin}/repository", "--quiet", "--allow-host", "example.test",
              because="not in allowedDomains")


def test_denials_come_from_the_system_log(mac):
    deny = mac.stand_in("deny", DENY)
    script = "; ".join(f"{deny} '{what}' {pid}" for what, pid in (
        (f"file-write-create {mac.home}/out", 0), (f"file-write-create {mac.home}/forged", 9),
        (f"file-write-data {mac.work}/.bashrc", 0), (f"file-write-data {mac.work}/a.key", 0),
        (f"file-read-data {mac.home}/private", 0), ("network-outbound remote:*:443", 0)))
    flags = mac.policy(filesystem={"deny": [rule("*.key", "write")]})
    violations = mac.report(script, *flags)["violations"]
    assert [(each["kind"], each["target"], each["hint"]) for each in violations] == [
        ("write", f"{mac.home}/out", f"--allow-write {mac.home}/out (create it first)"),
        ("write", f"{mac.work}/.bashrc", ""),
        ("write", f"{mac.work}/a.key", ""), ("socket", "network-outbound remote:*:443", "")]
    assert "protected name" in violations[1]["rule"] and "policy.json" in violations[2]["rule"]
    assert "read" in [each["kind"] for each in mac.report(script, "--trace")["violations"]]


def test_a_log_that_cannot_be_read_is_a_gap(mac):
    assert "not reported" not in str(mac.report("true")["enforcement"]["gaps"])
    mac.stand_in("log", "#!/bin/sh\necho 'log: Must be admin' >&2; exit 77")
    assert "denied paths are not reported: log: Must be admin" in mac.report("true")["enforcement"]["gaps"]


def test_an_excluded_command_runs_without_sandbox_exec(mac):
    flags = mac.policy(commands={"excluded": ["touch"], "allowUnsandboxed": True})
    assert mac.run(mac.boxed(*flags, "touch", "made")).returncode == 0
    assert (mac.work / "made").exists() and not (mac.folder / "system/arguments").exists()


def test_a_kept_sandbox_keeps_its_folder_and_leftovers_until_it_is_closed(mac, request):
    daemon = Daemon(mac)
    request.addfinalizer(daemon.end)
    rpc, sleepers = daemon.start().connect(), Sleepers()
    sandbox = rpc.open(policy={"extends": "development", "backend": "seatbelt"})
    folder = rpc.works(f"echo kept > $TMPDIR/f; {sleepers.command} & echo $TMPDIR", sandbox=sandbox).strip()
    assert rpc.sh("sleep 300", sandbox=sandbox, timeoutMs=200)["killReason"] == "timeout"
    assert rpc.works("cat $TMPDIR/f", sandbox=sandbox).strip() == "kept"
    assert sleepers.count() == 1
    rpc.call("close", sandbox=sandbox)
    assert sleepers.count() == 0
    eventually(lambda: not Path(folder).exists(), "the folder is gone")


def test_file_methods_and_terminals_go_through_sandbox_exec(mac, request):
    daemon = Daemon(mac)
    request.addfinalizer(daemon.end)
    rpc = daemon.start().connect()
    sandbox = rpc.open(policy={"extends": "development", "backend": "seatbelt"})
    assert rpc.call("writeFile", sandbox=sandbox, path="f", data="text")["size"] == 4
    assert "--enter" in mac.seen("arguments") and (mac.work / "f").read_text() == "text"
    assert rpc.call("readFile", sandbox=sandbox, path="f")["data"] == "text"
    assert rpc.works("stty size", sandbox=sandbox, terminal={"rows": 30, "columns": 100}) == "30 100"
