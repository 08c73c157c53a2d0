"""Programs that ignore proxy variables reach allowed hosts, through the same gate, and no others."""

import ipaddress
import os
import shutil
import subprocess

import pytest
from conftest import IN_AN_IMAGE, WITH_NAMESPACES, label, make_machine
from machine import eventually
from network import LOGIN, built, refuse_pidfd_getfd
from world import CLOSED, ECHO, FAR, FAR6, LATE, LOCAL_PORT, NEAR, PARENT, SILENT6, SINK

pytestmark = pytest.mark.also_with_landlock

ALLOW = ("--allow-host", "*.ok.test", "--timeout", "60s")
STAND_INS = ipaddress.ip_network("198.18.0.0/15")

# Each resolver prints an address or `none` for each name.
LOOKUP_C = r"""
#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
int main(int argc, char** argv) {
    struct addrinfo hints = {HINTS}, *found;
    while (*++argv) {
        int failed = getaddrinfo(*argv, 0, &hints, &found);
        puts(failed ? "none" : inet_ntoa(((struct sockaddr_in*)found->ai_addr)->sin_addr));
    }
}
"""
LOOKUP_GO = """package main
import ("fmt"; "net"; "os")
func main() {
    for _, name := range os.Args[1:] {
        found, _ := net.LookupHost(name)
        fmt.Println(append(found, "none")[0])
    }
}
"""
LOOKUP_JS = """for (const name of process.argv.slice(2))
    console.log(await (await import("dns")).promises.resolve4(name).then(found => found[0], () => "none"))"""

JAVA = """class Get { public static void main(String[] urls) {
    for (String url : urls) try { new java.net.URL(url).openStream().read(); System.out.println("ok"); }
                            catch (java.io.IOException e) { System.out.println("failed"); } } }"""


WITH_OWN_NETWORK = [*WITH_NAMESPACES, ("no-getfd", None)]


@pytest.fixture(params=[*WITH_OWN_NETWORK, ("user", 2, "landlock"), ("no-getfd", None, "landlock"),
                        IN_AN_IMAGE], ids=label)
def anywhere(request, started_network):
    machine = make_machine(request, *request.param)
    started_network.move_in(machine)
    if request.param[0] == "no-getfd":
        refuse_pidfd_getfd(machine)
    return machine


def rules(user, allowed, **keys):
    return user.policy(network={"allowedDomains": allowed, **keys}, timeoutMs=60000)


def attempts(*targets):
    return f"print(*(outcome(direct, *target) for target in {targets!r}))"


def resolver(user, name):
    if name == "c-ares":
        return "node " + user.put("lookup.mjs", LOOKUP_JS)
    if name == "go":
        user.put("lookup.go", LOOKUP_GO)
        subprocess.run(["go", "build", "lookup.go"], cwd=user.work, check=True, env={
            "PATH": os.environ["PATH"], "HOME": str(user.folder / "go"), "GOPROXY": "off"})
        return "GODEBUG=netdns=go ./lookup"
    hints = "AI_ADDRCONFIG, AF_INET" if name.endswith("addrconfig") else "0, AF_UNSPEC"
    return shutil.copy(built(user, f"lookup-{name}", LOOKUP_C.replace("HINTS", hints),
                             "musl-gcc" if name.startswith("musl") else "cc"), user.work)


@pytest.mark.parametrize("name", ["glibc", "glibc-addrconfig", "musl", "musl-addrconfig", "go", "c-ares"])
def test_a_resolver_gets_stand_ins_for_allowed_names_only_and_no_query_leaves(user, net, name):
    a, again, b, *others = user.works(f"{resolver(user, name)} a.ok.test A.OK.test. b.ok.test no.test bad.ok.test",
                                      *rules(user, ["*.ok.test"], deniedDomains=["bad.ok.test"])).split()
    if user.backend == "landlock" and name.startswith("musl"):  # which asks only by UDP
        assert {a, again, b, *others} == {"none"} and net.seen("lookup") == []
        return
    assert a == again != b and others == ["none", "none"]
    assert all(ipaddress.ip_address(each) in STAND_INS for each in (a, b)) and net.seen("lookup") == []


def test_a_plain_socket_reaches_allowed_hosts_and_ports_only(anywhere, started_network):
    code = attempts(("a.ok.test", 80), ("a.ok.test", ECHO), ("port.test", ECHO), ("port.test", 80), ("no.test", 80))
    assert anywhere.python(code, *rules(anywhere, ["*.ok.test", f"port.test:{ECHO}"])) == "ok ok ok EACCES unknown"
    assert set(started_network.seen("lookup")) == {"a.ok.test", "port.test"}


def test_non_blocking_connects_work_and_are_refused_alike(anywhere):
    assert anywhere.python(f"""
        import asyncio
        async def echo(n):
            reader, writer = await asyncio.open_connection(f"h{{n % 4}}.ok.test", {ECHO})
            writer.write(b"%d" % n); writer.write_eof()
            assert await reader.read() == b"%d<eof>" % n
        async def main():
            await asyncio.gather(*map(echo, range(20)))
        asyncio.run(main())
        print(outcome(socket.create_connection, ("{FAR}", 80), 30))
    """, *ALLOW) == "EACCES"


def test_a_connect_leaves_the_sockets_mode_and_options_alone(anywhere):
    anywhere.python(f"""
        for blocks in (True, False):
            sock = socket.socket()
            sock.setblocking(blocks); sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            assert outcome(sock.connect, ("{FAR}", 80)) == "EACCES"
            assert outcome(sock.connect, ("a.ok.test", {ECHO})) in ("ok", "EINPROGRESS")
            assert os.get_blocking(sock.fileno()) == blocks and sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
            sock.settimeout(30); sock.sendall(b"x")
            assert sock.recv(1) == b"x"
    """, *ALLOW)


def test_nodes_fetch_verifies_tls_end_to_end(user, net):
    (net.folder / "www/fetched").write_text("hi")
    user.env["NODE_EXTRA_CA_CERTS"] = str(net.folder / "ca.pem")
    user.put("get.mjs", """for (const host of ["a.ok.test", "no.test"])
        console.log(await fetch(`https://${host}/fetched`).then(got => got.text(), error => error.cause.code))""")
    assert user.works("node get.mjs", *ALLOW).split() == ["hi", "ENOTFOUND"]


def test_java_reaches_allowed_hosts_only(user, net):
    user.put("Get.java", JAVA)
    script = f"java -XX:TieredStopAtLevel=1 Get.java http://a.ok.test/j http://no.test/ http://{FAR}/"
    assert user.works(script, *ALLOW).split() == ["ok", "failed", "failed"]
    assert net.seen("request") == ["a.ok.test /j"]


def test_ssh_without_any_settings_reaches_an_allowed_port(user, net):
    user.host(f"install -m 600 {net.folder}/user.key key")
    ssh = "ssh -F /dev/null -i key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -p 2222 " \
          "tester@a.ok.test echo there"
    assert "a.ok.test:2222" in user.fails(ssh, "--allow-host", "a.ok.test:22").stderr
    assert user.works(ssh, "--allow-host", "a.ok.test:2222") == "there"


def test_allowed_addresses_are_dialled_as_they_are(anywhere):
    code = attempts((FAR, 80), (f"::ffff:{FAR}", 80), (FAR6, 80), (FAR, ECHO), (NEAR, LOCAL_PORT))
    assert anywhere.python(code, *rules(anywhere, [f"{FAR}:80"])) == "ok ok EACCES EACCES EACCES"
    assert anywhere.python(code, *rules(anywhere, ["2001:db8::/64", "192.0.2.0/24"], deniedDomains=[f"{FAR}:80"])) \
        == "EACCES EACCES ok ok EACCES"


def test_a_stand_in_that_was_never_given_out_leads_nowhere(user, net):
    code = attempts(("a.ok.test", 80), ("198.19.200.200", 80))
    given, made_up = user.python(code, *ALLOW).split()
    assert given == "ok" != made_up and set(net.seen("lookup")) == {"a.ok.test"}


def test_the_addresses_behind_a_name_are_vetted(user, net):
    code = attempts(("loop.ok.test", LOCAL_PORT), ("own.ok.test", LOCAL_PORT), ("a.ok.test", 80), ("six.ok.test", 80))
    assert user.python(code, *rules(user, ["*.ok.test"], deniedResolvedAddresses=[FAR])) == "EACCES EACCES EACCES ok"
    assert user.python(code, *rules(user, ["*.ok.test", "127.0.0.1", NEAR])) == "ok ok ok ok"


def test_a_closed_port_is_refused_and_is_no_violation(anywhere):
    script = anywhere.python_script(f"""
        assert outcome(direct, "a.ok.test", {CLOSED}) == "ECONNREFUSED"
        assert outcome(direct, "nx.ok.test", 80) != "ok"
        late = outcome(lambda: socket.create_connection(("a.ok.test", {CLOSED}), 30).recv(1))
        assert late in ("ECONNREFUSED", "ECONNRESET"), late
        direct("a.ok.test", 80)
    """)
    report = anywhere.report(script, *ALLOW)
    assert (report["exitCode"], report["violations"]) == (0, [])


@pytest.mark.needs_namespaces
def test_udp_and_fast_open_get_nowhere(user, net):
    user.python(rf"""
        query = b"\0\1\1\0\0\1\0\0\0\0\0\0\4leak\4test\0\0\1\0\1"
        for host in ("127.0.0.1", "{NEAR}", "a.ok.test"):
            outcome(socket.socket(type=socket.SOCK_DGRAM).sendto, query, (host, 53))
        outcome(socket.socket().sendto, b"GET /fast HTTP/1.0\r\n\r\n", socket.MSG_FASTOPEN, ("{FAR}", 80))
        sock = direct("a.ok.test", 80); sock.sendall(b"GET /slow HTTP/1.0\r\n\r\n"); drain(sock)
    """, *ALLOW)
    assert (set(net.seen("lookup")), net.seen("request")) == ({"a.ok.test"}, ["None /slow"])


def test_the_parent_proxy_carries_it_and_resolves_the_name(user, net):
    flags = rules(user, ["*.ok.test"], parentProxy={"https": f"http://{LOGIN}@{FAR}:{PARENT}"})
    fetch = "curl -sf --noproxy '*' http://{}/"
    assert "Host: nx.ok.test" in user.works(fetch.format("nx.ok.test"), *flags)
    user.fails(fetch.format("no.test"), *flags)
    assert (net.seen_by_parent(), net.seen("lookup")) == (["CONNECT nx.ok.test:80"], [])


def test_large_transfers_and_half_close_work_both_ways(anywhere, started_network):
    anywhere.python(f"""
        import threading
        data, sock = os.urandom(1 << 20) * 16, direct("a.ok.test", {ECHO})
        threading.Thread(target=lambda: (sock.sendall(data), sock.shutdown(socket.SHUT_WR))).start()
        assert sock.makefile("rb").read() == data + b"<eof>"
        sock = direct("a.ok.test", {SINK})
        assert drain(sock) == "bye"
        sock.sendall(b"last words")
    """, *ALLOW)
    eventually(lambda: started_network.seen("sunk") == ["last words"], "what was sent just before the exit arrives")


def test_what_was_sent_just_before_the_exit_reaches_a_slow_reader(user, net):
    user.python(f"""
        socket.create_connection(("a.ok.test", {LATE}), 30).sendall(bytes(5))
        direct("a.ok.test", {LATE}).sendall(bytes(1 << 20))
        os._exit(0)
    """, *ALLOW)
    eventually(lambda: len(net.seen("late")) == 2, "both have ended")
    assert set(net.seen("late")) == {"5", str(1 << 20)}


def test_an_update_opens_names_cuts_connections_and_outdates_stand_ins(user, rpc, net):
    kept, script = rpc.open(), user.python_script(attempts(("cut.test", ECHO)))
    assert rpc.works(script, sandbox=kept) == "unknown"
    rpc.call("update", sandbox=kept, allowedDomains=["*.test"])
    id = rpc.background(user.python_script(f"""
        address, stays = socket.gethostbyname("cut.test"), direct("stays.test", {ECHO})
        cut = direct(address, {ECHO})
        print("up", flush=True)
        outcome(cut.recv, 1)
        stays.sendall(b"x")
        print(stays.recv(1).decode(), outcome(direct, address, {ECHO}), outcome(direct, "cut.test", {ECHO}))
    """), sandbox=kept, timeoutMs=30000)
    rpc.call("update", sandbox=kept, deniedDomains=["cut.test"])
    assert rpc.result(id) and rpc.output(id) == b"up\nx EACCES unknown\n", rpc.output(id, "stderr")


@pytest.mark.parametrize("allow", [True, False])
@pytest.mark.parametrize("host", ["new.test", FAR])
def test_the_client_is_asked_about_an_unlisted_host_before_any_lookup(user, rpc, net, host, allow):
    id = rpc.start(user.python_script(attempts((host, ECHO), (host, ECHO))), sandbox=rpc.open(ask={}))
    rpc.until(lambda: rpc.seen("ask") or id in rpc.answers)
    assert rpc.seen("ask"), rpc.answers[id]
    question = rpc.notified("ask")
    assert (question["target"], net.seen("lookup")) == (f"{host}:{ECHO}", [])
    rpc.call("answer", ask=question["ask"], allow=allow)
    assert rpc.result(id)["stdout"].split() == ["ok" if allow else "EACCES"] * 2 and rpc.seen("ask") == []


def test_localhost_reaches_the_hosts_loopback_and_nothing_else(anywhere):
    code = attempts(("localhost", LOCAL_PORT), ("127.0.0.1", 81), ("::1", LOCAL_PORT), ("127.0.0.1", CLOSED),
                    (NEAR, LOCAL_PORT), (FAR, 80), ("a.ok.test", 80))
    assert anywhere.python(code, *anywhere.policy(network="localhost")) == "ok ok ok ECONNREFUSED EACCES EACCES unknown"
    unreached = "EACCES" if anywhere.backend == "landlock" else "ECONNREFUSED"
    assert anywhere.python(code).split()[:4] == [unreached] * 3 + ["ECONNREFUSED"]


@pytest.mark.parametrize("anywhere", WITH_OWN_NETWORK, ids=label, indirect=True)
def test_under_localhost_a_server_inside_comes_first(anywhere):
    anywhere.python(rf"""
        for timeout in (None, 30):
            with socket.create_server(("127.0.0.1", {LOCAL_PORT})) as server:
                with socket.create_connection(("127.0.0.1", {LOCAL_PORT}), timeout) as sock:
                    server.accept()[0].sendall(b"inside")
                    assert drain(sock) == "inside"
            with socket.create_connection(("127.0.0.1", {LOCAL_PORT}), timeout) as sock:
                sock.sendall(b"GET /host HTTP/1.0\r\n\r\n")
                assert "GET /host" in drain(sock)
    """, *anywhere.policy(network="localhost", timeoutMs=60000))


@pytest.mark.parametrize("anywhere", WITH_OWN_NETWORK, ids=label, indirect=True)
def test_a_closed_server_frees_its_port_and_many_sockets_exhaust_nothing(anywhere):
    anywhere.python("""
        for _ in range(1200):
            socket.socket().close()
        for _ in range(3):
            with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
                tcp.bind(("127.0.0.1", 5000)); udp.bind(("127.0.0.1", 5000))
        with socket.create_server(("127.0.0.1", 5000)):
            direct("127.0.0.1", 5000)
        assert outcome(direct, "127.0.0.1", 5000) == "ECONNREFUSED"
    """, *ALLOW)


def test_a_send_timeout_ends_the_wait_for_a_silent_host(anywhere):
    assert anywhere.python(f"""
        import struct
        def attempt(address, seconds, microseconds):
            sock = socket.socket(socket.AF_INET6)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", seconds, microseconds))
            return outcome(sock.connect, (address, {ECHO}))
        print(attempt("{SILENT6}", 0, 100_000), attempt("{FAR6}", 30, 0))
    """, *rules(anywhere, [f"[{SILENT6}]", f"[{FAR6}]"])) == "EINPROGRESS ok"


def test_without_the_broker_localhost_is_refused(user, net):
    assert "localhost" in user.refuses(*user.policy(network="localhost", filesystem={"guard": "mounts"}))
    user.works(f"curl -sf http://localhost:{LOCAL_PORT}/", *user.policy(network="localhost"))
