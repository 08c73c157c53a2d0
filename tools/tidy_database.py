"""Prints meson's compilation database in the form that clang-tidy can use."""

import json
import re
import sys

GCC_ONLY = re.compile(
    r" (-Wshadow=local|-Wno-restrict|-fpch-preprocess|-include \S*precompiled\.hpp|-fno-profile-arcs)")
MUSL_HEADERS = re.compile(r" (-nostdinc|-idirafter\S+|-include \S*prelude\.hpp)")
# dtl has a member function that nobody calls and that clang cannot compile.
PARSE_ONLY_WHAT_IS_USED = " -fdelayed-template-parsing -Wno-delayed-template-parsing-in-cxx20"


def main(path: str) -> None:
    with open(path, encoding="utf-8") as database:
        by_file = {entry["file"]: entry for entry in json.load(database)}
    for entry in by_file.values():
        entry["command"] = MUSL_HEADERS.sub("", GCC_ONLY.sub("", entry["command"]))
        if entry["file"].endswith("/workspace/diff.cpp"):
            entry["command"] += PARSE_ONLY_WHAT_IS_USED
    json.dump(list(by_file.values()), sys.stdout, indent=1)


if __name__ == "__main__":
    main(sys.argv[1])
