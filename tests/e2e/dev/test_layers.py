"""The check that ./dev lint makes of the direction of includes."""

import subprocess

import pytest
from machine import CHECKOUT

LAYERS = CHECKOUT / "tools/layers.awk"


def check(folder, source, header):
    (folder / source).parent.mkdir(parents=True, exist_ok=True)
    (folder / source).write_text(f"#include <vector>\n#include {header}\n")
    return subprocess.run(["awk", "-f", LAYERS, source], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("source, right, wrong", [
    ("orchestrator/backends/a/b.hpp", '"orchestrator/support/c.hpp"', '"orchestrator/rpc/c.hpp"'),
    ("orchestrator/backends/seatbelt/b.cpp", '"orchestrator/policy/c.hpp"', '"orchestrator/proxy/c.hpp"'),
    ("orchestrator/backends/seatbelt/helper/b.cpp", '"native-helper/executable.hpp"', '"native-helper/c.hpp"'),
    ("orchestrator/cli/b.cpp", '"orchestrator/backends/c.hpp"', '"orchestrator/backends/seatbelt/helper/c.hpp"'),
    ("orchestrator/cli/b.cpp", '"orchestrator/rpc/c.hpp"', '"orchestrator/daemon/c.hpp"'),
    ("orchestrator/policy/b.cpp", '"orchestrator/policy/c.hpp"', '"orchestrator/policy/../vault/c.hpp"'),
    ("orchestrator/state/b.cpp", '"orchestrator/policy/c.hpp"', '"orchestrator/audit/c.hpp"'),
    ("orchestrator/audit/b.cpp", '"orchestrator/state/c.hpp"', '"orchestrator/vault/c.hpp"'),
    ("orchestrator/vault/b.cpp", '"orchestrator/audit/c.hpp"', '"orchestrator/tools/c.hpp"'),
    ("orchestrator/tokens/b.cpp", '"orchestrator/audit/c.hpp"', '"orchestrator/vault/c.hpp"'),
    ("orchestrator/tools/b.cpp", '"orchestrator/vault/c.hpp"', '"orchestrator/tokens/c.hpp"'),
    ("orchestrator/diagnostics/b.cpp", '"orchestrator/proxy/c.hpp"', '"orchestrator/engine/c.hpp"'),
    ("orchestrator/unlisted/b.cpp", '"orchestrator/unlisted/c.hpp"', '"proto/c.hpp"'),
    ("native-helper/b.cpp", '"proto/c.hpp"', "<orchestrator/support/c.hpp>"),
])
def test_an_include_that_points_the_wrong_way_is_named(tmp_path, source, right, wrong):
    assert check(tmp_path, source, right).returncode == 0
    refused = check(tmp_path, source, wrong)
    assert refused.returncode == 1
    assert refused.stdout.startswith(f"{source}:2: ") and wrong[1:-1] in refused.stdout
