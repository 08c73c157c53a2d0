"""usage: random_changes.py SEED COUNT. Prints what each of some random file calls gave, and then the tree."""

import errno
import os
import random
import stat
import sys

NAMES = ["a", "a", "b", "f", ".vscode", ".vscode", ".envrc", ".mcp.json", ".config", "mise", "node_modules"]
chance = random.Random(int(sys.argv[1]))


def tree(folder="."):
    for name in sorted(os.listdir(folder)):
        path = os.path.join(folder, name)
        yield path
        if stat.S_ISDIR(os.lstat(path).st_mode):
            yield from tree(path)


def old():
    return chance.choice(list(tree()) or ["a"])


def new():
    return os.path.join(chance.choice([".", *(path for path in tree() if os.path.isdir(path))]), chance.choice(NAMES))


def either():
    return chance.choice([old, new])()


def write(path, flags):
    file = os.open(path, os.O_WRONLY | flags, 0o644)
    os.write(file, f"command's {chance.randrange(1000)}\n".encode())
    os.close(file)


def change_mode(path):
    os.chmod(path, chance.choice([0o755, 0o700]))


def describe(path):
    mode = os.lstat(path).st_mode
    content = os.readlink(path) if stat.S_ISLNK(mode) else open(path).read() if stat.S_ISREG(mode) else ""
    return f"{path} {mode:o} {content!r}"


CALLS = [(write, new, lambda: os.O_CREAT | os.O_EXCL), (write, either, lambda: os.O_CREAT | os.O_TRUNC),
         (write, old, lambda: os.O_APPEND), (os.mkdir, new), (os.mkdir, new), (os.rmdir, old), (os.unlink, old),
         (os.rename, old, new), (os.rename, old, either), (os.symlink, lambda: "command's/target", new),
         (os.truncate, old, lambda: 3), (change_mode, old)]

for _ in range(int(sys.argv[2])):
    call, *choices = chance.choice(CALLS)
    arguments = [each() for each in choices]
    try:
        call(*arguments)
        outcome = "done"
    except OSError as failure:
        outcome = errno.errorcode[failure.errno]
    print(call.__name__, *arguments, outcome, flush=True)
print(*map(describe, tree()), sep="\n")
