"""Times each job and its reference alternately in one run, and prints the ratio of their medians.

usage: ./dev bench [--json] [NAME...]
"""

import argparse
import contextlib
import ctypes
import json
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import everyday
import files
import growth
import network
import scale
import startup
import undo
from timing import Absent, Pair

NOBODY = 65534
PR_SET_DUMPABLE = 4
# Each takes an ExitStack, and returns a Pair, several by name of which the worst counts, or figures by name.
BENCHMARKS = {name: benchmark for part in (startup, everyday, files, network, scale, growth, undo)
              for name, benchmark in part.BENCHMARKS.items()}


def measure(pair):
    samples = {"job": [], "reference": []}
    for _ in range(pair.rounds + 1):
        for name, action in (("job", pair.job), ("reference", pair.reference)):
            time.sleep(pair.pause)
            samples[name].append(action() * 1000)
    result = {}
    for name, times in samples.items():
        low, median, high = statistics.quantiles(times[1:], method="inclusive")
        result[name] = {"medianMs": round(median, 2), "quartilesMs": [round(low, 2), round(high, 2)]}
    return {"ratio": round(result["job"]["medianMs"] / result["reference"]["medianMs"], 2), **result}


def perform(benchmark):
    with contextlib.ExitStack() as stack:
        try:
            made = benchmark(stack)
        except Absent as cause:
            return {"skipped": str(cause)}
        if isinstance(made, Pair):
            return measure(made)
        if not all(isinstance(each, Pair) for each in made.values()):
            return made
        cases = {name: measure(pair) for name, pair in made.items()}
        return {"ratio": max(case["ratio"] for case in cases.values()), "cases": cases}


def describe(result):
    if "cases" in result:
        lines = (f"  {name:16} {describe(case)}" for name, case in result["cases"].items())
        return "\n".join([f"{result['ratio']}x", *lines])
    if "ratio" not in result:
        return ", ".join(f"{name}: {value}" for name, value in result.items())
    sides = (f"{side['medianMs']} ms {side['quartilesMs']}" for side in (result["job"], result["reference"]))
    return f"{result['ratio']}x  {' against '.join(sides)}"


def move_into(scratch, programs):
    """A home with a small repository to work in, as an unprivileged user."""
    shutil.copytree(programs, scratch / "bin")
    for peer in ("landstrip", "srt", "node", "socat", "rg", "tinyproxy"):
        if found := shutil.which(peer):
            (scratch / "bin" / peer).symlink_to(found)
    if os.geteuid() == 0:
        subprocess.run(["chown", "-R", str(NOBODY), scratch], check=True)
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
        # Or cordond could not tell whether this process is in a sandbox.
        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
    os.environ.clear()
    os.environ.update(HOME=str(scratch / "home"), PATH=f"{scratch}/bin:/usr/bin:/bin",
                      XDG_RUNTIME_DIR=str(scratch / "run"))
    (scratch / "run").mkdir(0o700)
    (scratch / "home/project").mkdir(parents=True)
    os.chdir(scratch / "home/project")
    subprocess.run(["git", "init", "-q"], check=True)


def run_all(scratch, arguments):
    move_into(scratch, arguments.programs)
    results = {}
    for name in arguments.names or BENCHMARKS:
        results[name] = perform(BENCHMARKS[name])
        print(f"{name:18} {describe(results[name])}", flush=True, file=sys.stderr if arguments.json else sys.stdout)
    if arguments.json:
        print(json.dumps(results, indent=2), flush=True)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("programs")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}")

    # Not in a folder that sandboxes replace, as no real project is.
    with tempfile.TemporaryDirectory(dir="/srv" if os.geteuid() == 0 else Path.home()) as scratch:
        # In a child, which gives up the right to remove that folder.
        child = multiprocessing.get_context("fork").Process(target=run_all, args=[Path(scratch), arguments])
        child.start()
        child.join()
    sys.exit(child.exitcode)


if __name__ == "__main__":
    main()
