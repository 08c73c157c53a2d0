"""What a newcomer meets in ./dev: the packages that it asks for, and its progress."""

import os
import re
import subprocess

from machine import CHECKOUT
from manual import prose

SOURCED = f'say() {{ echo "dev: $*" >&2; }}; . "{CHECKOUT}/tools/progress.sh"; . "{CHECKOUT}/tools/packages.sh"; '
# It goes on only once the test has seen that it is being waited for.
SLOW_STEP = """with_progress compiling sh -c 'echo [1/2] a.o; echo a warning >&2; printf half; read _ < go
    echo " a line"; printf "[2/2] b.o\\nlast words"; exit 3'"""


def packages_for(purpose):
    table = subprocess.check_output(["bash", "-c", SOURCED + "package_table"], text=True)
    return sorted(row.split()[1] for row in table.splitlines() if row.split()[0] == purpose)


def test_the_readme_lists_the_packages_that_dev_installs():
    text = " ".join(prose("README.md").split())
    assert sorted(re.search(r"`(g\+\+ [^`]+)`", text)[1].split()) == packages_for("build")
    assert sorted(re.search(r"Installing adds `([^`]+)`", text)[1].split()) == packages_for("install")


def progress(folder, awaited, reader, writer):
    os.mkfifo(folder / "go")
    step = subprocess.Popen(["bash", "-euo", "pipefail", "-c", SOURCED + SLOW_STEP], cwd=folder, stderr=writer,
                            stdout=subprocess.PIPE,
                            env={"PATH": os.environ["PATH"], "TERM": "xterm", "CORDON_PROGRESS_SECONDS": "1"})
    os.close(writer)
    shown = ""
    while not re.search(awaited, shown):
        shown += os.read(reader, 4096).decode()
    (folder / "go").write_text("\n")
    while not re.search(r"took \d+ s\r?\n", shown):
        shown += os.read(reader, 4096).decode()
    os.close(reader)
    assert step.communicate()[0] == b"" and step.returncode == 3
    return shown


def test_a_log_shows_each_line_and_that_a_silent_step_goes_on(tmp_path):
    shown = progress(tmp_path, r"a warning\n(.*\n)*dev: still compiling, \d+ s\n", *os.pipe())
    assert [re.sub(r"\d+ s$", "N s", line) for line in shown.split("\n") if "still" not in line] == [
        "dev: compiling", "[1/2] a.o", "a warning", "half a line", "[2/2] b.o", "last words", "dev: compiling took N s",
        ""]


def test_a_terminal_counts_on_one_line_and_keeps_the_rest(tmp_path):
    shown = progress(tmp_path, r"dev: compiling, [1-9]\d* s \[1/2\] a.o", *os.openpty())
    left = [re.sub(r"\x1b\[\??\d*\w", "", line.rpartition("\r")[2]) for line in shown.split("\r\n")]
    assert left[:3] == ["a warning", "half a line", "last words"] and left[3].startswith("dev: compiling took")
