"""Compares the two sides' outcomes, and holds the differences against intended.toml."""

import tomllib
from pathlib import Path

from side import FAIL, NOTHING_RAN, PASS

ABSENT = "absent"
LISTED = tomllib.loads(Path(__file__).with_name("intended.toml").read_text())


def reasons_for(suite):
    """For each listed test, whether it is "intended" or a "limit", and why."""
    return {test: (kind, entry["reason"]) for kind, entries in LISTED.items() for entry in entries
            for test in entry["tests"].get(suite, [])}


def contrast(outside, inside):
    """Of an outcome that is a list, only what the other lacks."""
    ours, theirs = outside.split(), inside.split()
    only = [" ".join(word for word in one if word not in other) for one, other in ((ours, theirs), (theirs, ours))]
    return f"outside {only[0] or 'nothing more'}; inside {only[1] or 'nothing more'}"


def unusable(outside, must_pass):
    """Why agreeing with these outcomes would prove nothing, if that is so."""
    if PASS not in outside.values():
        return "no test ran and passed outside"
    if empty := [part for part, outcome in outside.items() if outcome == NOTHING_RAN]:
        return f"no test of {', '.join(empty)} ran outside"
    return "it fails outside too" if must_pass and FAIL in outside.values() else None


def judge(suite, outside, inside):
    """Returns the lines to show, and whether every difference is listed."""
    reasons = reasons_for(suite)
    pairs = {test: (outside.get(test, ABSENT), inside.get(test, ABSENT)) for test in {**outside, **inside}}
    differing = {test: pair for test, pair in pairs.items() if pair[0] != pair[1]}
    unlisted = [test for test in differing if test not in reasons]
    passed = sum(outcome == PASS for outcome in outside.values())
    lines = [f"{suite}: {len(differing)} of {len(pairs)} differ, {len(unlisted)} not listed; {passed} pass outside"]
    lines += [f"  DIFFERS {test}: {contrast(*differing[test])}" for test in unlisted]
    for kind, reason in dict.fromkeys(reasons.values()):
        if tests := [test for test in differing if reasons.get(test) == (kind, reason)]:
            lines.append(f"  {kind} {', '.join(tests)}: {reason}")
    lines += [f"  {test} is in intended.toml, but does not differ" for test in reasons if test not in differing]
    return lines, not unlisted
