"""A private network for the tests: two namespaces joined by a veth pair, so that no packet can leave.

Run as a program inside the `near` namespace, where cordon will run too. It serves the resolver and a
loopback service there, and origins on `far`. What they see is appended to FOLDER/seen.
"""

import ctypes
import hashlib
import resource
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler
from pathlib import Path

NEAR, FAR, FAR6, SILENT6 = "192.0.2.1", "192.0.2.2", "2001:db8::2", "2001:db8::dead"
LOCAL_PORT, PARENT, TLS_PARENT = 8000, 3128, 3129
ECHO, SCRIPTED, FLOOD, SINK, LATE, DEAF, CLOSED = range(7000, 7007)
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
                          (LATE, Late), (DEAF, lambda *_: time.sleep(600)), (TLS_PARENT, TlsParent)):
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
    for port in (443, 2222, PARENT):
        deadline = time.monotonic() + 30
        while socket.socket().connect_ex((FAR, port)):
            assert time.monotonic() < deadline, f"the server on port {port} did not start"
            time.sleep(0.02)
    print("ready", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
