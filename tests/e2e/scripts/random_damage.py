"""usage: random_damage.py SEED COUNT. Makes random file calls of every kind that undo must take back."""

import ctypes
import mmap
import os
import random
import shutil
import stat
import sys
import time

NAMES = ["a", "b", "c", "d", "e e", "f\n", "\udcff"]
RENAME_EXCHANGE = 2
AT_FDCWD = -100
chance = random.Random(int(sys.argv[1]))
libc = ctypes.CDLL(None)
descriptors = []


def tree():
    return sorted(os.path.join(folder, name) for folder, folders, files in os.walk(".") for name in folders + files)


def old(kind=lambda mode: True):
    return chance.choice([path for path in tree() if os.path.lexists(path) and kind(os.lstat(path).st_mode)])


def file():
    return old(stat.S_ISREG)


def new():
    return os.path.join(chance.choice([".", *filter(os.path.isdir, tree())]), chance.choice(NAMES))


def either():
    return chance.choice([old, new])()


def write(path, flags):
    descriptors.append(os.open(path, flags | os.O_NONBLOCK, 0o644))
    write_through_descriptor(descriptors[-1])
    if chance.random() < 0.8:
        os.close(descriptors.pop())


def write_through_descriptor(number=None):
    if number or descriptors:
        os.write(number or chance.choice(descriptors), b"%d\n" % chance.randrange(10 ** chance.randrange(1, 4)))


def write_through_mapping():
    with open(file(), "r+b") as opened, mmap.mmap(opened.fileno(), 0) as memory:
        memory[0] = chance.randrange(256)


def write_and_hide_it():
    path = file()
    status = os.stat(path)
    with open(path, "r+b") as opened:
        opened.write(b"?" * min(status.st_size, 1))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def link_unnamed():
    number = os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o600)
    os.write(number, b"unnamed")
    os.link(f"/proc/self/fd/{number}", new(), src_dir_fd=number, follow_symlinks=True)
    os.close(number)


def reopen_after_removal():
    path = file()
    handle = os.open(path, chance.choice([os.O_PATH, os.O_RDONLY]))
    os.unlink(path)
    write(f"/proc/self/fd/{handle}", os.O_WRONLY)


CALLS = [
    *[lambda: write(new(), os.O_WRONLY | os.O_CREAT | os.O_EXCL)] * 3,
    *[lambda: os.mkdir(new())] * 3,
    *[lambda: os.rename(old(), either())] * 3,
    lambda: write(either(), os.O_WRONLY | os.O_CREAT | os.O_TRUNC),
    lambda: write(file(), os.O_WRONLY | os.O_APPEND),
    lambda: write(file(), os.O_RDWR),
    write_through_descriptor, write_through_mapping, write_and_hide_it, link_unnamed, reopen_after_removal,
    lambda: os.truncate(file(), chance.choice([0, 3, 200_000])),
    lambda: os.unlink(old()),
    lambda: os.rmdir(old(stat.S_ISDIR)),
    lambda: chance.random() < 0.3 and shutil.rmtree(old(stat.S_ISDIR)),
    lambda: libc.renameat2(AT_FDCWD, os.fsencode(old()), AT_FDCWD, os.fsencode(old()), RENAME_EXCHANGE),
    lambda: os.link(file(), new()),
    lambda: os.symlink(chance.choice(NAMES), new()),
    lambda: chance.random() < 0.3 and os.mkfifo(new()),
    lambda: os.chmod(old(), chance.choice([0o755, 0o755, 0o700, 0o700, 0o555, 0o300, 0])),
    lambda: os.utime(old(), (0, chance.randrange(-10 ** 6, 10 ** 9)), follow_symlinks=False),
    lambda: os.setxattr(old(), "user." + chance.choice("xy"), b"%d" % chance.randrange(9)),
    lambda: os.removexattr(old(), "user.x"),
    lambda: chance.random() < 0.3 and time.sleep(0.06),  # long enough for the recorder to look at the results
]

for _ in range(int(sys.argv[2])):
    try:
        chance.choice(CALLS)()
    except (OSError, ValueError, IndexError):
        pass
