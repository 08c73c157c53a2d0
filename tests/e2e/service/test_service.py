"""The daemon's life, who may call it, and when `cordon run` does."""

import json
import os
import signal
import socket
import stat
import subprocess

import pytest
from daemon import BAD_TOKEN, NOT_OWNER, PATIENCE, SHUTTING_DOWN
from machine import Sleepers, eventually, rule
from network import LOGIN
from world import FAR, PARENT

DEEPER = ["unshare", "--map-current-user", "--pid", "--fork", "--kill-child"]

# Prints the error's code, or 0 for a result.
CALLER = """import json, os, socket
sock = socket.socket(socket.AF_UNIX)
sock.connect("link.sock")
try:
    sock.sendall(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "run",
                             "params": {"argv": ["touch", "ran"], "cwd": os.getcwd()}}).encode() + b"\\n")
except BrokenPipeError:
    pass
print(json.loads(sock.makefile().readline()).get("error", {}).get("code", 0))
"""

LISTENER = """import os, select, socket, sys
path = os.environ["CORDON_SOCKET"]
os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
os.umask(0o177)
sock = socket.socket(socket.AF_UNIX)
sock.bind(path)
os.umask(0o022)
sock.listen()
"""
ACTIVATOR = LISTENER + """select.select([sock], [], [])
assert sock.fileno() == 3
sock.set_inheritable(True)
os.execve(sys.argv[1], sys.argv[1:], {**os.environ, "LISTEN_FDS": "1", "LISTEN_PID": str(os.getpid())})
"""
IMPOSTOR = LISTENER + """print(flush=True)
print(len(sock.accept()[0].recv(100)))
os.unlink(path)
"""


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_the_socket_and_its_folder_are_private_whatever_the_umask(unstarted_daemon):
    daemon = unstarted_daemon.start(umask=0)
    assert (mode(daemon.socket.parent), mode(daemon.socket)) == (0o700, 0o600)


def test_the_socket_is_in_the_runtime_folder_by_default(user, unstarted_daemon):
    user.host("mkdir -m 700 ~/runtime")
    del user.env["CORDON_SOCKET"]
    user.env["XDG_RUNTIME_DIR"] = str(user.home / "runtime")
    unstarted_daemon.spawn()
    eventually(lambda: user.run([user.cordon, "status"]).returncode == 0, "it answers")
    assert (user.home / "runtime/cordon/rpc.sock").is_socket()


def test_a_folder_that_others_can_enter_is_refused(user, unstarted_daemon):
    folder = unstarted_daemon.socket.parent
    user.host(f"mkdir -m 711 {folder}")
    done = user.run([user.cordond])
    assert done.returncode != 0 and str(folder) in done.stderr and not unstarted_daemon.socket.exists()
    folder.chmod(0o700)
    unstarted_daemon.start()


def test_a_path_that_cannot_be_a_socket_is_refused_and_left_alone(user, unstarted_daemon):
    path = unstarted_daemon.socket
    user.host(f"mkdir -m 700 {path.parent}; echo keep > {path}")
    for bad in (path, path.with_name("x" * 108)):
        done = user.run(["env", f"CORDON_SOCKET={bad}", user.cordond])
        assert done.returncode != 0 and str(bad) in done.stderr
    assert path.read_text() == "keep\n"


def test_a_second_daemon_refuses_to_start_and_harms_nothing(user, daemon):
    done = user.run([user.cordond])
    assert done.returncode != 0 and "already" in done.stderr
    assert daemon.call("status")["pid"] == daemon.process.pid


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_stop_cancels_runs_and_answers_their_callers(user, daemon, rpc, number):
    sleepers = Sleepers()
    rpc.works(f"{sleepers.command} &", sandbox=rpc.open(name="web"))
    runs = [rpc.start(sleepers.command), rpc.start(sleepers.command, sandbox="web"),
            rpc.background(f"trap 'echo told' TERM; setsid {sleepers.command} & echo up; while :; do wait; done")]
    cli = user.background(f"echo up; {sleepers.command}", "--report", "r.json")
    eventually(lambda: sleepers.count() == 5, "all run")
    daemon.send_signal(number)
    rpc.shows(runs[-1], "told")
    rpc.refuses(SHUTTING_DOWN, "run", argv=["true"], cwd=rpc.cwd)
    assert [rpc.result(id)["killReason"] for id in runs] == ["cancelled"] * 3
    assert cli.wait(30) != 0 and json.loads((user.work / "r.json").read_text())["killReason"] == "cancelled"
    assert daemon.process.wait(30) == 0 and sleepers.count() == 0 and not daemon.socket.exists()
    assert len(user.audited("run")) == 5


def test_a_client_that_never_reads_cannot_keep_the_daemon_alive(daemon, rpc):
    rpc.background("yes")
    daemon.connect().works("true")
    assert daemon.stop() == 0


def test_nothing_survives_kill_9_and_the_stale_socket_is_replaced(user, daemon, rpc):
    sleepers = Sleepers()
    both = f"setsid {sleepers.command} & echo up; {sleepers.command}"
    rpc.start(both)
    rpc.start(both, sandbox=rpc.open(name="web"))
    cli = user.background(both)
    eventually(lambda: sleepers.count() == 6, "all run")
    daemon.stop(signal.SIGKILL)
    assert cli.wait(30) == 137 and rpc.receive() is None
    eventually(lambda: sleepers.count() == 0, "all are gone")
    assert daemon.socket.is_socket()
    user.works("true")
    assert daemon.start().call("list") == {"sandboxes": [], "runs": []}


def test_socket_activation_serves_the_first_caller_and_announces_readiness(user, unstarted_daemon):
    daemon, path = unstarted_daemon, user.folder / "notify"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(path))
        manager.settimeout(PATIENCE)
        path.chmod(0o666)
        daemon.start("env", f"NOTIFY_SOCKET={path}", "python3", "-ISc", ACTIVATOR)
        assert b"READY=1" in manager.recv(4096).split(b"\n")
        seen = daemon.connect().works("echo $NOTIFY_SOCKET $LISTEN_FDS $LISTEN_PID; ls /proc/$$/fd; :")
        assert seen.split() == ["0", "1", "2"]
        user.works("true")
        assert daemon.count("runsStarted") == 2 and daemon.stop() == 0
    assert daemon.socket.is_socket(), "it is the service manager's to remove"


def test_systemds_second_socket_is_for_token_holders(user, unstarted_daemon):
    second = """select.select([sock], [], [])
tokens = socket.socket(socket.AF_UNIX)
tokens.bind(path + ".tokens")
tokens.listen()
tokens.set_inheritable(True)"""
    activator = ACTIVATOR.replace("select.select([sock], [], [])", second).replace('FDS": "1"', 'FDS": "2"')
    daemon = unstarted_daemon.start("python3", "-ISc", activator)
    daemon.stranger().refuses(BAD_TOKEN, "status")
    daemon.holder(daemon.call("createToken", cwd=str(user.work))["token"]).works("true")
    assert daemon.stop() == 0 and daemon.token_socket.is_socket()


@pytest.mark.parametrize("confined", ["sandbox", "helper", "pid namespace"])
def test_a_confined_caller_is_not_the_owner_even_if_it_reaches_the_socket(user, daemon, confined):
    user.host(f"ln {daemon.socket} link.sock")
    allow = [rule("/usr", "execute"), rule("/etc", "read"), rule(user.work, "readwrite")]
    helper_policy = user.put("../helper.json", {"filesystem": {"allow": allow}, "network": "unrestricted"})
    before = {"sandbox": user.boxed(*user.policy(network={"allowAllUnixSockets": True})),
              "helper": [user.helper, "--policy-file", helper_policy, "--"], "pid namespace": DEEPER}[confined]
    done = user.run([*before, "python3", "-Ic", CALLER])
    assert done.stdout == f"{NOT_OWNER}\n", done.stderr
    assert daemon.count("callersRefused") == 1 and not (user.work / "ran").exists()
    assert user.run(["python3", "-Ic", CALLER]).stdout == "0\n" and (user.work / "ran").exists()


def test_only_the_daemons_own_user_is_served(user, daemon):
    """Run as root, the tests are another user, and one whom the socket's mode does not stop."""
    user.host(f"ln {daemon.socket} link.sock")
    is_owner = os.geteuid() == daemon.socket.stat().st_uid
    done = subprocess.run(["python3", "-Ic", CALLER], cwd=user.work, env=user.env, capture_output=True, check=True)
    assert (int(done.stdout), (user.work / "ran").exists()) == (0 if is_owner else NOT_OWNER, is_owner)


def test_cordon_sends_nothing_to_a_listener_that_is_confined(user, unstarted_daemon):
    for before, trusted in ((DEEPER, False), ([], True)):
        listener = user.start([*before, "python3", "-ISc", IMPOSTOR])
        assert listener.stdout.readline()
        user.works("true")
        assert (int(listener.stdout.read()) > 0) == trusted and listener.wait(30) == 0


def test_the_socket_and_the_audit_log_are_hidden_whatever_the_policy_allows(user, daemon, rpc):
    rpc.works("true")
    user.host("echo visible > ~/beside")
    look = f"cat ~/beside {user.audit_log}; test -S {daemon.socket} && echo socket; " \
           f"rm -f {daemon.socket} {user.audit_log}; echo forged >> {user.audit_log}; " \
           f"mv {daemon.socket.parent} ~/a; mv ~/.local/state ~/b; :"
    allow = [rule(path, "readwrite") for path in (user.folder, daemon.socket.parent, user.audit_log.parent)]
    for allowed in (allow[:1], allow):
        flags = user.policy(filesystem={"allow": allowed}, network={"allowAllUnixSockets": True})
        seen = [user.sh(look, *flags).stdout, user.sh(look, *flags, "--no-daemon").stdout,
                rpc.sh(look, policy=flags[1], env={"HOME": str(user.home), "XDG_STATE_HOME": "/none"})["stdout"],
                rpc.sh(look, sandbox=rpc.open(policy=flags[1]))["stdout"]]
        assert seen == ["visible\n"] * 4
    assert daemon.socket.is_socket() and len(user.audited("run")) == 9


def test_cordon_run_uses_the_daemon_unless_told_not_to(user, daemon):
    with_it = user.sh("true", "--debug").stderr
    assert daemon.count("runsStarted") == 1
    without = user.sh("true", "--debug", "--no-daemon").stderr
    assert daemon.count("runsStarted") == 1 and "cordond" in with_it and with_it != without


def test_cordon_run_needs_no_daemon_and_says_nothing_of_it(user, unstarted_daemon):
    done = user.sh("echo ran")
    assert (done.returncode, done.stdout, done.stderr) == (0, "ran\n", "")


def test_a_daemon_that_does_not_answer_is_passed_over_and_the_command_runs_once(user, daemon):
    daemon.send_signal(signal.SIGSTOP)
    try:
        user.works("echo ran >> count")
    finally:
        daemon.send_signal(signal.SIGCONT)
    eventually(lambda: daemon.count("connections") == 1, "it has caught up")
    assert daemon.count("runsStarted") == 0 and user.host("cat count") == "ran"


@pytest.mark.parametrize("namespace, setup, script", [
    ("--mount", "mount -t tmpfs none sub; echo mine > sub/f", "grep mine sub/f"),
    ("--net", ":", 'test "$(readlink /proc/self/ns/net)" = "$NET"')])
def test_a_caller_in_other_surroundings_hosts_the_run_itself(user, daemon, namespace, setup, script):
    flags = user.policy(network="unrestricted")
    outer = f'mkdir sub; {setup}; NET=$(readlink /proc/self/ns/net) exec setpriv --ambient-caps=-all "$@"'
    done = user.run(["unshare", "--map-current-user", "--keep-caps", namespace, "sh", "-ec", outer, "sh",
                     *user.boxed(*flags, "-c", script)])
    assert done.returncode == 0 and daemon.count("runsStarted") == 0, done.stderr


def test_the_command_gets_the_callers_state_and_none_of_the_daemons(user, unstarted_daemon):
    daemon = unstarted_daemon.start("env", "--ignore-signal=USR2", "DAEMONS_OWN=1", umask=0o077)
    probe = "pwd; umask; ulimit -Sn; ulimit -Hn; ulimit -f; nice; echo $MINE$DAEMONS_OWN; cat - /dev/fd/7; " \
            "echo err >&2; ulimit -a; grep -E 'Cpus_allowed_list|SigIgn|SigBlk' /proc/self/status; env | sort"
    user.put("sub/probe", probe)
    user.put("sub/seven", "seven\n")
    caller = "cd sub; umask 002; ulimit -Sn 300; ulimit -Hn 400; ulimit -f 5000; trap '' HUP; echo fed | MINE=mine " \
             f"nice -n 3 taskset -c {min(os.sched_getaffinity(0))} {user.cordon} run --keep-fd 7 %s bash probe " \
             "7<seven 2>&1"
    through, direct = user.host(caller % ""), user.host(caller % "--no-daemon")
    assert through.split("\n")[:10] == [f"{user.work}/sub", "0002", "300", "400", "5000", str(min(os.nice(0) + 3, 19)),
                                        "mine", "fed", "seven", "err"]
    assert through == direct and daemon.count("runsStarted") == 1


def test_the_callers_proxy_settings_are_used(user, daemon, net):
    fetch = ("curl -sS --fail-with-body http://nx.ok.test/", "--allow-host", "*.ok.test")
    user.fails(*fetch, because="cannot resolve nx.ok.test")
    user.env["http_proxy"] = f"http://{LOGIN}@{FAR}:{PARENT}"
    user.works(*fetch)
    user.env["no_proxy"] = "ok.test"
    user.fails(*fetch, because="cannot resolve nx.ok.test")
    assert daemon.count("runsStarted") == 3


def test_a_policy_may_be_on_a_pipe(either):
    policy = json.dumps({"extends": "read-only", "env": {"set": {"FROM": "pipe"}}})
    command = "-c 'touch new 2>/dev/null || echo $FROM'"
    assert either.host(f"{either.cordon} run --policy <(echo '{policy}') {command}") == "pipe"
    assert either.host(f"echo '{policy}' | {either.cordon} run --policy /dev/stdin {command}") == "pipe"


def test_the_report_and_the_messages_are_the_same_with_and_without_the_daemon(user, daemon, net):
    def outcome(*flags):
        done = user.sh("curl -s no.test; exit 3", "--allow-host", "ok.test", "--report", "r.json", *flags)
        report = json.loads((user.work / "r.json").read_text())
        assert "no.test" in done.stderr and report["violations"]
        refusal = user.refuses(*user.policy(filesytem={}), *flags)
        missing = user.run(user.boxed(*flags, "no-such"))
        return (done.returncode, done.stdout, done.stderr, refusal, missing.returncode, missing.stderr,
                {**report, "durationMs": 0, "cpuMs": 0, "peakMemoryBytes": 0})
    assert outcome() == outcome("--no-daemon") and daemon.count("runsStarted") == 2
