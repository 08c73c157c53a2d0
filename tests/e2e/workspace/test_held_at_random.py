"""Seeded runs of random file calls: against the kernel outside, and against kill -9."""

import os
import random
import signal
import stat
from pathlib import PurePath

import pytest
from holds import cordon, has_store, held
from machine import SCRIPTS

START = "mkdir -p .vscode/a a; echo mine | tee .vscode/f .vscode/a/f .envrc a/.mcp.json > f"


def is_protected(names):
    names = names[:names.index("node_modules")] if "node_modules" in names else names
    has_one = bool({".vscode", ".envrc", ".mcp.json", ".bashrc"} & set(names))
    return has_one or (".config", "mise") in zip(names, names[1:])


def commands_bytes_on_the_host(machine):
    """For while nothing changes."""
    found = []
    for folder, folders, files in os.walk(machine.work):
        for path in (os.path.join(folder, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else open(path).read() if stat.S_ISREG(mode) else ""
            if "com" in content and is_protected(PurePath(path).relative_to(machine.work).parts):
                found.append(path)
    return found


@pytest.fixture
def changes(user):
    user.host(START)
    script = user.put(user.folder / "random_changes.py", (SCRIPTS / "random_changes.py").read_text())
    return f"python3 {script}", ["--allow-read", script]


@pytest.mark.parametrize("seed", range(int(os.environ.get("CORDON_TEST_SEEDS", 6))))
def test_random_calls_give_the_same_inside_as_outside(user, changes, seed):
    program, flags = changes
    outside = user.host(f"cp -a . ../twin; cd ../twin; {program} {seed} 150").splitlines()
    assert user.works(f"{program} {seed} 150", *flags).splitlines() == outside
    assert commands_bytes_on_the_host(user) == []
    assert user.works(f"{program} 0 0", *flags).splitlines() == outside[150:]
    cordon(user, "approve", "--yes")
    assert user.host(f"{program} 0 0").splitlines() == outside[150:]
    assert not has_store(user)


@pytest.mark.parametrize("seed", range(int(os.environ.get("CORDON_TEST_SEEDS", 6)) // 2))
def test_whenever_cordon_is_killed_the_host_has_none_of_it(user, changes, seed):
    program, flags = changes
    chance = random.Random(seed)
    for round in range(6):
        process = user.background(f"{program} {100 * seed + round} 10000", "--no-daemon", *flags)
        for _ in range(chance.randrange(40)):
            process.stdout.readline()
        sum(range(chance.randrange(200_000)))  # a part of the next call
        os.kill(process.pid, signal.SIGKILL)
        process.communicate(timeout=60)
        assert commands_bytes_on_the_host(user) == []
    cordon(user, "discard")
    assert (commands_bytes_on_the_host(user), has_store(user)) == ([], False)


def test_racing_the_check_never_touches_the_hosts_file(user):
    user.host("echo mine > .bashrc; mkdir .vscode plain")
    before = (user.work / ".bashrc").stat().st_ctime_ns
    swap = "while :; do ln -sfn .vscode way; ln -sfn plain way; ln -sf .bashrc link; ln -sf other link; done"
    swapper = user.background(f"echo up; {swap}")
    user.works("for i in $(seq 2000); do echo command > way/f || :; echo command > link || :; done 2> /dev/null")
    swapper.terminate()
    swapper.wait(30)
    assert set(held(user)) == {".bashrc", ".vscode/f"}
    assert (commands_bytes_on_the_host(user), (user.work / ".bashrc").stat().st_ctime_ns) == ([], before)
