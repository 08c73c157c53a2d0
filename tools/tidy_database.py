"""Prints the part of meson's compilation database for the named files, in the form that clang-tidy can use.

usage: tidy_database.py DATABASE FOLDER FILE...

clang cannot read gcc's precompiled headers or some of its flags. Reading headers is most of its work, so where
enough files share their flags, a header is precompiled for them in FOLDER.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

GCC_ONLY = re.compile(r" (-Wshadow=local|-Wno-restrict|-Wno-subobject-linkage|-fpch-preprocess|-fno-profile-arcs"
                      r"|-fno-inline-functions-called-once|--param=\S+|-include \S*precompiled\.hpp)")
MUSL_HEADERS = re.compile(r" (-nostdinc|-idirafter\S+|-include \S*prelude\.hpp)")
HEADERS = Path(__file__).resolve().parents[1] / "orchestrator/pch"
FEWEST_TO_PRECOMPILE = 4


def header_for(command: str) -> Path:
    return HEADERS / ("precompiled.hpp" if " -include precompiled.hpp" in command else "logic_precompiled.hpp")


def flags_for(command: str) -> str:
    return MUSL_HEADERS.sub("", GCC_ONLY.sub("", command[command.index(" -I"):command.index(" -MD ")]))


def main(database: str, folder: str, *files: str) -> None:
    build = os.path.dirname(database)
    # A file that is built against both C libraries needs checking only once.
    commands = {os.path.realpath(os.path.join(build, entry["file"])): entry["command"]
                for entry in json.loads(Path(database).read_text(encoding="utf-8"))}
    groups: dict[tuple[str, Path], list[str]] = defaultdict(list)
    for file in (os.path.realpath(each) for each in files):
        # One that no build has gets the flags of a neighbour.
        command = commands.get(file) or max(commands.items(), key=lambda x: len(os.path.commonpath([x[0], file])))[1]
        groups[flags_for(command), header_for(command)].append(file)
    entries = []
    for number, ((flags, header), members) in enumerate(groups.items()):
        words = ["clang++-22", *shlex.split(flags)]
        if len(members) >= FEWEST_TO_PRECOMPILE:
            precompiled = f"{folder}/{number}.pch"
            subprocess.run([*words, "-w", "-fpch-instantiate-templates", "-xc++-header", header, "-o", precompiled],
                           cwd=build, check=True)
            words += ["-include-pch", precompiled]
        entries += [{"directory": build, "file": file, "arguments": [*words, "-c", file]} for file in members]
    json.dump(entries, sys.stdout, indent=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
