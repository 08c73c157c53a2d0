"""What users wait for, under the default policy, against the same job unsandboxed."""

import base64
import contextlib
import functools
import hashlib
import http.server
import io
import json
import subprocess
import tarfile
import threading
from pathlib import Path

from files import archive, clearing, least_broker
from timing import CORDON, Pair, after, require, timed

FILES = 10_000
PACKAGES = 450
QUIETLY = [*CORDON, "--quiet", "--"]
COMMIT = "git add -A; git -c user.name=T -c user.email=t@example.com -c gc.auto=0 commit -qm files"


def shell(script):
    subprocess.run(["sh", "-ec", script], check=True)


def new_project(stack, name):
    folder = Path.home() / name
    subprocess.run(["git", "init", "-q", "-b", "main", folder], check=True)
    stack.enter_context(contextlib.chdir(folder))


def both_ways(prepare, command, boxed=QUIETLY):
    return Pair(after(prepare, timed([*boxed, *command])), after(prepare, timed(command)), 5)


def text_of(seed, size):
    """Each is different, and compresses about as source code does."""
    words = (f"const {hashlib.md5(f'{seed}-{line}'.encode()).hexdigest()[:8]} = require({line});\n"
             for line in range(size // 30))
    return "".join(words).encode()


def write_sources(version):
    for number in range(FILES):
        file = Path(f"files/{number // 500}/{number // 20}/{number}.js")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text_of((version, number), 200 + number % 2000))


def checkout(stack):
    new_project(stack, "checkout")
    write_sources("first")
    shell(f"{COMMIT}; git checkout -qb other")
    write_sources("second")
    shell(f"{COMMIT}; git gc -q")
    return both_ways("sync -f .", ["git", "checkout", "-q", "-"])


def clone(stack, is_floor=False):
    new_project(stack, "clone-floor" if is_floor else "clone")
    write_sources("first")
    shell(f"{COMMIT}; git gc -q")
    return both_ways(clearing("copy"), ["git", "clone", "-q", ".", "copy"], least_broker() if is_floor else QUIETLY)


def remove(stack):
    new_project(stack, "remove")
    return both_ways(f"tar xf {archive('files.tar', range(FILES))}; sync -f .", ["rm", "-rf", "files"])


def package(number):
    """Most have a few files and one in ten has hundreds, for about 16,000 in all."""
    members = {f"lib/{each // 20}/{each}.js": text_of((number, each), 500 + each * 997 % 12_000)
               for each in range(10 if number % 10 else 250)}
    members["package.json"] = json.dumps({"name": f"p{number}", "version": "1.0.0"}).encode()
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as made:
        for name, content in members.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(content)
            made.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


class Registry(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class RoomyServer(http.server.ThreadingHTTPServer):
    request_queue_size = 512  # npm connects for many packages at once


def npm_ci(stack, is_floor=False):
    """The first round, which is not counted, fills each side's cache from a registry on the loopback."""
    require("npm")
    served = Path.home() / "registry"
    served.mkdir(exist_ok=True)
    server = stack.enter_context(RoomyServer(("127.0.0.1", 0), functools.partial(Registry, directory=served)))
    threading.Thread(target=server.serve_forever).start()
    stack.callback(server.shutdown)
    host = f"127.0.0.1:{server.server_port}"

    new_project(stack, "npm-ci-floor" if is_floor else "npm-ci")
    project = {"name": "project", "dependencies": {f"p{number}": "1.0.0" for number in range(PACKAGES)}}
    locked = {"": project}
    for number in range(PACKAGES):
        content = package(number)
        (served / f"p{number}.tgz").write_bytes(content)
        locked[f"node_modules/p{number}"] = {
            "version": "1.0.0", "resolved": f"http://{host}/p{number}.tgz",
            "integrity": "sha512-" + base64.b64encode(hashlib.sha512(content).digest()).decode()}
    Path("package.json").write_text(json.dumps(project))
    Path("package-lock.json").write_text(json.dumps({"name": "project", "lockfileVersion": 3, "packages": locked}))
    command = f"npm ci --registry http://{host} --no-audit --no-fund --no-update-notifier --loglevel silent".split()
    boxed = least_broker() if is_floor else [*CORDON, "--quiet", "--allow-host", host, "--"]
    return both_ways(clearing("node_modules"), command, boxed)


BENCHMARKS = {"npm-ci": npm_ci, "npm-ci-floor": lambda stack: npm_ci(stack, True), "checkout": checkout, "clone": clone,
              "clone-floor": lambda stack: clone(stack, True), "remove": remove}
