"""The rules hold among many globs and far down, and a large folder can be renamed."""

import subprocess

import pytest
from denials import CROSS_DEVICE

HIDING = ["--deny-read", "**/.env"]
DEEP = "/".join("d" * 600)
MAKE_FOLDERS = "mkdir big; seq -f big/%g 3000 | xargs mkdir"


def renaming(source, target):
    """Unlike mv, it does not fall back to copying."""
    return f"python3 -ISc 'import os; os.rename(\"{source}\", \"{target}\")'"


def test_each_of_many_globs_hides_what_it_matches_and_no_more(user):
    shapes = {"**/secret{}": "a/secret{}", "**/*.key{}": "a/x.key{}", "**/*pass{}-*": "a/mypass{}-x",
              "**/private{}/*.js": "private{}/x.js"}
    policy = user.policy(filesystem={
        "deny": [{"path": glob.format(number), "access": "read"} for glob in shapes for number in range(500)]})
    there, later, others = ([name.format(number) for name in shapes.values()] for number in (7, 499, 500))
    user.host(f"mkdir a private7 private499 private500; echo s3cret | tee {' '.join(there)}")
    process = user.background(f"echo up; read go; cat {' '.join(there + later + others)}", *policy,
                              stdin=subprocess.PIPE)
    user.host(f"echo s3cret | tee {' '.join(later)}; echo open | tee {' '.join(others)}")
    said, complaints = process.communicate(b"\n")
    assert said == b"open\n" * 4 and complaints.count(b"Permission denied") == 8


def test_the_timeout_covers_the_search_for_what_globs_hide(anywhere):
    anywhere.host(MAKE_FOLDERS)
    done = anywhere.run([*anywhere.boxed(*HIDING, "--timeout", "1ms"), "--", "touch", "ran"])
    assert done.returncode == 124 and not (anywhere.work / "ran").exists()
    assert "while cordon searched" in done.stderr and "timed out after 1 ms" in done.stderr
    anywhere.works("touch ran", *HIDING, "--timeout", "3m")


def test_a_nested_repositorys_hooks_are_guarded_far_down(user):
    user.host(f"mkdir -p {DEEP}/repo; cd {DEEP}/repo; git init -q; git config core.hooksPath {DEEP}; mkdir -p {DEEP}")
    inner = f"{DEEP}/repo/{DEEP}"
    try:
        user.allows_only([f"touch {DEEP}/repo/{DEEP[:-2]}/script", f"mkdir {DEEP}/other"],
                         [f"mkdir {DEEP}/beside; touch {DEEP}/beside/file {inner}/script", f"touch {DEEP}/.envrc"],
                         "--protected", "refuse")
    finally:
        # Python removes a tree by recursion.
        user.host("rm -rf d")


@pytest.mark.also_with_landlock
def test_a_large_folder_is_renamed_unless_a_glob_denies_something_in_it(user):
    user.host(MAKE_FOLDERS)
    assert "denied" not in user.sh(renaming("big", "moved"), *HIDING).stderr
    process = user.background(f"echo up; read go; {renaming('moved', 'again')}", *HIDING, stdin=subprocess.PIPE)
    user.host("echo s3cret > moved/2999/.env")
    assert b"it would move" in process.communicate(b"\n")[1]
    assert (user.work / "moved/2999/.env").exists()


def test_a_folder_cannot_be_renamed_to_where_a_glob_denies_its_content(user):
    user.host("mkdir -p from/a/b; touch from/a/b/x.js")
    user.allows_only([renaming("from", "open")], [renaming("from", "kept")], "--deny-write", "k*/**/*.js")


@pytest.mark.parametrize("target, flags, why", [
    ("out", ["--deny-write", "out/kept"], "it leads to"),
    ("../other/new", ["--allow-write", "../other"], "separate mounts"),
])
def test_a_rename_that_needs_copying_says_why_and_mv_is_left_in_peace(user, target, flags, why):
    user.host("mkdir from ../other; touch from/file")
    said = user.fails(renaming("from", target), *flags, because=CROSS_DEVICE).stderr
    assert why in said and "EXDEV, and mv would copy" in said
    assert user.sh(f"mv from {target}", *flags).stderr == ""
    assert (user.work / target / "file").exists()
