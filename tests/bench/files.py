"""What the broker adds to work that makes files."""

import io
import os
import tarfile
from pathlib import Path

from timing import CORDON, Pair, after, compiled, peer, timed, under

BUILD_UNITS = 8
BUILD_UNIT = """#include <algorithm>
#include <map>
#include <sstream>
#include <vector>
std::string NAME(std::vector<std::string> words) {
    std::map<std::string, int> counts;
    std::sort(words.begin(), words.end());
    for (const std::string& word : words) ++counts[word];
    std::ostringstream text;
    for (const auto& entry : counts) text << entry.first << entry.second;
    return text.str();
}
"""
MAKEFILE = """CXXFLAGS = -O1 -MMD
program: main.o units.a ; $(CXX) -o $@ $^
units.a: $(patsubst %.cpp,%.o,$(wildcard unit*.cpp)) ; $(AR) rcs $@ $^
"""
MAKE, CLEAN = ["make", "-sj2", "-C", "source"], "rm -f source/*.[oad] source/program"
UNPACKED_FILES = 15_000
BOXED = [*CORDON, "--"]


def clearing(name):
    """Old trees are moved aside: ext4 is slow to make files where it has just deleted many."""
    return f"if [ -e {name} ]; then mv {name} $(mktemp -d -p ..); fi; sync -f ."


def least_broker(threads=1):
    return [compiled("least_broker"), "make", str(threads)]


def with_mounts():
    return under("mounts", filesystem={"guard": "mounts"})


def building(job, reference):
    """Each side is the words before the command."""
    source = Path("source")
    source.mkdir(exist_ok=True)
    (source / "Makefile").write_text(MAKEFILE)
    (source / "main.cpp").write_text("int main() {}\n")
    for number in range(BUILD_UNITS):
        (source / f"unit{number}.cpp").write_text(BUILD_UNIT.replace("NAME", f"count{number}"))
    return Pair(after(CLEAN, timed([*job, *MAKE])), after(CLEAN, timed([*reference, *MAKE])), 7)


def archive(name, numbers):
    if not os.path.exists(name):
        with tarfile.open(name, "w") as made:
            for number in numbers:
                entry = tarfile.TarInfo(f"files/{number // 500}/{number // 20}/{number}.js")
                entry.size = 200 + number % 2000
                made.addfile(entry, io.BytesIO(b"x" * entry.size))
    return name


def unpacking(job, reference, writers=1):
    """The writers share the files out, in one sandbox."""
    share = UNPACKED_FILES // writers
    tars = [f"tar xf {archive(f'{each}-of-{writers}.tar', range(each * share, (each + 1) * share))}"
            for each in range(writers)]
    command = tars[0].split() if writers == 1 else ["sh", "-c", f"{tars[0]} & {tars[1]} && wait $!"]
    return Pair(*(after(clearing("files"), timed([*side, *command])) for side in (job, reference)), 9)


BENCHMARKS = {
    "build": lambda _: building(BOXED, []),
    "build-mounts": lambda _: building(BOXED, with_mounts()),
    "build-landlock": lambda _: building([*CORDON, "--backend", "landlock", "--"], []),
    "unpack": lambda _: unpacking(BOXED, []),
    "unpack-two": lambda _: unpacking(BOXED, [], 2),
    "unpack-mounts": lambda _: unpacking(BOXED, with_mounts()),
    "unpack-floor": lambda _: unpacking(least_broker(), []),
    "unpack-two-floor": lambda _: unpacking(least_broker(2), [], 2),
    "unpack-landstrip": lambda _: unpacking(peer("landstrip"), []),
}
