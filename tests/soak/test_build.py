"""cordon's own build and unit tests, inside cordon."""

import shlex
import subprocess
from pathlib import Path

import pytest
from e2e.conftest import EACH_BACKEND, label

CHECKOUT = Path(__file__).parents[2]
TARGETS = "orchestrator/cordon orchestrator/cordond native-helper/sandbox-helper tests/unit/unit"
# They need a broker, or make calls that only a broker may.
FORBIDDEN = ["each restriction of a ceiling*", "[#test_broker]", "[#test_watch_reads]"]
WRITES_A_HOOKS_PATH = "seatbelt: a resolved policy guards*"


def copy_of_the_checkout(box):
    tracked = subprocess.run(["git", "ls-files", "-z"], cwd=CHECKOUT, capture_output=True, check=True).stdout
    archive = subprocess.run(["tar", "-c", "--null", "-T-", "subprojects/packagecache"], input=tracked, cwd=CHECKOUT,
                             capture_output=True, check=True).stdout
    assert box.run(["tar", "-x"], archive).returncode == 0


@pytest.mark.parametrize("slow_box", EACH_BACKEND, ids=label, indirect=True)
def test_it_builds_and_its_unit_tests_pass_but_for_those_that_a_sandbox_forbids(slow_box):
    """Unoptimised, which uses the same tools in half the time."""
    copy_of_the_checkout(slow_box)
    forbidden = [*FORBIDDEN, *([WRITES_A_HOOKS_PATH] if slow_box.backend == "landlock" else [])]
    build = slow_box.background(f"""set -e; echo up
        meson setup build -Doptimization=0
        ninja -j2 -C build {TARGETS}
        build/orchestrator/cordon --version; build/native-helper/sandbox-helper --version; echo built""")
    said, complaints = (stream.decode() for stream in build.communicate(timeout=1800))
    assert build.returncode == 0 and said.endswith("built\n"), said + complaints
    # simdjson's archive has settings for an editor.
    assert all("/.vscode" in line for line in complaints.splitlines() if "cordon:" in line), complaints
    others = shlex.join(f"~{name}" for name in forbidden)
    assert "All tests passed" in slow_box.works(f"cd tests/unit; ../../build/tests/unit/unit -# {others}")
