"""Which files ./dev lint --changed takes."""

import os
import subprocess

import pytest
from machine import CHECKOUT

FIRST = """git init -q -b main .; git config user.name T; git config user.email t@example.com; echo build > .gitignore
    for name in a.cpp a.hpp b.cpp b.hpp only.hpp c.py; do echo $name > $name; done; git add .; git commit -qm first"""


@pytest.mark.parametrize("change, linted", [
    ("echo >> c.py; echo >> b.cpp; git add b.cpp; touch 'new one.py' build", ["b.cpp", "c.py", "new one.py"]),
    ("echo >> a.hpp; echo >> only.hpp", ["a.cpp", "a.hpp", "only.hpp"]),
    ("echo >> a.hpp; echo >> a.cpp", ["a.cpp", "a.hpp"]),
    ("rm a.hpp; git mv c.py d.py", ["d.py"]),
    ("echo >> b.hpp; rm c.py; git commit -qam second", ["b.cpp", "b.hpp"]),
    ("git checkout -qb side; echo >> c.py; git commit -qam side; git checkout -q main; git merge -q --no-ff side",
     ["c.py"]),
    ("rm c.py", None),
])
def test_it_takes_what_changed_and_still_exists(tmp_path, change, linted):
    script = f"""{FIRST}; {change}; checkout=$PWD; . "$0"
        lint() {{ echo lint; printf '%s\\n' "${{@#$checkout/}}"; }}; say() {{ :; }}; quietly() {{ "$@" >&2; }}
        cd /; lint_changed"""
    said = subprocess.check_output(["bash", "-euc", script, CHECKOUT / "tools/lint.sh"], cwd=tmp_path, text=True,
                                   env={"PATH": os.environ["PATH"], "HOME": tmp_path})
    assert said.splitlines() == (["lint", *linted] if linted else [])
