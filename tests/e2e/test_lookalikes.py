"""A path rule that misses its file by a difference that is hard to see says so."""

import pytest


@pytest.mark.parametrize("written", ["my cle\u0301/a", "My Cl\u00c9/*", "my\u00a0cl\u00e9"])
def test_a_rule_that_only_looks_like_a_path_is_reported(user, written):
    real = "my cl\u00e9"
    user.put(f"{real}/a", "s3cret")
    for key in ("denyRead", "allowWrite"):
        said = user.sh("true", *user.settings(**{key: [written]})).stderr
        assert f'"{written}" does not apply to "{user.work}/{real}"' in said
    assert user.sh("true", *user.settings(denyRead=[real, "absent"])).stderr == ""
