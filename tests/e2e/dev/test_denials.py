"""The tests' own check of a denial, which a mistake in a test must not pass."""

import pytest
from denials import ABSENT, Attempt

pytestmark = pytest.mark.refusing


@pytest.mark.parametrize("mistake", [
    "tuoch .envrc", "./absent", "echo > .envrc )", "cat ~/privaet", "echo > absent/.envrc", "touch --absent .envrc",
    "false", "true", "touch .envrc || tuoch", "python3 -ISc 'opne()'"])
def test_only_a_denial_counts_as_one(user, mistake):
    user.put("../private", "")
    denied = ["touch .envrc", "cat ~/private"]
    user.allows_only(["touch plain"], denied)
    with pytest.raises(AssertionError):
        user.allows_only([], [denied[0], mistake, denied[1]])
    with pytest.raises(AssertionError):
        user.fails(mistake)


def test_a_reason_that_is_given_replaces_the_usual_ones(user):
    user.allows_only([], ["cat absent", Attempt("exit 3", 3)], because=ABSENT)
    for script, because in (("touch .envrc", ABSENT), ("exit 4", 3), ("tuoch", 127)):
        with pytest.raises(AssertionError):
            user.fails(script, because=because)
    with pytest.raises(AssertionError):
        user.allows_only(["touch .envrc"], [])
