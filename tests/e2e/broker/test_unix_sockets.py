"""Unix sockets that were made inside work; the host's are closed unless the policy names them."""

import os
import shutil
import socket
import subprocess

import pytest
from conftest import SOME_SETUPS, label, make_machine
from machine import eventually
from network import built, refuse_pidfd_getfd
from test_violations import listen

pytestmark = pytest.mark.also_with_landlock

PLACES = r'[TEMPORARY + "/s", "s", os.path.abspath("t"), "\0s"]'

# One thread keeps swapping what the other is using. Ends once both outcomes have been seen often enough.
RACER = r"""
#include <errno.h>
#include <netinet/in.h>
#include <pthread.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>
static struct sockaddr_un mine = {AF_UNIX, "mine"}, host = {AF_UNIX, "host"}, shared;
static int slot, harmless, real, swaps_descriptor;
static void* swap(void* unused) {
    for (unsigned n = 0;; ++n) {
        shared = n % 2 ? host : mine;
        if (swaps_descriptor) dup2(n % 2 ? real : harmless, slot); else getppid();
    }
    return unused;
}
int main(int argc, char** argv) {
    int sends = !strcmp(argv[1], "sendto"), kind = (sends ? SOCK_DGRAM : SOCK_STREAM) | SOCK_NONBLOCK;
    int server = socket(AF_UNIX, kind, 0), passed = 0, refused = 0;
    if (bind(server, (void*)&mine, sizeof mine) || (!sends && listen(server, 8))) return 2;
    real = socket(AF_UNIX, kind, 0), harmless = socket(AF_INET, SOCK_DGRAM, 0), slot = dup(real);
    if ((swaps_descriptor = !strcmp(argv[2], "descriptor"))) {
        struct sockaddr_in loopback = {AF_INET, htons(9), {htonl(INADDR_LOOPBACK)}};
        // Where there is no UDP, the kernel's own netlink socket does.
        if (harmless < 0) harmless = socket(AF_NETLINK, SOCK_RAW, 0), loopback = (struct sockaddr_in){AF_NETLINK};
        memcpy(&mine, &loopback, sizeof loopback);
    }
    pthread_t thread;
    pthread_create(&thread, 0, swap, 0);
    for (int round = 0; round < 400 || passed < 5 || refused < 5; ++round) {
        int fd = sends || swaps_descriptor ? slot : socket(AF_UNIX, kind, 0);
        long result = sends ? sendto(fd, "x", 1, 0, (void*)&shared, sizeof shared)
                            : connect(fd, (void*)&shared, sizeof shared);
        passed += result >= 0, refused += result < 0 && errno == EACCES;
        if (fd != slot) close(fd);
        if (sends) recv(server, 0, 0, 0); else close(accept(server, 0, 0));
    }
}
"""

SEND_EVERY_WAY = """
    import ctypes, struct
    def sendmmsg(sock, name):
        address, data = (ctypes.create_string_buffer(each) for each in (struct.pack("H", 1) + name.encode(), b"x"))
        part = ctypes.create_string_buffer(struct.pack("PN", ctypes.addressof(data), 1))
        header = struct.pack("PIPNPNi0PI0P", ctypes.addressof(address), len(address), ctypes.addressof(part), 1,
                             0, 0, 0, 0)
        ctypes.CDLL(None).sendmmsg(sock.fileno(), ctypes.create_string_buffer(header), 1, 0)
    kept = bound("mine", socket.SOCK_DGRAM), socket.socketpair(type=socket.SOCK_DGRAM)
    print(outcome(unix(socket.SOCK_DGRAM).sendto, b"x", "host"), outcome(unix(socket.SOCK_RAW).sendto, b"x", "host"),
          outcome(unix(socket.SOCK_DGRAM).sendmsg, [b"x"], [], 0, "host"),
          outcome(lambda: connected("host", socket.SOCK_DGRAM).send(b"x")),
          outcome(connected("mine", socket.SOCK_DGRAM).sendto, b"x", "host"))
    sendmmsg(unix(socket.SOCK_DGRAM), "host")
    sendmmsg(connected("mine", socket.SOCK_DGRAM), "host")
    outcome(kept[1][0].sendto, b"x", "host")
    outcome(kept[1][0].sendmsg, [b"x"], [], 0, "host")
    outcome(lambda: (kept[1][0].connect("host"), kept[1][0].send(b"x")))
"""


@pytest.fixture(params=[*SOME_SETUPS, ("no-getfd", None), ("no-getfd", None, "landlock")], ids=label)
def anywhere(request):
    machine = make_machine(request, *request.param)
    if request.param[0] == "no-getfd":
        refuse_pidfd_getfd(machine)
    return machine


@pytest.fixture
def host_socket(request):
    """Binds a socket outside that the machine's user owns. Returns a function that counts its new callers."""
    def bind(machine, path, kind=socket.SOCK_STREAM):
        sock, path, owner = socket.socket(socket.AF_UNIX, kind), machine.work / path, machine.work.stat()
        request.addfinalizer(sock.close)
        sock.bind(str(path))
        os.chown(path, owner.st_uid, owner.st_gid)
        sock.setblocking(False)
        if kind != socket.SOCK_DGRAM:
            sock.listen(64)

        def callers():
            try:
                sock.recv(9) if kind == socket.SOCK_DGRAM else sock.accept()[0].close()
            except BlockingIOError:
                return 0
            return 1 + callers()
        return callers
    return bind


def test_streams_and_packets_made_inside_work_everywhere_and_keep_their_names(anywhere):
    anywhere.python(f"""
        for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
            for name in {PLACES}:
                with bound(name, kind) as server, connected(name, kind) as near, server.accept()[0] as far:
                    near.send(b"ping"); far.send(far.recv(9) + b"pong")
                    assert near.recv(9) == b"pingpong"
                    names = [os.fsdecode(each) for each in (server.getsockname(), near.getpeername())]
                    assert names == [name, name], names
                    assert outcome(bound, name, kind) == "EADDRINUSE"
                    assert outcome(near.connect, name) == "EISCONN"
                assert outcome(connected, name, kind) == "ECONNREFUSED", name
                if name[0] != "\\0":
                    os.unlink(name)
                    assert outcome(connected, name, kind) == "ENOENT"
    """)


def test_datagrams_made_inside_work_with_every_send_call(anywhere):
    anywhere.python(f"""
        for name in {PLACES}:
            server, loose = bound(name, socket.SOCK_DGRAM), unix(socket.SOCK_DGRAM)
            loose.sendto(b"to", name)
            loose.sendmsg([b"m", b"sg"], [], 0, name)
            loose.sendto(b"", name)
            assert [server.recv(9) for _ in range(3)] == [b"to", b"msg", b""]
            with connected(name, socket.SOCK_DGRAM) as near:
                near.send(b"one"); near.sendmsg([b"two"]); os.write(near.fileno(), bytes(60000))
            assert [server.recv(1 << 16) for _ in range(3)] == [b"one", b"two", bytes(60000)]
        a, b = socket.socketpair(type=socket.SOCK_DGRAM)
        a.send(b"1"); a.send(b"2"); b.send(b"3")
        assert (b.recv(9), b.recv(9), a.recv(9)) == (b"1", b"2", b"3")
    """, "--timeout", "60s")


def test_datagrams_wait_for_a_slow_reader_and_keep_their_order(user):
    user.python("""
        import threading
        server = bound("s", socket.SOCK_DGRAM)
        near, loose = connected("s", socket.SOCK_DGRAM), unix(socket.SOCK_DGRAM)
        packets = [b"%d" % n + bytes(2000) for n in range(600)]
        for send in (near.send, lambda packet: loose.sendto(packet, "s")):
            sender = threading.Thread(target=lambda: list(map(send, packets)))
            sender.start(); sender.join(0.2)
            assert [server.recv(4096) for _ in packets] == packets
    """, "--timeout", "60s")


def test_descriptors_pass_over_each_kind_of_socket(anywhere):
    anywhere.python("""
        server, datagrams = bound("s"), bound("d", socket.SOCK_DGRAM)
        for near, far in [(connected("s"), server.accept()[0]), (connected("d", socket.SOCK_DGRAM), datagrams),
                          socket.socketpair(), socket.socketpair(type=socket.SOCK_DGRAM)]:
            with unix() as sent:
                socket.send_fds(near, [b"x"], [sent.fileno()])
            data, [fd], _, _ = socket.recv_fds(far, 9, 1)
            with socket.socket(fileno=fd) as passed:
                passed.connect("s"); passed.send(data)
                assert server.accept()[0].recv(9) == b"x"
    """, "--timeout", "60s")


def test_a_full_backlog_holds_up_its_caller_and_nothing_else(anywhere):
    anywhere.python("""
        import threading
        server, first, eager, patient = bound("s", backlog=0), connected("s"), unix(), unix()
        eager.setblocking(False)
        assert outcome(eager.connect, "s") == "EAGAIN"
        waiter = threading.Thread(target=lambda: (patient.connect("s"), patient.send(b"late")))
        waiter.start(); waiter.join(0.1)
        os.mkdir("meanwhile")
        assert waiter.is_alive()
        server.accept()
        assert server.accept()[0].recv(9) == b"late"
    """, "--timeout", "60s")


def impatiently(machine, microseconds, code):
    """What the code prints, which must be the same outside."""
    script = machine.python_script(f"""
        import struct
        def impatient(sock):
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, {microseconds}))
            return sock
        {code}
        os.remove("s")
    """)
    inside = machine.works(script, "--timeout", "30s").split()
    assert inside == machine.host(script).split()
    return inside


@pytest.mark.parametrize("microseconds", [5000, 100_000])
def test_a_send_timeout_ends_a_wait_to_connect(anywhere, microseconds):
    assert impatiently(anywhere, microseconds, """
        server, first = bound("s", backlog=0), connected("s")
        print(outcome(impatient(unix()).connect, "s"))
        server = socket.create_server(("127.0.0.1", 0), backlog=0)
        first = direct(*server.getsockname())
        print(outcome(impatient(socket.socket()).connect, server.getsockname()))
    """) == ["EAGAIN", "EINPROGRESS"]


def test_a_send_timeout_ends_a_datagrams_wait_for_room(user):
    assert impatiently(user, 100_000, """
        server, sender = bound("s", socket.SOCK_DGRAM), impatient(unix(socket.SOCK_DGRAM))
        while (sent := outcome(sender.sendto, b"x", "s")) == "ok":
            pass
        print(sent)
    """) == ["EAGAIN"]


def test_runs_of_a_kept_sandbox_share_sockets_and_other_sandboxes_do_not(user, rpc):
    kept, names = rpc.open(), r'["/tmp/s", "s", "\0s"]'
    rpc.background(user.python_script(f"held = list(map(bound, {names})); print(flush=True); input()"),
                   sandbox=kept, openStdin=True)
    dial = user.python_script(f"print(*(outcome(connected, name) for name in {names}))")
    assert rpc.works(dial, sandbox=kept) == "ok ok ok"
    assert rpc.works(dial) == rpc.works(dial, sandbox=rpc.open()) == "ENOENT EACCES ECONNREFUSED"


def test_pythons_forkserver_and_manager_work(anywhere):
    assert anywhere.python("""
        import multiprocessing
        if __name__ == "__main__":
            context = multiprocessing.get_context("forkserver")
            with context.Manager() as manager, context.Pool(1) as pool:
                shared = manager.list()
                pool.apply(shared.append, ["ok"])
                print(*shared)
    """, "--timeout", "60s") == "ok"


def test_tmux_and_ssh_agent_work_inside(anywhere):
    assert anywhere.works("""export SHELL=/bin/sh
        tmux new -d 'echo pane > out; tmux wait -S done; sleep 300'; tmux wait done; tmux kill-server; cat out
        ssh-keygen -q -t ed25519 -N '' -C inside -f key; eval $(ssh-agent) > /dev/null
        ssh-add -q key; ssh-add -L | cut -d' ' -f3""", "--timeout", "60s").split() == ["pane", "inside"]


def test_the_hosts_socket_is_closed_under_every_name(anywhere, host_socket):
    callers = host_socket(anywhere, "host")
    dial = anywhere.python_script("""
        far = TEMPORARY + "/soft"
        os.symlink("host", "soft"); os.symlink(os.path.abspath("host"), far); os.link("host", "hard")
        held = bound("mine"), bound("old")
        names = ["host", "soft", far, "hard", f"/proc/self/fd/{os.open('host', os.O_PATH)}", "mine"]
        print(*(outcome(connected, name) for name in names))
        os.rename("hard", "mine"); os.unlink("old"); os.link("host", "old")
        print(outcome(connected, "mine"), outcome(connected, "old"))
        for name in ("soft", "mine", "old"): os.unlink(name)
    """)
    assert anywhere.works(dial).split() == ["EACCES"] * 5 + ["ok"] + ["EACCES"] * 2 and callers() == 0
    assert anywhere.works(dial, "--allow-socket", ".").split() == ["ok"] * 8 and callers() == 7


def test_a_socket_that_the_host_binds_where_one_was_made_is_closed(user, rpc, host_socket):
    kept = rpc.open()
    rpc.works(user.python_script('held = bound("s"); connected("s"); os.unlink("s")'), sandbox=kept)
    callers = host_socket(user, "s")
    assert rpc.works(user.python_script('print(outcome(connected, "s"))'), sandbox=kept) == "EACCES"
    assert callers() == 0


def test_no_send_call_reaches_the_hosts_datagram_socket(anywhere, host_socket):
    packets = host_socket(anywhere, "host", socket.SOCK_DGRAM)
    assert anywhere.python(SEND_EVERY_WAY).split() == ["EACCES"] * 5 and packets() == 0
    anywhere.host("rm mine")
    assert anywhere.python(SEND_EVERY_WAY, "--allow-socket", "host").split() == ["ok"] * 5 and packets() >= 5


@pytest.mark.parametrize("swapped", ["address", "descriptor"])
@pytest.mark.parametrize("call", ["connect", "sendto"])
def test_a_racing_thread_never_reaches_the_hosts_socket(anywhere, host_socket, call, swapped):
    callers = host_socket(anywhere, "host", socket.SOCK_DGRAM if call == "sendto" else socket.SOCK_STREAM)
    shutil.copy(built(anywhere, "socket-racer", RACER), anywhere.work)
    anywhere.works(f"./socket-racer {call} {swapped}", "--timeout", "60s")
    assert callers() == 0


@pytest.mark.parametrize("first", ["", r'twin = bound("\0host", socket.SOCK_SEQPACKET)', r'outcome(bound, "\0host")'],
                         ids=["plainly", "after-binding-another-kind", "after-failing-to-bind"])
def test_the_hosts_abstract_sockets_are_closed_on_its_own_network(slow_box, started_network, first):
    box = slow_box
    started_network.move_in(box)
    box.python_script(r'held = bound("\0host"), bound("\0log", socket.SOCK_DGRAM); print(flush=True); input()')
    server = box.start(["python3", "-B", "main.py"], stdin=subprocess.PIPE)
    assert server.stdout.readline(), server.stderr.read()
    dial = box.python_script(rf"""
        {first}
        held = bound("\0mine")
        print(outcome(connected, "\0mine"), outcome(connected, "\0host"),
              outcome(unix(socket.SOCK_DGRAM).sendto, b"x", "\0log"))
    """)
    try:
        assert box.host(dial) == "ok ok ok"
        mine, *hosts = box.works(dial, *box.policy(network="unrestricted")).split()
        assert mine == "ok" and set(hosts) <= {"EACCES", "EPERM"}, hosts
    finally:
        server.communicate(b"\n")


def test_an_abstract_name_that_the_host_takes_over_is_closed(user, net):
    script = user.python_script(r"""
        with bound("\0reused"):
            connected("\0reused").close(); print("up", flush=True)
        print(flush=True); input()
        print(outcome(connected, "\0reused"))
    """)
    inside = user.background(script, *user.policy(network="unrestricted"), stdin=subprocess.PIPE)
    assert inside.stdout.readline() == b"\n"
    server = user.start(["python3", "-Bc", r'from client import *; held = bound("\0reused"); print(); input()'],
                        stdin=subprocess.PIPE)
    assert server.stdout.readline(), server.stderr.read()
    seen = inside.communicate(b"\n")[0]
    server.communicate(b"\n")
    assert seen in (b"EACCES\n", b"EPERM\n")


def test_allow_socket_opens_a_real_agent_and_passes_its_variable(anywhere):
    box, agent = anywhere, anywhere.home / "agent/s"
    box.host("mkdir ~/agent; ssh-keygen -q -t ed25519 -N '' -C outside -f ~/agent/key")
    box.start(["ssh-agent", "-D", "-a", agent])
    box.env["SSH_AUTH_SOCK"] = str(agent)
    eventually(lambda: box.run(["ssh-add", box.home / "agent/key"]).returncode == 0, "the agent has the key")
    box.fails(f"SSH_AUTH_SOCK={agent} ssh-add -l", "--allow-read", str(agent.parent))
    assert "outside" in box.works("ssh-add -l; ! cat ~/agent/key", "--allow-socket", str(agent))


def test_an_allowed_folder_opens_its_sockets_even_later_ones_and_no_others(user, rpc, host_socket):
    user.host("mkdir ../open ../open2; ln -s ../open2/s ../open/link")
    kept = rpc.open(policy={"extends": "development", "network": {"allowUnixSockets": [str(user.home / "open")]},
                            "filesystem": {"allow": [{"path": str(user.home / "open2"), "access": "read"}]}})
    callers = [host_socket(user, name) for name in ("../open/s", "../open2/s", "s")]
    dial = 'print(*(outcome(connected, name) for name in ("../open/s", "../open2/s", "../open/link", "s")))'
    assert rpc.works(user.python_script(dial), sandbox=kept) == "ok EACCES EACCES EACCES"
    assert [each() for each in callers] == [1, 0, 0]


def test_a_read_denial_beats_an_allowed_folder(user, host_socket):
    callers = [host_socket(user, name) for name in ("a", "b")]
    seen = user.python('print(outcome(connected, "a"), outcome(connected, "b"))', "--allow-socket", ".",
                       "--deny-read", "b").split()
    assert seen[0] == "ok" != seen[1] and [each() for each in callers] == [1, 0]


def test_the_daemons_socket_stays_closed_whatever_is_allowed(user, daemon, host_socket):
    host_socket(user, daemon.socket.parent.parent / "beside")
    user.host(f"ln {daemon.socket} link")
    dial = user.python_script(f"""
        print(*(outcome(connected, name) == "ok" for name in ("{daemon.socket}", "{user.folder}/beside")))
    """)
    for way in ([], ["--no-daemon"]):
        for allowed in (daemon.socket, daemon.socket.parent):
            done = user.run([*user.boxed(*way, "--allow-socket", str(allowed)), "-c", dial])
            assert done.stdout == "False False\n" or done.returncode == 125, done
        assert user.works(dial, *way, "--allow-socket", str(user.folder)) == "False True"
    assert user.python('print(outcome(connected, "link"))') == "EACCES"
    assert daemon.count("callersRefused") == 0


@pytest.mark.needs_namespaces
def test_without_the_broker_all_sockets_are_closed_and_allowing_one_is_refused(user, host_socket):
    host_socket(user, "host")
    mounts = user.policy(filesystem={"guard": "mounts"})
    assert user.python('print(outcome(connected, "host"), outcome(bound, "s"))', *mounts) == "EPERM EPERM"
    assert "socket" in user.refuses(*mounts, "--allow-socket", "host").lower()
    assert user.python('print(outcome(connected, "host"), outcome(bound, "s"))', "--allow-socket", "host") == "ok ok"


def test_a_datagram_socket_is_not_passed_in_unless_all_sockets_are_open(user):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams:
        assert "datagram" in user.refuses(stdin=datagrams)
        user.works("true", *user.policy(network={"allowAllUnixSockets": True}), stdin=datagrams)


def test_a_socket_that_an_earlier_run_left_is_refused_as_outside(user):
    user.python('socket.socket(socket.AF_UNIX).bind("stale")')
    dial = 'print(outcome(socket.socket(socket.AF_UNIX).connect, "{}"))'
    done = user.sh(user.python_script(dial.format("stale")))
    assert (done.stdout.strip(), done.stderr) == ("ECONNREFUSED", "")
    listen(user, "live")
    assert user.python(dial.format("live")) == "EACCES"
