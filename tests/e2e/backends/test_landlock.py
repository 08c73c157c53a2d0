"""What the landlock backend does in place of namespaces. The other files run against it too.

Everything here is in the private network and its pid namespace, so "outside" is still the tests' own.
"""

import os
from pathlib import Path

import pytest
from conftest import label, make_machine
from denials import ABSENT, CROSS_DEVICE, Attempt
from machine import NEW_REPOSITORY, Sleepers, eventually
from network import refuse_pidfd_getfd
from world import ECHO, FAR, LOCAL_PORT, NEAR

BACKEND = {"extends": "development", "backend": "landlock"}


@pytest.fixture(params=[("user", None), ("user", 2), ("root", 2)], ids=label)
def bare(request, started_network):
    machine = make_machine(request, *request.param, "landlock")
    started_network.move_in(machine)
    if machine.abi and not machine.as_root:
        refuse_pidfd_getfd(machine)
    return machine


def start_outsider(machine):
    """The number of a process of the same user, which leads a group."""
    sleepers = Sleepers()
    machine.start(["setsid", "--wait", "timeout", "--foreground", "120", *sleepers.command.split()])
    eventually(sleepers.count, "the outsider runs")
    return machine.host(f"pgrep -xf 'timeout --foreground 120 {sleepers.command}'")


def python(code):
    return f'python3 -c "import ctypes, fcntl, os, signal, socket, struct; {code}"'


def c_call(call):
    return python(f"assert ctypes.CDLL(None, use_errno=True).{call} != -1, os.strerror(ctypes.get_errno())")


PROCESS_ATTEMPTS = [
    "kill -CONT PID", "kill -CONT -- -PID", "/bin/kill -s CONT -q 1 PID", "prlimit --core=0:0 --pid=PID",
    "renice 5 -p PID", "ionice -c3 -p PID", "taskset -p 1 PID", "chrt -b -p 0 PID", "ls /proc/PID/",
    *(f"cat /proc/PID/{name}" for name in ("cmdline", "environ", "status", "task/PID/stat", "root/etc/passwd")),
    "cd /proc/PID; cat cmdline", "readlink -v /proc/PID/cwd",
    python("open('/proc/self/fd/%d' % os.open('/proc/PID/cmdline', os.O_PATH))"),
    c_call("tgkill(PID, PID, signal.SIGCONT)"),
]


def test_outside_processes_can_be_neither_seen_nor_touched(bare):
    outsider = start_outsider(bare)
    own = "set -m; sleep 60 & trap 'kill $!' EXIT; "
    bare.allows_only([own + each.replace("PID", "$!") for each in PROCESS_ATTEMPTS],
                     [each.replace("PID", outsider) for each in PROCESS_ATTEMPTS] + [f"renice 5 -g {outsider}"])
    assert bare.works("ps -e -o comm=; :").split() == ["bash", "ps"]
    bare.fails(f"echo 5 > /proc/{outsider}/oom_score_adj")
    if not bare.as_root:
        bare.works("echo 5 > /proc/$$/oom_score_adj")
    # Without real root each of our commands has its own user namespace, which closes these three anyway.
    closed = () if os.geteuid() == 0 else ("environ", "/root/", "/cwd")
    for attempt in PROCESS_ATTEMPTS:
        if not any(part in attempt for part in closed):
            bare.host(attempt.replace("PID", outsider))
    bare.host(f"kill {outsider}")


@pytest.mark.parametrize("attempt", [
    "os.kill(-1, signal.SIGTERM)",
    "signal.pidfd_send_signal(os.pidfd_open(PID), signal.SIGTERM)",
    "a, b = socket.socketpair(); fcntl.fcntl(a, 10, signal.SIGTERM); fcntl.fcntl(a, fcntl.F_SETFL, os.O_ASYNC);"
    "OWN; b.send(b'x')"], ids=["all", "pidfd", "owner"])
def test_no_roundabout_signal_gets_out(bare, attempt):
    outsider = start_outsider(bare)
    owners = ["fcntl.fcntl(a, fcntl.F_SETOWN, PID)", "fcntl.fcntl(a, 15, struct.pack('ii', 1, PID))",
              "fcntl.ioctl(a, 0x8901, struct.pack('i', PID))"]
    attempts = {python(attempt.replace("OWN;", each + ";").replace("PID", outsider)) for each in owners}
    # Some of these succeed and reach nobody.
    assert "SyntaxError" not in bare.sh("\n".join(attempts)).stderr
    bare.host(f"kill -0 {outsider}")
    bare.host(f"kill {outsider}" if "-1" in attempt else attempts.pop())
    eventually(lambda: bare.run(["kill", "-0", outsider]).returncode != 0, "the same signal from outside ends it")


def test_the_supervisor_survives_and_ends_the_tree(bare):
    sleepers = Sleepers()
    process = bare.background(f"echo $PPID >&2; echo up; read boss; kill -KILL $boss || echo held;"
                              f"setsid {sleepers.command} & kill -STOP $PPID; kill -KILL $PPID; wait",
                              "--timeout=3s", stdin=-1)
    supervisor = bare.host(f"ps -o ppid= -p {int(process.stderr.readline())}")
    assert process.communicate(supervisor.encode() + b"\n", timeout=60)[0] == b"held\n"
    assert process.returncode in (124, 137) and sleepers.count() == 0


def test_a_tree_that_keeps_changing_its_number_and_group_is_ended(bare):
    bare.put("hop.py", "import os, signal\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
                       "for _ in range(50000):\n if os.fork(): os._exit(0)\n os.setsid(); os.write(1, b'.')")
    done = bare.sh("python3 -IS hop.py; sleep 300", "--timeout=1s")
    assert done.returncode == 124 and 0 < len(done.stdout) < 50000


def test_a_tree_that_traces_its_own_ancestors_is_ended(bare, compiled):
    bare.host(f"cp {compiled('tracers')} .")
    done = bare.sh("./tracers", "--timeout=1s")
    assert (done.returncode, done.stdout) == (124, "traced\n")
    assert bare.run(["pgrep", "-f", "^./tracers$"]).stdout == ""


def test_a_second_proc_shows_no_process(user):
    user.host("mkdir ../proc")
    user.wrapper = [*user.become(), "bwrap", "--dev-bind", "/", "/", "--bind", "/proc", str(user.home / "proc")]
    attempts = ["cat ~/proc/$PPID/cmdline", "cat ~/proc/$$/cmdline", "ls ~/proc/$$/cwd/"]
    user.allows_only(["cat /proc/$$/cmdline"], attempts, "--backend", "landlock", "--allow-read", "~/proc")
    user.host("; ".join(attempts))


def test_where_tmp_is_read_only_there_still_is_a_temporary_folder(user):
    user.wrapper = [*user.become(), "bwrap", "--dev-bind", "/", "/", "--ro-bind", "/tmp", "/tmp"]
    assert user.works("f=$(mktemp); echo x > $f; test -s $f; cat $f", "--backend", "landlock") == "x"


def test_what_a_command_leaves_behind_ends_and_is_named_once(bare):
    sleepers = Sleepers()
    done = bare.sh(f"for n in {{1..300}}; do {sleepers.command} & done")
    assert (done.returncode, sleepers.count()) == (0, 0)
    # On a busy machine some have not yet become sleep.
    assert done.stderr.replace("bash, ", "") == "cordon: ended what the command left running: sleep\n"


def test_no_privilege_inside(bare):
    status = bare.works("cat /proc/self/status")
    for line in ("NoNewPrivs:\t1", "Seccomp:\t2", f"CapEff:\t{0:016}", f"CapPrm:\t{0:016}"):
        assert line in status
    bare.host("unshare -U true")
    bare.fails("unshare -U true")


def test_the_temporary_folder_is_private_and_goes_with_the_sandbox(bare):
    bare.host("mkdir ../kept; echo x > ../kept/f")
    hosts = bare.host("f=$(mktemp -p /tmp); echo x > $f; echo $f")
    name = f"/dev/shm/{Path(hosts).name}"
    deep = "for _ in range(300): os.mkdir('d' * 100); os.chdir('d' * 100)"
    folder = Path(bare.works(f"""echo $TMPDIR; ! cat {hosts}; echo x > {name}; grep -q x {name}; cd $TMPDIR
        cp /bin/true .; ./true; ln -s ~/kept link; mkdir -p a/b; chmod 0 a/b a; python3 -c "import os\n{deep}" || :
        python3 -c 'import multiprocessing as m; assert m.Pool(2).map(abs, [-1]) == [1]'"""))
    assert not folder.parent.exists() and not os.path.exists(name) and (bare.home / "kept/f").exists()
    assert "use $TMPDIR" in bare.fails(f"echo y > {hosts}").stderr
    bare.works(f"grep -q x {hosts}; echo y > {hosts}", "--allow-write", hosts)
    os.unlink(hosts)
    process = bare.background("echo up; echo $TMPDIR; sleep 300")
    folder = Path(process.stdout.readline().decode().strip())
    bare.fails(f"ls {folder}", *bare.settings())
    bare.host(f"ls {folder}; pkill -KILL -f '^{bare.cordon} run .*sleep 300$'")
    eventually(lambda: not folder.parent.exists(), "it is gone after a kill too")


def test_java_and_tmux_use_it_too(user):
    user.put("T.java", 'class T { public static void main(String[] a) throws Exception {'
                       'System.out.println(java.io.File.createTempFile("abc", "").getParent()); } }')
    done = user.sh("java T.java; echo $TMPDIR; tmux new -d sleep 9; tmux kill-server", "--backend", "landlock")
    first, second = done.stdout.split()
    assert (first, done.returncode) == (second, 0) and "denied" not in done.stderr


def test_nothing_unjudged_comes_in_from_the_temporary_folder(bare):
    bare.host(NEW_REPOSITORY)
    move = python("os.rename(os.environ['TMPDIR'] + '/d', 'd')")
    bare.allows_only(["mkdir $TMPDIR/e; mv $TMPDIR/e e", "git init -q $TMPDIR/r"],
                     [f"mkdir $TMPDIR/d; {move}", "ln .git/config $TMPDIR/c", "ln /bin/sh $TMPDIR/sh",
                      Attempt("git init -q $TMPDIR/s; echo x > $TMPDIR/s/.git/hooks/pre-commit",
                              "pre-commit: Permission denied")], because=CROSS_DEVICE)


def test_hidden_files_are_closed_to_every_way_in(bare):
    bare.host("mkdir ../hidden; cp /bin/true ../hidden; echo s3cret > ../hidden/f; ln -s ../hidden/f link")
    attempts = ["cat ../hidden/f", "cat link", "ls ../hidden", "../hidden/true", Attempt("cd ../hidden; cat f", ABSENT),
                Attempt(python("open('/dev/fd/%d' % os.open('link', os.O_PATH))"), f"{ABSENT}: '/dev/fd/")]
    changes = ["chmod 644 ../hidden/f", "touch ../hidden/f", Attempt("ln ../hidden/f mine", CROSS_DEVICE),
               "truncate -s 9 ../hidden/f", python("os.open('link', os.O_RDONLY | os.O_TRUNC)"),
               python("os.utime('link')")]
    bare.allows_only([], attempts + changes)
    bare.allows_only(["/bin/true"], attempts + changes, *bare.settings(denyRead=["~/hidden"]))
    bare.allows_only(attempts, changes, *bare.settings())
    bare.allows_only(attempts + changes, [], "--allow-write", "~")


def test_only_its_own_terminals_and_harmless_devices_can_be_opened(bare):
    master, slave = os.openpty()
    try:
        hosts = os.ttyname(slave)
        os.chown(hosts, bare.work.stat().st_uid, -1)
        attempts = [f": < {hosts}", f"echo > {hosts}", f"chmod 600 {hosts}", f"touch {hosts}"]
        own = python("m, s = os.openpty(); n = os.ttyname(s); os.chmod(n, 0o600); open(n, 'w').write('x');"
                     "assert os.read(m, 1) == b'x'")
        for filesystem in (None, {}, {"allowWrite": ["/"], "denyWrite": [str(bare.programs)]}):
            flags = [] if filesystem is None else bare.settings(**filesystem)
            bare.allows_only([own, "script -qec tty /dev/null", "head -c1 /dev/urandom > /dev/null"], attempts, *flags)
        bare.host("; ".join(attempts))
    finally:
        os.close(master)
        os.close(slave)


def test_the_hosts_shared_memory_segments_are_closed(bare):
    segment = bare.host("ipcmk -M 4096").split()[-1]
    try:
        attach = c_call(f"shmat({segment}, 0, 0)")
        bare.host(attach)
        assert "call shmat" in bare.fails(attach).stderr
    finally:
        bare.host(f"ipcrm -m {segment}")


def test_no_udp_or_lookup_leaves(bare, started_network):
    query = r"b'ab\1\0\0\1\0\0\0\0\0\0\4leak\4test\0\0\1\0\1'"
    udp = python(f"s = socket.socket(type=socket.SOCK_DGRAM); s.sendto({query}, ('127.0.0.1', 53)); s.recv(99)")
    fast_open = python(f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', {LOCAL_PORT}))")
    attempts = [Attempt(udp, "Protocol not supported"), Attempt("getent hosts other.test", 2),
                Attempt(fast_open, "Operation not supported")]
    bare.allows_only(["getent hosts ok.test"], attempts, "--allow-host", "ok.test")
    assert started_network.seen("lookup") == []
    bare.allows_only(attempts, [], *bare.policy(network="unrestricted"))
    assert "leak.test" in started_network.seen("lookup")


def test_a_server_inside_is_reached_from_inside_but_not_from_the_network(bare):
    serve = bare.python_script("""
        server = socket.create_server(("", 0))
        port = server.getsockname()[1]
        print(outcome(direct, "localhost", port), port, flush=True)
        input()
    """)
    # Bound to the link, so that it arrives as another machine's would.
    knock = python(f"s = socket.socket(); s.setsockopt(1, 25, b'near'); s.settimeout(2); s.connect(('{NEAR}', PORT))")
    for flags, is_open in (([], False), (bare.policy(network="unrestricted"), True)):
        process = bare.background(f"echo up; {serve}", *flags, stdin=-1)
        inside, port = process.stdout.readline().decode().split()
        assert (inside, bare.run(["sh", "-c", knock.replace("PORT", port)]).returncode == 0) == ("ok", is_open)
        assert "Permission denied" in bare.fails(f": <> /dev/tcp/127.0.0.1/{port}").stderr
        assert process.communicate(b"\n") and process.returncode == 0


def test_a_server_inside_opens_no_way_to_the_hosts(bare):
    """The host has a server on LOCAL_PORT, and each of these would make it or the network reachable."""
    assert bare.python(f"""
        def shared():
            socket.create_server(("127.0.0.1", {LOCAL_PORT}), reuse_port=True)
        def on_the_link():
            sock = socket.socket(socket.AF_INET6)
            outcome(sock.bind, ("fe80::99", 0, 0, socket.if_nametoindex("near")))
            return sock.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16)
        print(outcome(shared), on_the_link(), outcome(socket.socket().setsockopt, socket.IPPROTO_TCP, 30, 1))
        for own, others in (("127.0.0.2", ["127.0.0.1", "::1"]), ("::", ["127.0.0.1"]), ("0.0.0.0", ["::1"])):
            with socket.create_server((own, 0), family=socket.AF_INET6 if ":" in own else socket.AF_INET) as server:
                print(*(outcome(direct, each, server.getsockname()[1]) for each in (own, *others)))
    """).splitlines() == ["EADDRINUSE b'lo\\x00' ENOTSUP", "ok ECONNREFUSED ECONNREFUSED", *["ok ECONNREFUSED"] * 2]


def test_a_look_alike_does_not_pass_for_the_hosts_abstract_socket(bare):
    host = bare.start(["python3", "-c", "import socket; s = socket.socket(socket.AF_UNIX); s.bind('\\0a\\0b');"
                       "s.listen(); print(flush=True); input()"], stdin=-1)
    assert host.stdout.readline()
    assert bare.python(r"""
        decoys = bound("\0a@b"), bound("\0x @a@b")
        print(outcome(connected, "\0a\0b"), outcome(connected, "\0a@b"), outcome(bound, "\0x\n"))
    """) == "EACCES ok EINVAL"
    bare.python(r'connected("\0a\0b")', *bare.policy(network={"allowAllUnixSockets": True}))
    host.communicate(b"\n")


def test_the_proxies_serve_only_their_own_sandbox(bare, started_network):
    process = bare.background("echo up; echo $http_proxy; read; curl -sf ok.test/inside", "--allow-host", "ok.test",
                              stdin=-1)
    proxy = process.stdout.readline().decode().strip()
    assert bare.run(["curl", "-sf", "-x", proxy, "ok.test/outside"]).returncode == 7
    bare.fails(f"curl -sf -x {proxy} ok.test/neighbour", "--allow-host", f"{FAR}:{ECHO}")
    process.communicate(b"\n")
    assert started_network.seen("request") == ["ok.test /inside"]


def test_runs_of_a_kept_sandbox_reach_each_other_and_nothing_else(net, user, rpc):
    outsider, sleepers = start_outsider(user), Sleepers()
    kept, other = rpc.open(policy=BACKEND), rpc.open(policy=BACKEND)
    started = rpc.sh(f"echo x > $TMPDIR/f; {sleepers.command} &> /dev/null & echo $! $TMPDIR", sandbox=kept)
    pid, folder = started["stdout"].split()
    script = f"cat {folder}/f /proc/{pid}/cmdline && kill -CONT {pid}"
    assert [rpc.sh(script, sandbox=each)["exitCode"] for each in (kept, other)] == [0, 1]
    assert rpc.sh(f"kill {pid}", sandbox=other)["exitCode"] == rpc.sh(f"kill {outsider}", sandbox=kept)["exitCode"] == 1
    rpc.call("close", sandbox=kept)
    assert sleepers.count() == 0 and not os.path.exists(folder)
    user.host(f"kill {outsider}")


def test_the_broker_does_not_pass_for_the_daemons_owner(user, daemon):
    """The socket has a second name, which the policy does not know to hide."""
    user.host(f"ln {user.env['CORDON_SOCKET']} second")
    ask = user.python_script("""
        sock = connected("second")
        sock.sendall(b'{"jsonrpc": "2.0", "id": 1, "method": "list"}\\n')
        print(sock.recv(999))
    """)
    assert '"result"' in user.host(ask)
    done = user.sh(ask, "--no-daemon", "--backend", "landlock", "--allow-socket", "second")
    assert '"result"' not in done.stdout and "denied" not in done.stderr


def test_what_it_cannot_give_is_reported(bare):
    bare.host("cp /bin/true secret")
    gaps = bare.report("true", "--deny-read", "secret")["enforcement"]["gaps"]
    for words in ("no pid namespace", "no mount namespace", "no network namespace", "a hidden program"):
        assert words in str(gaps)
    assert "a hidden program" not in str(bare.report("true")["enforcement"]["gaps"])
