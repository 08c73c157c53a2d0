"""Makes seeded random file calls in rounds that share nothing, and prints each round's results and tree.

usage: file_calls.py SEED ROUNDS FOLDER [CALL-TO-LEAVE-OUT...]
"""

import ctypes
import errno
import fcntl
import json
import os
import random
import re
import socket
import stat
import subprocess
import sys

STEPS = 120
AT_FDCWD, NOFOLLOW, REMOVEDIR, FOLLOW, EMPTY_PATH = -100, 0x100, 0x200, 0x400, 0x1000
UTIME_NOW, UTIME_OMIT = (1 << 30) - 1, (1 << 30) - 2
SLOTS = [50, 51, 52, 53]
# Not O_NOFOLLOW and the like, which say only how the file was found.
STATUS_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK | os.O_SYNC | os.O_NOATIME | os.O_PATH

libc = ctypes.CDLL(None, use_errno=True)
macros = dict(re.findall(r"#define (__NR\w+) (\w+)", subprocess.check_output(
    ["cc", "-E", "-dM", "-"], input="#include <sys/syscall.h>", text=True)))
NUMBERS = {"fchmodat2": 452, **{name[5:]: int(macros.get(value, value)) for name, value in macros.items()
                                if name.startswith("__NR_") and macros.get(value, value).isdigit()}}
rng = random.Random()


def one(*usual, rarely=()):
    return rng.choice(rarely if rarely and rng.random() < 0.08 else usual)


def some(*bits, chance=0.2):
    return sum({bit for bit in bits if rng.random() < chance})


def path():
    name = one("a", "b", "c", "d", "e", "f", "l", "d/a", "d/b", "d/d", "d/f", "e/a", "l/a", "l/f", rarely=(
        ".", "..", "d/.", "d/..", "../a", "f/x", "no/x", "no/..", "n" * 255, "n" * 256, "caf\udce9 \n", "a (deleted)"))
    magic = f"/proc/self/fd/{one(*SLOTS)}"
    return one(*[name] * 8, f"{name}/", f"./{name}", f"d/..//{name}", f"{top}/{name}", magic, f"{magic}/{name}",
               rarely=("", 0, 1, f"{name}//", f"{name}/.", f"/proc/self/cwd/{name}", f"/dev/fd/{one(*SLOTS)}",
                       f"{magic}/", "./" * 2040 + name, "./" * 2048 + name))


def descriptor():
    return one(*SLOTS, rarely=(77, -1))


def at():
    return one(AT_FDCWD, AT_FDCWD, SLOTS[0], descriptor()), path()


def at_with(*bits):
    """A folder, a path and flags, some of which go together."""
    if rng.random() < 0.15:
        return descriptor(), "", EMPTY_PATH
    return *at(), some(*bits, chance=0.3) | one(0, rarely=(1,))


def mode():
    return one(0o777, 0o755, 0o700, 0o751, rarely=(0, 0o444, 0o500, 0o300, 0o666, 0o1777, 0o2755, 0o4755, 0o177777))


def open_flags():
    access = one(os.O_RDONLY, os.O_WRONLY, os.O_RDWR, rarely=(3, os.O_PATH, os.O_TMPFILE, os.O_TMPFILE | os.O_RDWR))
    if rng.random() < 0.08:
        return os.O_TMPFILE | os.O_WRONLY | some(os.O_EXCL, os.O_CLOEXEC)
    truncation = 0 if "truncate" in sys.argv else os.O_TRUNC
    return access | some(os.O_CREAT, chance=0.5) | some(os.O_EXCL, truncation, os.O_APPEND, os.O_CLOEXEC) | some(
        os.O_NOFOLLOW, os.O_DIRECTORY, os.O_NONBLOCK, os.O_NOATIME, os.O_DSYNC, chance=0.08)


def node():
    return one(stat.S_IFIFO, stat.S_IFREG, 0, rarely=(stat.S_IFSOCK, stat.S_IFDIR, stat.S_IFLNK)) | mode() & 0o7777, 0


def target():
    return one("a", "b", "d", "f", "l", "d/", "d/f", "no", ".", f"{top}/d", rarely=("", "no/", "../a", "t" * 4096, 1))


def owner():
    return one(-1, os.getuid(), rarely=(12345,)), one(-1, os.getgid())


def times(*fractions):
    pairs = [(rng.randrange(10**6), *([one(*fractions, rarely=(-1, 10**9))] if fractions else [])) for _ in "am"]
    return one(sum(pairs, ()), sum(pairs, ()), 0, rarely=(1,))


def attribute():
    return one("user.a", "user.b", rarely=("", "user.", "other.a", "trusted.a", "user." + "n" * 251, 1))


def value():
    return *one(("value", 5), ("", 0), rarely=((0, 0), (1, 5), ("v", 65537))), one(0, 0, 1, 2, rarely=(4,))


def with_flags_last(place, *middle):
    return *place[:2], *middle, place[2]


CALLS = {
    "open": lambda: (path(), open_flags(), mode()),
    "openat": lambda: (*at(), open_flags(), mode()),
    "creat": lambda: (path(), mode()),
    "mkdir": lambda: (path(), mode()),
    "mkdirat": lambda: (*at(), mode()),
    "mknod": lambda: (path(), *node()),
    "mknodat": lambda: (*at(), *node()),
    "symlink": lambda: (target(), path()),
    "symlinkat": lambda: (target(), *at()),
    "unlink": lambda: (path(),),
    "unlinkat": lambda: (*at(), one(0, REMOVEDIR, rarely=(1,))),
    "rmdir": lambda: (path(),),
    "link": lambda: (path(), path()),
    "linkat": lambda: with_flags_last(at_with(FOLLOW), *at()),
    "rename": lambda: (path(), path()),
    "renameat": lambda: (*at(), *at()),
    "renameat2": lambda: (*at(), *at(), one(0, 1, 2, 2, rarely=(3, 8))),
    "truncate": lambda: (path(), one(0, 3, 5000, rarely=(-1,))),
    "chmod": lambda: (path(), mode()),
    "fchmod": lambda: (descriptor(), mode()),
    "fchmodat": lambda: (*at(), mode()),
    "fchmodat2": lambda: with_flags_last(at_with(NOFOLLOW), mode()),
    "chown": lambda: (path(), *owner()),
    "lchown": lambda: (path(), *owner()),
    "fchown": lambda: (descriptor(), *owner()),
    "fchownat": lambda: with_flags_last(at_with(NOFOLLOW), *owner()),
    "utime": lambda: (path(), times()),
    "utimes": lambda: (path(), times(0, 999_999)),
    "futimesat": lambda: (*one(at(), (descriptor(), 0)), times(0, 999_999)),
    "utimensat": lambda: with_flags_last(one(at_with(NOFOLLOW), (descriptor(), 0, 0)), times(7, UTIME_NOW, UTIME_OMIT)),
    "setxattr": lambda: (path(), attribute(), *value()),
    "lsetxattr": lambda: (path(), attribute(), *value()),
    "fsetxattr": lambda: (descriptor(), attribute(), *value()),
    "removexattr": lambda: (path(), attribute()),
    "lremovexattr": lambda: (path(), attribute()),
    "fremovexattr": lambda: (descriptor(), attribute()),
    "bind": lambda: (one("a", "b", "d/a", "l/a", "no/x", "c/", "f"),),
    "umask": lambda: (one(0, 0o22, 0o77, 0o27, rarely=(0o777, 0o277)),),
    "fchdir": lambda: (one(*SLOTS),),
}
OPENING = ("open", "openat", "creat")


def system_call(name, *arguments):
    if name == "bind":
        with socket.socket(socket.AF_UNIX) as sock:
            return sock.bind(*arguments)
    raw = [os.fsencode(each) if isinstance(each, str) else ctypes.c_long(each) if isinstance(each, int)
           else (ctypes.c_long * len(each))(*each) for each in arguments]
    if (result := libc.syscall(ctypes.c_long(NUMBERS[name]), *raw)) < 0:
        raise OSError(ctypes.get_errno(), name)
    return result


def would_wait(name, arguments):
    folder, where = arguments[:2] if name == "openat" else (AT_FDCWD, arguments[0])
    try:
        is_fifo = isinstance(where, str) and stat.S_ISFIFO(os.stat(where, dir_fd=folder).st_mode)
    except (OSError, ValueError):
        return False
    return is_fifo and (name == "creat" or not arguments[-2] & os.O_NONBLOCK)


def keep(fd, slot):
    flags, status = fcntl.fcntl(fd, fcntl.F_GETFL) & STATUS_FLAGS, os.fstat(fd)
    seen = f"{fd} {flags:o} {os.get_inheritable(fd)} {status.st_mode:o} {status.st_size}"
    if flags & os.O_ACCMODE in (os.O_WRONLY, os.O_RDWR) and stat.S_ISREG(status.st_mode):
        os.write(fd, b"%d," % slot)
    os.dup2(fd, slot)
    os.close(fd)
    return seen


def step(names):
    name, slot = rng.choice(names), one(*SLOTS[1:])
    arguments = CALLS[name]()
    try:
        result = "would wait" if name in OPENING and would_wait(name, arguments) else system_call(name, *arguments)
        result = keep(result, slot) if name in OPENING and isinstance(result, int) else result
    except OSError as error:
        result = errno.errorcode[error.errno]
    return re.sub(r"(\./|n|t)\1{99,}", lambda run: f"<{run[1]} to {len(run[0])}>", f"{name}{arguments!a} = {result}")


def tree(where):
    status = os.lstat(where)
    is_file, is_folder = stat.S_ISREG(status.st_mode), stat.S_ISDIR(status.st_mode)
    stamps = [time if time < 10**16 else "now" for time in (status.st_mtime_ns, status.st_atime_ns * is_file)]
    line = f"{where!a} {status.st_mode:o} {status.st_nlink} {stamps}"
    if not is_file and not is_folder:
        return [f"{line} {os.readlink(where) if stat.S_ISLNK(status.st_mode) else ''}"]
    os.chmod(where, 0o700)
    line += str(sorted((name, os.getxattr(where, name)) for name in os.listxattr(where)))
    if is_folder:
        return [line, *(each for name in sorted(os.listdir(where)) for each in tree(f"{where}/{name}"))]
    with open(where, "rb") as file:
        return [f"{line} {status.st_size} {file.read().replace(bytes(1), b'')}"]


def play(folder):
    global top
    top = f"{folder}/room/to/climb/in"
    os.umask(0o22)
    os.makedirs(f"{top}/d")
    os.chdir(top)
    os.mkdir("e")
    os.symlink("d", "l")
    for slot, name, flags in zip(SLOTS, ("d", "f", "d/f", "e"), (0, os.O_CREAT | os.O_RDWR, os.O_CREAT, os.O_PATH)):
        keep(os.open(name, flags, 0o644), slot)
    names = [name for name in [*CALLS, *["openat"] * 6] if name in NUMBERS and name not in sys.argv]
    return [step(names) for _ in range(STEPS)] + tree(folder)


rounds = []
for number in range(int(sys.argv[2])):
    rng.seed(f"{sys.argv[1]} {number}")
    rounds.append(play(f"{sys.argv[3]}/{number}"))
print(json.dumps(rounds))
