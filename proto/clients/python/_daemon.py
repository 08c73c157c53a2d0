"""Finds the user's daemon, or starts a private one. node/daemon.ts does the same."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import socket
import stat
import subprocess
import threading
from pathlib import Path
from typing import IO, Iterator, cast

from ._client import Disconnected, _spawn, socket_path

_MOST_LINKS = 40

_starting = threading.Lock()
_private_socket: str | None = None


def _renew_lock() -> None:
    global _starting
    _starting = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)


def owners_socket() -> str:
    """A program has one private daemon, so that its clients see the same named sandboxes."""
    global _private_socket
    if os.environ.get("CORDON_SOCKET") or os.environ.get("CORDON_TOKEN_SOCKET"):
        return socket_path()
    with _starting:
        if _private_socket and not _is_absent(_private_socket):
            return _private_socket
        if os.environ.get("XDG_RUNTIME_DIR") and not _is_absent(socket_path()):
            return socket_path()
        _private_socket = _start(_find_cordond())
        return _private_socket


def _is_absent(path: str) -> bool:
    """One that is there and cannot be used is an error to report, and no reason to start another."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(path)
        except OSError as error:
            return isinstance(error, (FileNotFoundError, ConnectionRefusedError))
    return False


def _start(program: str) -> str:
    # In a session of its own, so that Ctrl-C is the program's to handle. It ends when its stdin does.
    try:
        daemon = subprocess.Popen([program, "--private"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                  stderr=subprocess.PIPE, bufsize=0, cwd="/", start_new_session=True)
    except OSError as error:
        raise Disconnected(f"cannot start {program}: {error}") from error
    try:
        line = cast(IO[bytes], daemon.stdout).readline()
    except BaseException:
        with daemon:
            daemon.terminate()
        raise
    if not line.endswith(b"\n"):
        said = daemon.communicate()[1].decode(errors="replace").strip()
        raise Disconnected(f"cannot start {program}: {said or f'exit status {daemon.returncode}'}")
    _spawn(_attend, daemon)
    return os.fsdecode(line[:-1])


def _attend(daemon: subprocess.Popen[bytes]) -> None:
    with daemon:
        while said := cast(IO[bytes], daemon.stderr).read(4096):
            with contextlib.suppress(OSError):
                os.write(2, said)


def _find_cordond() -> str:
    """It runs unconfined, so it must be none that a command could have put there."""
    home = Path.home().resolve()
    refusal = "there is no cordond on PATH; install cordon"
    for folder in [*filter(os.path.isabs, os.get_exec_path()), str(home / ".local/bin")]:
        program = Path(folder, "cordond")
        if not os.access(program, os.X_OK) or not program.is_file():
            continue
        way = [*_links_and_end(program)]
        suspects = [path.parent for path in way if path.parent.stat().st_mode & stat.S_ISVTX]  # such as /tmp
        suspects += [above for path in way for above in path.parents if _is_open_to_commands(above, home)]
        if not suspects:
            return str(way[-1])
        refusal = f"a command could have written {program}, by way of {suspects[0]}; install cordon elsewhere"
    raise Disconnected(f"cordond is not running, and {refusal}")


def _links_and_end(path: Path) -> Iterator[Path]:
    """Where each link on the way really is, and then where they lead."""
    at, names, links = Path("/"), [*path.parts], 0
    while names:
        name = names.pop(0)
        step = at.parent if name == ".." else at / name
        if not step.is_symlink():
            at = step
            continue
        links += 1
        if links > _MOST_LINKS:
            raise Disconnected(f"there are too many links on the way to {path}")
        yield step
        names[:0] = step.readlink().parts
    yield at


def _is_open_to_commands(folder: Path, home: Path) -> bool:
    if folder.name == "node_modules":
        return True
    if home.is_relative_to(folder):
        return False
    chosen = os.environ.get("XDG_CACHE_HOME", "")
    caches = Path(chosen if os.path.isabs(chosen) else home / ".cache", "cordon/workspaces").resolve()
    # cordon gives each workspace a folder of this name there.
    digest = hashlib.sha256(bytes(folder)).hexdigest()[:32]
    cache = re.sub(rb"[^A-Za-z0-9]", b"_", os.fsencode(folder.name)[:40]).decode() + "-" + digest
    return folder == caches or folder.samefile(".") or os.path.lexists(folder / ".git") or (caches / cache).exists()
