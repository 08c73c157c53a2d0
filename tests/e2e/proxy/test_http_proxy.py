"""What the HTTP proxy does to messages."""

import hashlib
import json

import pytest
from machine import eventually
from world import CLOSED, DEAF, ECHO, FLOOD, LATE, SCRIPTED

pytestmark = pytest.mark.also_with_landlock

OK = ("--allow-host", "ok.test", "--allow-host", "*.ok.test")
SCRIPT = f"http://s.ok.test:{SCRIPTED}/"


def answer(user, text):
    return json.loads(user.python(f"import json; print(json.dumps(http({text!r})))", *OK))


def get(url, *headers, version="1.1"):
    return f"GET {url} HTTP/{version}\r\n" + "".join(f"{header}\r\n" for header in headers) + "\r\n"


def test_paths_and_headers_pass_as_sent_but_hop_by_hop_ones(user, net):
    path = "/a/../%2f//b?x=|{}&y=\xe9"
    seen = answer(user, get(f"http://OK.test{path}", "Host: no.test", "x-lOwer: 1", "Dup: a", "Dup: b", "X-Hop: 1",
                            "Connection: X-Hop", "Proxy-Authorization: Basic eA==", "Keep-Alive: 5", "TE: trailers"))
    assert seen.split("\r\n\r\n")[1].split("\npeer")[0].split("\n") == [
        f"GET {path} HTTP/1.1", "Host: ok.test", "x-lOwer: 1", "Dup: a", "Dup: b", "Via: 1.1 cordon"]


def test_heads_pass_up_to_64_kib(user, net):
    assert " 200 " in answer(user, get("http://ok.test/" + "p" * 30_000, "Cookie: " + "c" * 35_000))[:20]
    assert " 431 " in answer(user, get("http://ok.test/", "Cookie: " + "c" * 66_000))[:20]


def test_a_connection_is_kept_and_each_request_on_it_is_judged(user, net):
    head = "HEAD http://ok.test/0 HTTP/1.1\r\n\r\n"
    urls = ("ok.test/1", "ok.test/2", "a.ok.test/3", "no.test/4")
    seen = answer(user, head + "".join(get(f"http://{url}") for url in urls))
    assert net.seen("request") == ["ok.test /0", "ok.test /1", "ok.test /2", "a.ok.test /3"] and " 403 " in seen
    first, second, third = (line for line in seen.split("\n") if line.startswith("peer"))
    assert first == second != third


@pytest.mark.parametrize("how", ["-T big", "-T - < big", "-p -T big"])
def test_large_bodies_stream_after_100_continue(user, net, how):
    user.host("head -c 80000000 /dev/urandom > big")
    seen = user.works(f"curl -sv --expect100-timeout 100 {how} http://ok.test/up 2>&1", *OK)
    assert hashlib.sha256((user.work / "big").read_bytes()).hexdigest() in seen and "100 Continue" in seen


@pytest.mark.parametrize("rest", [
    "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n",
    "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "Content-Length: +1\r\n\r\na",
    "Transfer-Encoding: gzip\r\n\r\n",
    "Transfer-Encoding: identity, chunked\r\n\r\n0\r\n\r\n",
    "Transfer-Encoding: chunked, gzip\r\n\r\n0\r\n\r\n",
    "Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n",
    "Transfer-Encoding: chunked\r\n\r\n0\r\nContent-Length: 1\r\n\r\n",
    "Transfer-Encoding: chunked\r\n\r\nzz\r\n\r\n",
    "A: b\nContent-Length: 1\r\n\r\na",
])
def test_ambiguous_framing_is_400(user, net, rest):
    assert answer(user, "POST http://ok.test/ HTTP/1.1\r\n" + rest).startswith("HTTP/1.1 400 ")
    assert net.seen("request") == []


@pytest.mark.parametrize("url, status", [
    ("/", 400), ("http://ok.test@no.test/", 400), ("gopher://ok.test/", 400), ("http://nx.ok.test/", 502),
    (f"http://ok.test:{CLOSED}/", 502)])
def test_failures_have_their_status(user, net, url, status):
    assert answer(user, get(url)).startswith(f"HTTP/1.1 {status} ")


def test_connection_cannot_strip_the_framing(user, net):
    smuggled = get("/smuggled", "Host: no.test")
    answer(user, f"POST http://ok.test/ HTTP/1.1\r\nConnection: content-length\r\n"
                 f"Content-Length: {len(smuggled)}\r\n\r\n{smuggled}")
    assert net.seen("request") == ["ok.test /"]


def test_http_1_0_on_either_side(user, net):
    net.script("s.ok.test", "HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
                            "2;x=y\r\nhe\r\n3\r\nllo\r\n0\r\nSum: 1\r\n\r\n")
    old = answer(user, get(SCRIPT, version="1.0"))
    assert old.startswith("HTTP/1.1 200") and old.endswith("Connection: close\r\n\r\nhello") and "chunked" not in old
    new = answer(user, get(SCRIPT))
    assert new.startswith("HTTP/1.1 103") and new.endswith("\r\n0\r\nSum: 1\r\n\r\n")
    net.script("s.ok.test", "HTTP/1.0 200\nA: b\n\nuntil the end")
    assert user.works(f"curl -sf {SCRIPT} {SCRIPT}", *OK) == "until the end" * 2


def test_a_server_that_closes_between_requests_is_dialled_again(user, net):
    net.script("s.ok.test", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
    assert user.works(f"curl -sf {f'{SCRIPT} ' * 20}", *OK) == "ok" * 20


@pytest.mark.parametrize("response", [
    "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort",
    "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n",
    "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", "junk\r\n\r\n", "",
    "HTTP/1.1 101 Switching\r\nUpgrade: x\r\n\r\n"])
def test_a_broken_response_never_passes_for_a_whole_one(user, net, response):
    net.script("s.ok.test", response)
    for version in ("--http1.1", "--http1.0"):
        user.fails(f"curl -sSf {version} {SCRIPT}", *OK, because=("error: 502", "transfer closed", "reset by peer"))


def test_an_answer_before_the_upload_ends_arrives(user, net):
    net.script("s.ok.test", "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n+hang")
    code = rf"""
        sock = dial(); sock.sendall(b"PUT {SCRIPT} HTTP/1.1\r\nContent-Length: 999999\r\n\r\nstart"); print(drain(sock))
    """
    assert user.python(code, *OK).startswith("HTTP/1.1 413")


def test_websocket_upgrade(user, net):
    net.script("s.ok.test", "HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nfirst+echo")
    seen = answer(user, get(SCRIPT, "Connection: keep-alive, Upgrade", "Upgrade: websocket") + "-frame")
    assert "Upgrade: websocket\r\n" in seen and seen.endswith("\r\n\r\nfirst-frame")
    assert r"Connection: Upgrade\r\nUpgrade: websocket" in net.seen("scripted")[0]


def test_a_slow_reader_slows_the_sender(user, net):
    user.python("pass")
    code = f"from client import *; s = tunnel('ok.test:{FLOOD}'); s.sendall(b'f'); print(); input()"
    user.background(f'python3 -uc "{code}"', *OK, stdin=-1)
    eventually(lambda: net.seen("blocked"), "the sender is blocked")
    assert int(net.seen("blocked")[0].split()[1]) < 100 << 20


def test_tunnels_carry_bytes_exactly_and_survive_urgent_data(user, net):
    code = f"""
        import threading
        sock, data = tunnel("ok.test:{ECHO}"), os.urandom(30_000_000)
        def send():
            sock.sendall(data[:100]); sock.send(b"!", socket.MSG_OOB); sock.sendall(data[100:]); sock.shutdown(1)
        threading.Thread(target=send).start()
        print(drain(sock).encode("latin-1") == data + b"<eof>")
    """
    assert user.python(code, *OK) == "True"


def test_connections_are_bounded_and_come_back(user, net):
    code = r"""
        import resource, time
        print(resource.getrlimit(resource.RLIMIT_NOFILE)[0])
        resource.setrlimit(resource.RLIMIT_NOFILE, (2000, 2000))
        held = [dial() for _ in range(1024)]
        print(dial().recv(12).decode())
        del held
        while " 200 " not in os.popen("curl -si http://ok.test/").read(): time.sleep(0.01)
    """
    user.wrapper += ["prlimit", "--nofile=1024:"]
    assert user.python(code, *OK) == "1024\nHTTP/1.1 503"


def test_stalled_handshakes_end(user, net):
    """The one slow test: both protocols and a parent that never answers share the 30 seconds."""
    net.script("s.ok.test", "+hang")
    code = r"""
        socks_client, http_client, waiting = dial("socks_proxy"), dial(), dial()
        socks_client.sendall(b"\5"); http_client.sendall(b"GET http://")
        waiting.sendall(b"CONNECT s.ok.test:80 HTTP/1.1\r\n\r\n")
        print(repr(drain(socks_client) + drain(http_client)), drain(waiting))
    """
    user.env["https_proxy"] = f"ok.test:{SCRIPTED}"
    seen = user.python(code, *OK)
    assert seen.startswith("'' HTTP/1.1 504") and "parent proxy" in seen


def test_what_a_command_sent_before_it_exited_all_arrives(user, net):
    code = f"""
        sock, sent = tunnel("ok.test:{LATE}"), 0
        sock.settimeout(0.3)
        try:
            while True: sent += sock.send(bytes(1 << 20))
        except TimeoutError: print(sent)
    """
    sent = user.python(code, *OK)
    eventually(lambda: net.seen("late") == [sent], "every byte has arrived")


def test_clients_that_left_a_quiet_server_give_up_their_places(user, net):
    net.script("s.ok.test", "HTTP/1.1 200 OK\r\n\r\nevent+hang")
    code = rf"""
        for _ in range(1100):
            with dial() as sock:
                sock.sendall(b"GET {SCRIPT} HTTP/1.1\r\n\r\n")
                assert sock.recv(999).endswith(b"event")
    """
    user.python(code, *OK)


def test_a_signal_ends_the_wait_for_a_peer_that_does_not_read(user, net):
    user.put("fill.py", f"from client import *\ns = tunnel('ok.test:{DEAF}')\ns.settimeout(0.5)\n"
                        "try: s.sendall(bytes(1 << 28))\nexcept TimeoutError: open('full', 'w')")
    user.python("pass")
    run = " ".join(user.boxed("--allow-host", "ok.test", "--report", "../r.json", "python3", "fill.py"))
    done = user.run(["sh", "-c", f"{run} & until [ -e full ]; do sleep .1; done; sleep 1;"
                                 "kill $!; wait $!"])
    assert done.returncode == 0 and json.loads((user.home / "r.json").read_text())["warnings"] == []
