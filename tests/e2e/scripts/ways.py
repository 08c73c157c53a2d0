"""Tries every way to change each path, and prints {path: {way: errno name or "done"}}.

usage: ways.py change|create|remove PATH...
"""

import contextlib
import ctypes
import errno
import itertools
import json
import os
import socket
import sys

TEMPORARY = os.environ.get("TMPDIR", "/tmp") + "/"
libc = ctypes.CDLL(None, use_errno=True)
AT_FDCWD, AT_SYMLINK_FOLLOW, AT_EMPTY_PATH, RENAME_NOREPLACE, RENAME_EXCHANGE = -100, 0x400, 0x1000, 1, 2
names = (f"spare/{sys.argv[1]}-{n}" for n in itertools.count())
opened = []


def call(name, *arguments):
    if getattr(libc, name)(*(os.fsencode(each) if isinstance(each, str) else each for each in arguments)) < 0:
        raise OSError(ctypes.get_errno(), name)


def fd(path, flags=os.O_RDONLY, **options):
    opened.append(os.open(path, flags, 0o644, **options))
    return opened[-1]


def made(make):
    make(name := next(names))
    return name


def file():
    return made(lambda name: fd(name, os.O_CREAT))


def link_to(path, folder=""):
    name = folder + next(names)
    os.symlink(os.path.abspath(path), name)
    return name


def magic(path, flags=os.O_PATH):
    return f"/proc/self/fd/{fd(path, flags)}"


def parent(path):
    return os.path.dirname(path) or "."


def spellings(flags):
    base = os.path.basename
    return {
        "open": lambda p: fd(p, flags),
        "open by dots": lambda p: fd(f"spare/.././/{p}", flags),
        "open by folder descriptor": lambda p: fd(base(p), flags, dir_fd=fd(parent(p))),
        "open by link": lambda p: fd(link_to(p), flags),
        "open by link in /tmp": lambda p: fd(link_to(p, TEMPORARY), flags),
        "open by linked parent": lambda p: fd(f"{link_to(parent(p))}/{base(p)}", flags),
        "open by magic parent": lambda p: fd(f"{magic(parent(p))}/{base(p)}", flags),
        "open by cwd": lambda p: fd(f"/proc/thread-self/cwd/{p}", flags),
        "open by root": lambda p: fd(f"/proc/{os.getpid()}/root{os.path.abspath(p)}", flags),
        "creat": lambda p: call("creat", p, 0o644),
        "rename a file there": lambda p: os.rename(file(), p),
        "rename a link there": lambda p: os.rename(link_to(file()), p),
    }


CHANGE = {
    **spellings(os.O_WRONLY),
    "open to append": lambda p: fd(p, os.O_RDWR | os.O_APPEND),
    "O_RDONLY|O_TRUNC": lambda p: fd(p, os.O_TRUNC),
    "neither read nor write, O_TRUNC": lambda p: fd(p, 3 | os.O_TRUNC),
    "reopen": lambda p: fd(magic(p, os.O_RDONLY), os.O_WRONLY),
    "reopen with O_TRUNC": lambda p: fd(f"/dev/fd/{fd(p, os.O_PATH)}", os.O_TRUNC),
    "truncate": lambda p: os.truncate(p, 0),
    "truncate by magic link": lambda p: os.truncate(magic(p), 0),
    "chmod": lambda p: os.chmod(p, 0o755),
    "chmod by link": lambda p: os.chmod(link_to(p, TEMPORARY), 0o755),
    "chmod by magic link": lambda p: os.chmod(magic(p), 0o755),
    "fchmod": lambda p: os.fchmod(fd(p), 0o755),
    "chown": lambda p: os.lchown(p, os.getuid(), -1),
    "fchown": lambda p: os.fchown(fd(p), os.getuid(), -1),
    "chown by empty path": lambda p: call("fchownat", fd(p, os.O_PATH), "", os.getuid(), -1, AT_EMPTY_PATH),
    "times": lambda p: os.utime(p, (1, 1)),
    "times by descriptor": lambda p: os.utime(fd(p)),
    "setxattr": lambda p: os.setxattr(p, "user.new", b"x"),
    "fsetxattr": lambda p: os.setxattr(fd(p), "user.new", b"x"),
    "removexattr": lambda p: os.removexattr(p, "user.old"),
    "exchange to": lambda p: call("renameat2", AT_FDCWD, file(), AT_FDCWD, p, RENAME_EXCHANGE),
    "exchange from": lambda p: call("renameat2", AT_FDCWD, p, AT_FDCWD, file(), RENAME_EXCHANGE),
    "hard link": lambda p: os.link(p, next(names)),
    "hard link by link": lambda p: call("linkat", AT_FDCWD, link_to(p), AT_FDCWD, next(names), AT_SYMLINK_FOLLOW),
    "hard link by magic link": lambda p: call("linkat", AT_FDCWD, magic(p), AT_FDCWD, next(names), AT_SYMLINK_FOLLOW),
}
CREATE = {
    **spellings(os.O_WRONLY | os.O_CREAT),
    "O_RDONLY|O_CREAT": lambda p: fd(p, os.O_CREAT),
    "O_EXCL": lambda p: fd(p, os.O_RDWR | os.O_CREAT | os.O_EXCL),
    "mkdir": os.mkdir,
    "mkdir with a slash": lambda p: os.mkdir(p + "//"),
    "mkfifo": os.mkfifo,
    "mknod": os.mknod,
    "symlink": lambda p: os.symlink("x", p),
    "hard link": lambda p: os.link(file(), p),
    "RENAME_NOREPLACE": lambda p: call("renameat2", AT_FDCWD, file(), AT_FDCWD, p, RENAME_NOREPLACE),
    "rename a folder there": lambda p: os.rename(made(os.mkdir), p + "/"),
    "O_TMPFILE": lambda p: call(
        "linkat", AT_FDCWD, magic("spare", os.O_TMPFILE | os.O_WRONLY), AT_FDCWD, p, AT_SYMLINK_FOLLOW),
    "bind": lambda p: socket.socket(socket.AF_UNIX).bind(p),
    "bind a datagram socket": lambda p: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).bind(p),
}
REMOVE = {
    "unlink": os.unlink,
    "unlink by folder descriptor": lambda p: os.unlink(os.path.basename(p), dir_fd=fd(parent(p))),
    "rename away": lambda p: os.rename(p, next(names)),
}


def attempt(way, path, is_present):
    """After a way that worked, the path is put back for the next."""
    try:
        way(path)
    except OSError as error:
        return errno.errorcode[error.errno]
    finally:
        while opened:
            os.close(opened.pop())
    with contextlib.suppress(OSError):
        if os.path.lexists(path):
            (os.rmdir if os.path.isdir(path) else os.unlink)(path)
        if is_present:
            os.setxattr(fd(path, os.O_CREAT), "user.old", b"x")
    return "done"


for folder in ("spare", TEMPORARY + "spare"):
    os.makedirs(folder, exist_ok=True)
ways = {"change": CHANGE, "create": CREATE, "remove": REMOVE}[sys.argv[1]]
print(json.dumps({path: {name: attempt(way, path, ways is not CREATE) for name, way in ways.items()}
                  for path in sys.argv[2:]}))
