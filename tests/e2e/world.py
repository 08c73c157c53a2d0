"""A private network for the tests: two namespaces joined by a veth pair, so that no packet can leave.

Run as a program inside the `near` namespace, where cordon will run too. It serves the resolver and a
loopback service there, and origins on `far`. What they see is appended to FOLDER/seen.
"""

import base64
import ctypes
import gzip
import hashlib
import json
import resource
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler
from pathlib import Path

NEAR, FAR, FAR6, SILENT6 = "192.0.2.1", "192.0.2.2", "2001:db8::2", "2001:db8::dead"
LOCAL_PORT, PARENT, TLS_PARENT = 8000, 3128, 3129
ECHO, SCRIPTED, FLOOD, SINK, LATE, DEAF, CLOSED, GREETER = range(7000, 7008)
API, TLS_API = 8080, 8443
KEY = "sk-live/Zq7+Rm4xW9=Kd2pT6vYb8"
ADDRESSES = {"loop": ["127.0.0.1"], "own": [NEAR], "six": [FAR6], "both": [SILENT6, FAR], "mixed": ["127.0.0.1", FAR]}
CLONE_NEWNET = 0x40000000


def note(*words):
    with open(Path(sys.argv[1]) / "seen", "a", encoding="utf-8") as seen:
        seen.write(" ".join(map(str, words)) + "\n")


class Resolver(socketserver.BaseRequestHandler):
    """By a name's first label: those of ADDRESSES, `slow` never answers, `nx` does not exist, others are FAR."""

    def handle(self):
        query, sock = self.request
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1:at + 1 + query[at]].decode("latin-1").lower())
            at += query[at] + 1
        note("lookup", ".".join(labels))
        if labels[0] == "slow":
            return
        kind = query[at + 1:at + 3]
        family = socket.AF_INET if kind == b"\0\1" else socket.AF_INET6
        known = [] if labels[0] == "nx" else ADDRESSES.get(labels[0], [FAR])
        packed = [socket.inet_pton(family, a) for a in known if (":" in a) == (family == socket.AF_INET6)]
        records = [b"\xc0\x0c" + kind + b"\0\1\0\0\0\0\0" + bytes([len(p)]) + p for p in packed]
        header = query[:2] + bytes([0x81, 0x80 if known else 0x83, 0, 1, 0, len(records), 0, 0, 0, 0])
        sock.sendto(header + query[12:at + 5] + b"".join(records), self.client_address)


class Origin(BaseHTTPRequestHandler):
    """Answers with the request's head as it arrived, and the digest of its body."""

    protocol_version = "HTTP/1.1"

    def body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            left = int(self.headers["Content-Length"] or 0)
            while left and (piece := self.rfile.read(min(left, 1 << 20))):
                left -= len(piece)
                yield piece
            return
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        while self.rfile.readline().strip():
            pass

    def do_GET(self):
        note("request", self.headers["Host"], self.path[:100])
        digest = hashlib.sha256()
        for piece in self.body():
            digest.update(piece)
        lines = [self.requestline, *(f"{k}: {v}" for k, v in self.headers.items()),
                 f"peer {self.client_address[1]}", f"digest {digest.hexdigest()}", ""]
        answer = "\n".join(lines).encode("latin-1")
        self.send_response(200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(answer)

    do_POST = do_PUT = do_HEAD = do_GET

    def log_message(self, *_):
        pass


class Api(Origin):
    """Wants KEY, and gives it back in each way that a careless server might."""

    def login(self):
        kind, _, value = self.headers.get("Authorization", "").partition(" ")
        return base64.b64decode(value).decode() if kind == "Basic" else value

    def answer(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    def do_GET(self):
        size = sum(map(len, self.body()))
        note("api", json.dumps({"request": f"{self.command} {self.path}", "login": self.login(), "size": size,
                                "headers": dict(self.headers)}))
        path = self.path.split("?")[0]
        if KEY not in self.login():
            return self.answer(b"who?", 401, WWW_Authenticate='Basic realm="api"')
        if special := getattr(self, "serve_" + path[1:], None):
            return special()
        file = Path(sys.argv[1]) / "www" / (path[1:] + "index.html" * path.endswith("/"))
        kind = "text/html" if file.suffix == ".html" else "application/octet-stream"
        return self.answer(file.read_bytes() if file.is_file() else b"ok", Content_Type=kind)

    do_POST = do_PUT = do_HEAD = do_DELETE = do_TRACE = do_GET

    def serve_echo(self):
        forms = [KEY, self.headers["Authorization"], urllib.parse.quote(KEY, safe=""), KEY.replace("/", "\\/"),
                 *(base64.b64encode(b"x" * n + KEY.encode()).decode() for n in range(3))]
        self.answer("\n".join(forms).encode())

    def serve_everywhere(self):
        drip = "".join(f"1\r\n{letter}\r\n" for letter in f"<{KEY}>")
        for piece in (f"HTTP/1.1 103 {KEY}\r\nLink: {KEY}\r\n\r\nHTTP/1.1 200 {KEY}\r\nX-Key: {KEY}\r\n",
                      "Transfer-Encoding: chunked\r\n\r\n", *drip, f"0\r\nX-Last: {KEY}\r\n\r\n"):
            self.wfile.write(piece.encode())

    def serve_events(self):
        self.wfile.write(f"HTTP/1.1 200 OK\r\n\r\ndata: {KEY}\n\n".encode())
        self.rfile.read()

    def serve_gzip(self):
        self.answer(gzip.compress(KEY.encode()), Content_Encoding="gzip")

    def serve_part(self):
        self.answer(KEY[:5].encode(), 206, Content_Range=f"bytes 0-4/{len(KEY)}")

    def serve_socket(self):
        self.wfile.write(b"HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        first, rest = b"key " + KEY[:9].encode(), KEY[9:].encode() + self.rfile.read(2)
        self.wfile.write(bytes([1, len(first)]) + first + bytes([0x80, len(rest)]) + rest)
        self.close_connection = True


class TlsApi(Api):
    def setup(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(Path(sys.argv[1]) / "server.pem")
        self.request = context.wrap_socket(self.request, server_side=True)
        super().setup()

    def finish(self):
        super().finish()
        self.request.close()


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while piece := self.request.recv(65536):
            self.request.sendall(piece)
        self.request.sendall(b"<eof>")


class Scripted(socketserver.StreamRequestHandler):
    """Reads a head and sends FOLDER/scripts/HOST. A script ending in `+echo` goes on to echo; `+hang` waits."""

    def handle(self):
        head = b"".join(iter(lambda: self.rfile.readline() or b"\r\n", b"\r\n")).decode()
        host = head.split("Host: ")[1].split()[0].split(":")[0]
        note("scripted", host, repr(head))
        script = (Path(sys.argv[1]) / "scripts" / host).read_bytes()
        self.wfile.write(script.removesuffix(b"+echo").removesuffix(b"+hang"))
        while script.endswith((b"+echo", b"+hang")) and (piece := self.rfile.read1()):
            if script.endswith(b"+echo"):
                self.wfile.write(piece)
        note("ended", host)


class Flood(socketserver.BaseRequestHandler):
    """Sends until it is blocked for half a second, and notes how much that took."""

    def handle(self):
        name, sent = self.request.recv(100).decode(), 0
        self.request.settimeout(0.5)
        try:
            while sent < 1 << 30:
                sent += self.request.send(bytes(1 << 20))
        except TimeoutError:
            note("blocked", name, sent)


class Sink(socketserver.StreamRequestHandler):
    """Closes its sending side first, and notes what still arrives."""

    def handle(self):
        self.request.sendall(b"bye")
        self.request.shutdown(socket.SHUT_WR)
        note("sunk", self.rfile.read().decode())


class Late(socketserver.StreamRequestHandler):
    """Starts to read only after two seconds, and notes how much arrives."""

    def handle(self):
        time.sleep(2)
        note("late", len(self.rfile.read()))


class TlsParent(socketserver.BaseRequestHandler):
    """TLS in front of the real parent proxy, with one thread for both directions."""

    def handle(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(Path(sys.argv[1]) / "server.pem")
        context.sni_callback = lambda _, name, __: note("sni", name)
        near = context.wrap_socket(self.request, server_side=True)
        with near, socket.create_connection((FAR, PARENT)) as far:
            for end in (near, far):
                end.settimeout(0.005)
            while True:
                for source, sink in ((near, far), (far, near)):
                    try:
                        piece = source.recv(65536)
                    except TimeoutError:
                        continue
                    if not piece:
                        return
                    sink.sendall(piece)


class TcpServer(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    request_queue_size = 4096
    allow_reuse_address = True


def serve(server):
    server.daemon_threads = True
    server.handle_error = lambda *_: None
    threading.Thread(target=server.serve_forever, daemon=True).start()


def sh(script):
    subprocess.run(["sh", "-ec", script], check=True)


def make_far_side():
    """Moves the calling thread, and so all that it starts, into a new network namespace."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNET):
        raise OSError("cannot make a network namespace")
    sh(f"ip link add far type veth peer name near netns 1; ip addr add {FAR}/24 dev far;"
       f"ip addr add {FAR6}/64 dev far nodad; ip link set far up; ip link set lo up")
    for port, handler in ((80, Origin), (ECHO, Echo), (SCRIPTED, Scripted), (FLOOD, Flood), (SINK, Sink),
                          (LATE, Late), (DEAF, lambda *_: time.sleep(600)), (TLS_PARENT, TlsParent), (API, Api),
                          (TLS_API, TlsApi), (GREETER, lambda client, *_: client.sendall(b"220 hello"))):
        serve(TcpServer(("::", port), handler))
    subprocess.Popen(["sh", Path(sys.argv[1]) / "far.sh"], stdin=subprocess.DEVNULL, stdout=sys.stderr)


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    folder = Path(sys.argv[1])
    for name in ("resolv.conf", "hosts", "passwd"):
        sh(f"mount --bind {folder}/{name} /etc/{name}")
    sh(f"mount --bind {folder}/ssh /etc/ssh; ip link set lo up")
    with ThreadPoolExecutor(1) as thread:
        thread.submit(make_far_side).result()
    sh(f"ip addr add {NEAR}/24 dev near; ip addr add 2001:db8::1/64 dev near nodad; ip link set near up;"
       f"ip neighbour add {SILENT6} lladdr 02:00:00:00:00:01 dev near")
    serve(socketserver.ThreadingUDPServer(("127.0.0.1", 53), Resolver))
    for port in (LOCAL_PORT, 81):
        serve(TcpServer(("::", port), Origin))
    serve(TcpServer(("::", TLS_API), TlsApi))
    for port in (443, 2222, PARENT):
        deadline = time.monotonic() + 30
        while socket.socket().connect_ex((FAR, port)):
            assert time.monotonic() < deadline, f"the server on port {port} did not start"
            time.sleep(0.02)
    print("ready", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
