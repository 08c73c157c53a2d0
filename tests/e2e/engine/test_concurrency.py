"""Calls that run side by side, in one sandbox or in several."""

import fcntl
import os
import subprocess
from pathlib import Path

import pytest
from machine import eventually

pytestmark = pytest.mark.also_with_landlock

# One thread makes and removes what the other's calls depend on. No outcome may be a denial.
RACE = """
    import errno, threading
    def flicker():
        while True:
            for step in (lambda: os.makedirs("p"), lambda: open("p/f", "w").close(), lambda: os.unlink("p/f"),
                         lambda: shutil.rmtree("p")):
                with contextlib.suppress(OSError):
                    step()
    import contextlib, shutil
    threading.Thread(target=flicker, daemon=True).start()
    calls = {
        "mkdir": lambda: os.mkdir("p/f"), "rmdir": lambda: os.rmdir("p/f"), "unlink": lambda: os.unlink("p/f"),
        "create": lambda: open("p/g", "w").close(), "open": lambda: open("p/f", "r+").close(),
        "symlink": lambda: os.symlink("x", "p/f"), "link": lambda: os.link("p/f", "p/h"),
        "rename": lambda: os.rename("p/f", "p/i"), "mkfifo": lambda: os.mkfifo("p/j"),
    }
    denied = set()
    for _ in range(1500):
        for name, call in calls.items():
            try:
                call()
            except OSError as failure:
                if failure.errno == errno.EACCES:
                    denied.add(name)
    print(sorted(denied))
"""


def test_a_path_that_comes_and_goes_is_never_denied(user):
    assert user.python(RACE) == "[]"


def test_node_makes_folders_side_by_side(user):
    user.put("m.js", """const {mkdir} = require('fs').promises;
        (async () => { for (let i = 0; i < 300; i++)
            await Promise.all([...'abcd'].map(name => mkdir(`r/${i}/x/y/${name}`, {recursive: true}))); })();""")
    user.works("node m.js")


def ranges_locked_on(path):
    rows = (line.split() for line in Path("/proc/locks").read_text().splitlines())
    return [(int(row[-2]), int(row[-1])) for row in rows if row[-3].endswith(f":{os.stat(path).st_ino}")]


def test_a_busy_broker_lets_others_have_the_lock_and_an_idle_one_holds_none(user):
    busy = user.background("echo up; until [ -e stop ]; do : > f; done; touch stopped; read -r", stdin=subprocess.PIPE)
    user.works("mkdir a; for i in $(seq 50); do mv a b; mv b a; done; touch stop")
    eventually((user.work / "stopped").exists, "the busy one has stopped")
    lock = user.home / ".local/state/cordon/broker.lock"
    eventually(lambda: not ranges_locked_on(lock), "its broker has let go")
    assert busy.poll() is None


def test_a_folder_is_judged_by_its_new_name_as_soon_as_it_has_moved(user):
    assert user.python("""
        refused = 0
        os.makedirs("free/in")
        folder = os.open("free/in", os.O_RDONLY)
        for _ in range(200):
            os.close(os.open("a.key", os.O_CREAT | os.O_WRONLY, dir_fd=folder))
            os.unlink("a.key", dir_fd=folder)
            os.rename("free", "bound")
            try:
                os.open("a.key", os.O_CREAT | os.O_WRONLY, dir_fd=folder)
            except PermissionError:
                refused += 1
            os.rename("bound", "free")
        print(refused)
    """, "--deny-write", "bound/*/*.key") == "200"


def test_a_new_folder_is_not_taken_for_the_removed_one_whose_inode_it_has(user):
    assert user.python("""
        made = 0
        for _ in range(200):
            for name in ("free", "bound"):
                os.mkdir(name)
                try:
                    os.close(os.open(f"{name}/a.key", os.O_CREAT | os.O_WRONLY))
                    os.unlink(f"{name}/a.key")
                    made += 1 if name == "free" else 1000
                except PermissionError:
                    pass
                os.rmdir(name)
        print(made)
    """, "--deny-write", "b*/*.key") == "200"


def test_a_stopped_broker_holds_up_only_sandboxes_whose_trees_overlap(user):
    """The test takes the locks of a broker that is renaming, as if that had been stopped at such a moment."""
    user.host("mkdir sub ../other")
    renaming = user.background("mkdir a; echo up; exec python3 -c 'import os\nwhile 1: os.rename(\"a\", \"a\")'")
    lock, seen = user.home / ".local/state/cordon/broker.lock", set()

    def has_seen_its_tree_and_cache():
        seen.update(ranges_locked_on(lock))
        return sum(first != last for first, last in seen) >= 2
    eventually(has_seen_its_tree_and_cache, "the broker's locks show")
    renaming.terminate()
    renaming.wait()

    waiting = [user.background("echo up; read go; touch f", *flags, cwd=folder, stdin=subprocess.PIPE)
               for folder, flags in [(user.work / "sub", []), (user.home / "other", ["--allow-write", "~"])]]
    with open(lock, "r+b") as held:
        for first, last in seen:
            fcntl.lockf(held, fcntl.LOCK_EX, last - first + 1, first)
        user.works("touch f; mv f g", "--timeout=60s", cwd=user.home / "other")
        for each in waiting:
            with pytest.raises(subprocess.TimeoutExpired):
                each.communicate(b"\n", timeout=0.5)
    assert [each.wait() for each in waiting] == [0, 0]
