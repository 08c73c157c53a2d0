"""Raw clients for tests to use inside a sandbox."""

import errno
import os
import socket
from urllib.parse import urlparse

TEMPORARY = os.environ.get("TMPDIR", "/tmp")


def dial(variable="http_proxy"):
    url = urlparse(os.environ[variable])
    return socket.create_connection((url.hostname, url.port), timeout=60)


def drain(sock):
    return b"".join(iter(lambda: sock.recv(65536), b"")).decode("latin-1")


def http(text):
    """Sends the text as it stands, half-closes, and returns all that comes back."""
    sock = dial()
    sock.sendall(text.encode("latin-1"))
    sock.shutdown(socket.SHUT_WR)
    return drain(sock)


def tunnel(target):
    sock = dial()
    sock.sendall(f"CONNECT {target} HTTP/1.1\r\n\r\n".encode())
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += sock.recv(1) or b"\r\n\r\n"
    assert b" 200 " in head, head
    return sock


def socks(host, port, early=b"", command=1, kind=3):
    """Sends greeting, request and early data at once; returns the reply code and the socket."""
    name = host.encode("latin-1")
    families = {1: socket.AF_INET, 4: socket.AF_INET6}
    address = socket.inet_pton(families[kind], host) if kind in families else bytes([len(name)]) + name
    sock = dial("socks_proxy")
    sock.sendall(b"\5\2\2\0" + bytes([5, command, 0, kind]) + address + port.to_bytes(2, "big") + early)
    answer = b""
    while len(answer) < 12:
        answer += sock.recv(12 - len(answer)) or b"?" * 12
    assert answer[:3] == b"\5\0\5", answer
    return answer[3], sock


def outcome(call, *arguments):
    """`ok`, the name of the errno, or `unknown` for a name that does not resolve."""
    try:
        call(*arguments)
    except socket.gaierror:
        return "unknown"
    except OSError as error:
        return errno.errorcode.get(error.errno, repr(error))
    return "ok"


def direct(host, port):
    """A blocking connection that knows of no proxy."""
    return socket.create_connection((host, port))


def unix(kind=socket.SOCK_STREAM):
    return socket.socket(socket.AF_UNIX, kind)


def bound(name, kind=socket.SOCK_STREAM, backlog=16):
    sock = unix(kind)
    sock.bind(name)
    if kind != socket.SOCK_DGRAM:
        sock.listen(backlog)
    return sock


def connected(name, kind=socket.SOCK_STREAM):
    sock = unix(kind)
    sock.connect(name)
    return sock
