"""usage: fake_daemon.py SOCKET REQUESTS LAST_WORDS. Reads that many requests from each client, replies and closes."""

import os
import socket
import sys

path, requests, last_words = sys.argv[1:]
os.makedirs(os.path.dirname(path), 0o755, exist_ok=True)
with socket.socket(socket.AF_UNIX) as server:
    server.bind(path)
    os.chmod(path, 0o777)
    server.listen()
    print("listening", flush=True)
    while True:
        with server.accept()[0] as client, client.makefile("rb") as lines:
            try:
                for _ in range(int(requests)):
                    print(lines.readline().decode(), end="", flush=True)
                client.sendall(last_words.encode())
            except ConnectionError:
                pass
