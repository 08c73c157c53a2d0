"""What one short command costs."""

import os
import subprocess
import time
from pathlib import Path

from timing import CORDON, Daemon, Pair, peer, private_file, timed, within

BARE_BWRAP = ("bwrap --unshare-user --unshare-pid --unshare-net --unshare-ipc --unshare-uts "
              "--ro-bind / / --dev /dev --proc /proc true").split()
TRUE = [*CORDON, "--", "true"]
ROUNDS = 150
TREE_FILES = 250_000


def confined_true():
    shown = subprocess.run(["cordon", "policy", "show", "--helper"], capture_output=True, text=True, check=True)
    policy = private_file("helper.json", shown.stdout)
    return ["sandbox-helper", "--policy-file", policy, "--", "/bin/true"]


def helper(_):
    return Pair(timed(confined_true()), timed(["/bin/true"]), ROUNDS)


def against_bwrap(argv, rounds=ROUNDS):
    return Pair(timed(argv), timed(BARE_BWRAP), rounds)


def warm(stack):
    return Pair(Daemon(stack).timed_true(), timed(BARE_BWRAP), 80, pause=0.05)


def resolve(stack):
    """What `warm` costs more when something that the policy was made from has changed."""
    daemon = Daemon(stack)

    def once():
        daemon.call("check", argv=["true"], cwd=os.getcwd())
        return daemon.took
    return Pair(once, timed(BARE_BWRAP), 80, pause=0.05)


def cold_floor(_):
    """The least that any launcher costs: its own start, bwrap, and the kernel's layers without a broker."""
    return against_bwrap(["env", *BARE_BWRAP[:-1], *confined_true()])


def cold_landlock_floor(_):
    """The same without bwrap."""
    return against_bwrap(["env", *confined_true()])


def kept(stack):
    daemon = Daemon(stack)
    return Pair(daemon.timed_true(sandbox=daemon.open()), timed(["/bin/true"]), ROUNDS)


def kept_floor(stack):
    """With no broker, and so no library to preload, and next to no path rules."""
    daemon = Daemon(stack)
    least = {"filesystem": {"guard": "mounts", "allow": [
        {"path": path, "access": "execute"} for path in (".", "/usr", "/bin", "/lib", "/lib64")]}}
    return Pair(daemon.timed_true(sandbox=daemon.open(policy=least)), timed(["/bin/true"]), ROUNDS)


def back_to_back(stack):
    """With no pause, in which a sandbox could be started ahead."""
    def rate(action, count=200):
        began = time.perf_counter()
        for _ in range(count):
            action()
        return round(count / (time.perf_counter() - began))
    daemon = Daemon(stack)
    return {"bwrapPerSecond": rate(timed(BARE_BWRAP)), "coldPerSecond": rate(timed(TRUE)),
            "keptPerSecond": rate(daemon.timed_true(sandbox=daemon.open())),
            "freshPerSecond": rate(daemon.timed_true())}


def large_tree():
    large = Path.home() / "large"
    for number in range(0 if large.exists() else TREE_FILES):
        folder = large / str(number // 5000) / str(number // 50)
        if number % 50 == 0:
            folder.mkdir(parents=True)
        os.mknod(folder / f"{number}.js")
    subprocess.run(["sync", "-f", large], check=True)
    return large


def tree(_):
    return Pair(within(large_tree(), timed(TRUE)), within(Path.home() / "empty", timed(TRUE)), ROUNDS)


BENCHMARKS = {
    "helper": helper,
    "cold": lambda _: against_bwrap(TRUE),
    "cold-landlock": lambda _: against_bwrap([*CORDON, "--backend", "landlock", "--", "true"]),
    "cold-srt": lambda _: against_bwrap([*peer("srt"), "true"], 15),
    "cold-landstrip": lambda _: against_bwrap([*peer("landstrip"), "true"]),
    "cold-floor": cold_floor,
    "cold-landlock-floor": cold_landlock_floor,
    "warm": warm,
    "resolve": resolve,
    "kept": kept,
    "kept-floor": kept_floor,
    "back-to-back": back_to_back,
    "tree": tree,
}
