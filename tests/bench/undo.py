"""What undo adds. The reference is the same run with "undo": false, unless it says otherwise."""

import contextlib
import subprocess

from files import BOXED, archive, building, unpacking
from startup import ROUNDS, large_tree
from timing import Pair, after, require, timed, under

REMOVED_FILES = 50_000
FORGET = "cordon history --forget 2> /dev/null"


def without_undo():
    return under("no-undo", undo=False)


def with_undo():
    """Both sides read a policy file."""
    return under("undo", undo=True)


def start(stack):
    stack.enter_context(contextlib.chdir(large_tree()))
    return Pair(timed([*with_undo(), "true"]), timed([*without_undo(), "true"]), ROUNDS)


def laying_out(is_empty=False):
    emptying = "find files -type f -exec truncate -s 0 {} +;" if is_empty else ""
    return f"{FORGET}; rm -rf files; tar xf {archive('removed.tar', range(REMOVED_FILES))}; {emptying} sync -f ."


def removing(is_empty):
    return Pair(*(after(laying_out(is_empty), timed([*side[:-1], "--quiet", "--", "rm", "-rf", "files"]))
                  for side in (with_undo(), without_undo())), 5)


def restoring(_):
    """Against making that removal."""
    subprocess.run(["sh", "-ec", f"{laying_out()}; cordon run --quiet -- rm -rf files"], check=True)
    return Pair(after("sync -f .", timed(["sh", "-c", "exec cordon undo 2> /dev/null"])),
                after("sync -f .", timed([*BOXED[:-1], "--quiet", "--", "rm", "-rf", "files"])), 5)


def memory(_):
    """The most that any of cordon's processes has held, while it saves and restores one file."""
    def peak(argv):
        done = subprocess.run(["time", "-f", "%M", *argv], stderr=subprocess.PIPE, check=True)
        return int(done.stderr.split()[-1])

    require("time")
    figures = {}
    for mebibytes in (1, 1024):
        subprocess.run(["sh", "-ec", f"head -c {mebibytes}M /dev/zero > big; ln -f big other"], check=True)
        figures[f"{mebibytes} MiB file, KiB"] = max(peak([*BOXED, "sh", "-c", "echo >> big"]), peak(["cordon", "undo"]))
    subprocess.run(["sh", "-ec", f"rm big other; {FORGET}"], check=True)
    return figures


BENCHMARKS = {
    "undo-start": start,
    "undo-build": lambda _: building([*with_undo()[:-1], "--quiet", "--"], without_undo()),
    "undo-unpack": lambda _: unpacking(with_undo(), without_undo()),
    "undo-remove": lambda _: removing(False),
    "undo-remove-empty": lambda _: removing(True),
    "undo-restore": restoring,
    "undo-memory": memory,
}
