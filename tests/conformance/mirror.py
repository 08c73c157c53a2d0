"""A package registry on the made-up machine's loopback."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT = 4873
HOST = f"localhost:{PORT}"
URL = f"http://{HOST}"
ARCHIVES = (".tgz", ".whl", ".crate", ".zip", ".jar")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(ConnectionError):  # clients drop the connections that they kept
            super().handle()

    def do_GET(self):
        path = self.path.partition("?")[0].removeprefix("/")
        content = self.server.files.get(path)
        is_archive = path.endswith(ARCHIVES)
        self.send_response(404 if content is None else 200)
        self.send_header("Content-Type", "text/html" if path.endswith("/") else "application/octet-stream")
        self.send_header("Content-Length", str(len(content or b"")))
        self.send_header("Cache-Control", "max-age=31536000, immutable" if is_archive else "no-cache")
        self.end_headers()
        if content and self.command == "GET":
            self.server.downloads += is_archive
            self.wfile.write(content)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving(files):
    """Gives the server, whose `downloads` counts the packages that it has sent."""
    with ThreadingHTTPServer(("127.0.0.1", PORT), Handler) as server:
        server.files, server.downloads = files, 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
