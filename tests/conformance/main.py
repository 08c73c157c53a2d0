"""usage: main.py PROGRAMS FOLDER NAME...   as root; ./dev conformance starts it once it has filled FOLDER/fetched.

Runs each suite outside the sandbox and inside, and lists the differences. Logs and outcomes go to FOLDER/results.
"""

import hashlib
import json
import os
import sys
from functools import partial
from pathlib import Path

import host
from side import Side
from suites import SUITES
from tools import TOOLS
from twice import run_twice
from verdict import judge, unusable

RESULTS = Path("results")
METHOD = b"".join(Path(__file__).with_name(name).read_bytes() for name in ("host.py", "side.py", "suites.py"))


def owned(path):
    """Gives a result to the owner of the build folder."""
    folder = Path().stat()
    os.chown(path, folder.st_uid, folder.st_gid)
    return path


def result_file(name):
    (RESULTS / name).touch()
    return owned(RESULTS / name)


def run_on(side_name, name):
    with result_file(f"{name}.{side_name}.log").open("w") as log:
        side = Side(side_name, log)
        run = SUITES.get(name) or partial(run_twice, name, TOOLS[name])
        return run(side), side.denials


def outside_outcomes(name):
    """A suite's are kept until it is fetched anew, or the kernel or the way to run it changes. A tool is quick."""
    if name in TOOLS:
        return run_on("outside", name)[0]
    setting = f"{os.uname().release} {Path('fetched', name).stat().st_mtime_ns}"
    key, file = hashlib.sha256(METHOD + setting.encode()).hexdigest(), result_file(f"{name}.outside.json")
    kept = json.loads(file.read_text() or "{}")
    if kept.get("key") != key or unusable(kept["outcomes"], must_pass=False):
        kept = {"key": key, "outcomes": run_on("outside", name)[0]}
        file.write_text(json.dumps(kept, indent=1))
    return kept["outcomes"]


def conforms(name):
    outside = outside_outcomes(name)
    if why := unusable(outside, must_pass=name in TOOLS):
        print(f"{name}: NOT COMPARED, since {why}", flush=True)
        return False
    inside, denials = run_on("inside", name)
    lines, as_listed = judge(name, outside, inside)
    print(*lines, *(f"  {line}" for line in dict.fromkeys(denials)), sep="\n", flush=True)
    return as_listed


def main(programs, folder, *names):
    if not host.is_in_namespaces():
        return host.run_again_in_namespaces()
    programs, folder = Path(programs).resolve(), Path(folder).resolve()
    os.chdir(folder)
    RESULTS.mkdir(exist_ok=True)
    owned(RESULTS)
    host.furnish(programs)
    failed = [name for name in names if not conforms(name)]
    print(f"failed: {' '.join(failed)}; the logs are in {folder / RESULTS}" if failed else "no other differences")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
