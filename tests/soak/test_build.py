"""cordon's own build and unit tests, inside cordon."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from e2e.conftest import EACH_BACKEND, label

CHECKOUT = Path(__file__).parents[2]
# A whole build is slow, and uses no tool that these do not.
OBJECTS = "ninja -j2 -C build ../proto/text.cpp^ ../orchestrator/policy/files.cpp^; echo built"
HELPER = "ninja -j2 -C build native-helper/sandbox-helper; build/native-helper/sandbox-helper --version; echo built"
NEEDS_A_BROKER = "each restriction of a ceiling*"
WRITES_A_HOOKS_PATH = "seatbelt: a resolved policy guards*"


def copy_of_the_checkout(box):
    tracked = subprocess.run(["git", "ls-files", "-z"], cwd=CHECKOUT, capture_output=True, check=True).stdout
    archive = subprocess.run(["tar", "-c", "--null", "-T-", "subprojects/packagecache"], input=tracked, cwd=CHECKOUT,
                             capture_output=True, check=True).stdout
    assert box.run(["tar", "-x"], archive).returncode == 0


@pytest.mark.parametrize("slow_box", EACH_BACKEND, ids=label, indirect=True)
def test_meson_builds_some_objects_and_under_bwrap_the_helper(slow_box):
    copy_of_the_checkout(slow_box)
    steps = f"{OBJECTS}; {HELPER}" if slow_box.backend == "bwrap" else OBJECTS
    build = slow_box.background(f"set -e; echo up; meson setup build -Dtests=false; {steps}")
    said, complaints = (stream.decode() for stream in build.communicate(timeout=1800))
    assert build.returncode == 0 and said.endswith("built\n") and "cordon:" not in complaints, said + complaints


@pytest.mark.also_with_landlock
def test_the_unit_tests_pass_but_for_those_that_a_sandbox_forbids(user):
    """As built outside."""
    copy_of_the_checkout(user)
    unit = Path(shutil.copy(os.environ["CORDON_UNIT_TESTS"], user.work))
    unit.chmod(0o755)
    forbidden = [NEEDS_A_BROKER, *([WRITES_A_HOOKS_PATH] if user.backend == "landlock" else [])]
    others = shlex.join(f"~{name}" for name in forbidden)
    assert "All tests passed" in user.works(f"cd tests/unit; {unit} {others}")
