"""Costs that could grow faster than the job: deep paths, many globs, and large trees under a glob."""

import os
import shutil
import subprocess
from collections.abc import Callable
from contextlib import ExitStack, chdir
from pathlib import Path

from timing import CORDON, Pair, after, compiled, timed, under

HIDING = [*CORDON, "--deny-read", "**/.env", "--"]
NESTER = "import os, sys\nfor depth in range(1, int(sys.argv[1]) + 1): os.mkdir('/'.join('d' * depth))"
GLOB_SHAPES = ("**/secret{}", "**/*.key{}", "**/token{}*", "**/*pass{}*", "**/private{}/*.js", "files/*/cert{}.[pP]em")
SEARCHED_FILES, LISTED_FILES = 20_000, 300_000


def enter_project(stack: ExitStack, name: str, files: int = 0, content: str = "") -> None:
    """One of its own, so that no other benchmark finds its files. Each folder has thirty."""
    project = Path.home() / name
    if not project.exists():
        subprocess.run(["git", "init", "-q", project], check=True)
        for number in range(files):
            folder = project / f"files/{number // 3000}/package{number // 30}"
            if number % 30 == 0:
                folder.mkdir(parents=True)
            (folder / f"module{number}.js").write_text(content)
        os.sync()
    stack.enter_context(chdir(project))


def nesting(words: list[str], depth: int) -> Callable[[], float]:
    return after("rm -rf d", timed([*words, "python3", "-ISc", NESTER, str(depth)]))


def depth(stack: ExitStack) -> dict[str, Pair]:
    enter_project(stack, "deep")
    stack.callback(subprocess.run, ["rm", "-rf", "d"], check=True)
    cases = {str(each): Pair(nesting([*CORDON, "--"], each), nesting([], each), 5) for each in (100, 400, 1600)}
    return {**cases, "1600, a glob": Pair(nesting(HIDING, 1600), nesting([], 1600), 5)}


def hiding_globs(count: int) -> list[str]:
    globs = [GLOB_SHAPES[number % len(GLOB_SHAPES)].format(number) for number in range(count)]
    return under(f"globs{count}", filesystem={"deny": [{"path": glob, "access": "read"} for glob in globs]})


def globs(stack: ExitStack) -> dict[str, Pair]:
    enter_project(stack, "listed", LISTED_FILES)
    one = timed([*hiding_globs(1), "true"])
    return {str(count): Pair(timed([*hiding_globs(count), "true"]), one, 5) for count in (200, 2000)}


def move(stack: ExitStack) -> Pair:
    """There and back. With start-up that lists the folder three times, and so does the reference."""
    enter_project(stack, "listed", LISTED_FILES)
    renames = "import os; os.rename('files', 'moved'); os.rename('moved', 'files')"
    words = under("move", undo=False, filesystem={"deny": [{"path": "**/.env", "access": "read"}]})
    return Pair(timed([*words, "python3", "-ISc", renames]), timed(["find", *["files"] * 3, "-name", ".env"]), 3)


def searching(stack: ExitStack, words: list[str]) -> Pair:
    enter_project(stack, "searched", SEARCHED_FILES, "a line of the usual length, or nearly so\n" * 30)
    Path("last").write_text("needle\n")
    grep = ["grep", "-rq", "needle", "files", "last"]
    return Pair(timed([*words, *grep]), timed(grep), 7)


def grep_floor(stack: ExitStack) -> dict[str, Pair]:
    program = str(shutil.move(compiled("least_broker"), Path.home() / "least_broker"))
    return {way: searching(stack, [program, way, "1"]) for way in ("open", "pass")}


BENCHMARKS = {"depth": depth, "globs": globs, "move": move, "grep": lambda stack: searching(stack, HIDING),
              "grep-floor": grep_floor}
