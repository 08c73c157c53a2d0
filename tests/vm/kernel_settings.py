"""cordon doctor against real sysctls. For ./dev test --vm-arm64 alone, whose tests are root in a throw-away machine."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest


def layers():
    """The checks of an unprivileged user's doctor, by name."""
    home = tempfile.mkdtemp(dir="/var/tmp")
    shutil.chown(home, "nobody")
    done = subprocess.run(["/share/bin/cordon", "doctor", "--json"], capture_output=True, check=False, cwd=home,
                          env={"HOME": home, "PATH": "/usr/bin"}, user="nobody", group="nogroup", extra_groups=[])
    return {check["name"]: check for check in json.loads(done.stdout)["checks"]}


def set_sysctl(name, value):
    assert os.environ.get("CORDON_TEST_VM"), "this would change the settings of a real machine"
    Path("/proc/sys", *name.split(".")).write_text(value)


@pytest.mark.parametrize("name, value, layer, lost, kept", [
    ("kernel.unprivileged_userns_clone", "0", "user namespaces", "bwrap", "landlock"),
    ("user.max_user_namespaces", "0", "user namespaces", "bwrap", "landlock"),
    ("user.max_net_namespaces", "0", "user namespaces", "bwrap", "landlock"),
    ("kernel.yama.ptrace_scope", "2", "broker's calls", "landlock", None),
])
def test_doctor_names_the_sysctl_and_its_fix_works(name, value, layer, lost, kept):
    set_sysctl(name, value)
    broken = layers()
    assert name in broken[layer]["cause"] and broken[f"{lost} backend"]["status"] == "failed"
    assert kept is None or broken[f"{kept} backend"]["status"] == "ok"
    set_sysctl(*re.search(r"sysctl -w (\S+)=(\d+)", broken[layer]["fix"]).groups())
    assert [check for check in layers().values() if check["status"] == "failed"] == []
