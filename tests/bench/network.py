"""What the proxies add. All traffic stays on the loopback."""

import socket
import subprocess
import sys
import threading

from timing import CORDON, Pair, background, compiled, connect, peer, private_file, require, self_timed

TUNNEL_BYTES = 2 << 30
TUNNEL_CLIENT = r"""
import base64, os, socket, sys, time, urllib.parse
began, port, proxy = time.perf_counter(), sys.argv[1], urllib.parse.urlparse(os.environ.get("http_proxy", ""))
sock = socket.create_connection(("127.0.0.1", proxy.port or int(port)))
if proxy.port:
    login = base64.b64encode(urllib.parse.unquote(f"{proxy.username}:{proxy.password}").encode()).decode()
    field = f"Proxy-Authorization: Basic {login}\r\n" if proxy.username else ""
    sock.sendall(f"CONNECT 127.0.0.1:{port} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n{field}\r\n".encode())
buffer, total = bytearray(1 << 20), 0
while count := sock.recv_into(buffer):
    total += count
assert total >= int(sys.argv[2])
print(time.perf_counter() - began)
"""
REQUESTS = 10_000


def allowing(port):
    return [*CORDON, "--allow-host", f"127.0.0.1:{port}", "--"]


def send_zeros(server):
    block = bytes(1 << 20)
    while True:
        with server.accept()[0] as connection:
            for _ in range(TUNNEL_BYTES // len(block)):
                connection.sendall(block)


def tunnelling(sandbox, rounds):
    server = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=send_zeros, args=(server,), daemon=True).start()
    port = server.getsockname()[1]
    client = [sys.executable, private_file("project/tunnel.py", TUNNEL_CLIENT), str(port), str(TUNNEL_BYTES)]
    return Pair(self_timed([*sandbox(port), *client]), self_timed(client), rounds)


def start_origin(stack):
    """Returns its port."""
    return int(background(stack, [compiled("small_requests")], stdout=subprocess.PIPE).stdout.readline())


def asking(port, connections=32):
    return ["./small_requests", str(port), str(connections), str(REQUESTS)]


def requests(stack):
    require("tinyproxy")
    port = start_origin(stack)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    settings = private_file("tinyproxy.conf", f"Listen {address[0]}\nPort {address[1]}\nMaxClients 256\n"
                                              "LogLevel Critical\n")
    tinyproxy = background(stack, ["tinyproxy", "-d", "-c", settings], stdout=subprocess.DEVNULL)
    connect(tinyproxy, socket.AF_INET, address).close()
    reference = ["env", f"http_proxy=http://127.0.0.1:{address[1]}", *asking(port)]
    return Pair(self_timed([*allowing(port), *asking(port)]), self_timed(reference), 5)


BENCHMARKS = {
    "tunnel": lambda _: tunnelling(allowing, 7),
    "tunnel-srt": lambda _: tunnelling(lambda port: peer("srt", [f"127.0.0.1:{port}"]), 2),
    "requests": requests,
}
