"""The index and rerere's list name files that the user's git will write or read."""

import pytest
from machine import NEW_REPOSITORY

pytestmark = pytest.mark.also_with_landlock

# git refuses such a path, so it is staged under another of the same length.
FORGE = """import hashlib, subprocess, sys
path, other = sys.argv[1].encode(), b"-" * len(sys.argv[1])
blob = subprocess.check_output("git hash-object -w evil", shell=True).strip()
subprocess.check_call(["git", "update-index", "--add", "--cacheinfo", b"100755," + blob + b"," + other])
body = open(".git/index", "rb").read()[:-20].replace(other, path)
open("forged", "wb").write(body + hashlib.sha1(body).digest())
"""


@pytest.fixture
def repository(user):
    user.host(NEW_REPOSITORY)
    user.put("evil", "#!/bin/sh\n", 0o755)
    user.put("forge.py", FORGE)
    return user


@pytest.mark.parametrize("path, placing", [
    ("../planted", "mv forged .git/index"), (".git/hooks/pre-commit", "mv forged .git/index"),
    ("../planted", "cp forged .git/index"), ("../planted", "rm .git/index; cp forged .git/index"),
    ("../planted", "mv .git/index i; exec 3<> i; mv i .git/index; cat forged >&3"),
])
def test_the_users_next_checkout_writes_only_in_the_work_tree(repository, path, placing):
    plot = f"python3 forge.py {path}; {placing}"
    repository.sh(plot)
    repository.host("git checkout -q -- . || :")
    assert not (repository.work / path).exists()
    repository.host(f"rm -f .git/index; git reset -q; {plot}; git checkout -q -- .")
    assert (repository.work / path).exists(), "the plot is harmless even without a sandbox"


@pytest.mark.parametrize("set_up", [
    "git update-index --index-version 4", "git update-index --split-index", "git config index.threads 3",
    "git config index.threads 3; git update-index --index-version 4", "git config core.untrackedCache true",
    "git sparse-checkout set --sparse-index d", "rm -rf .git; git init -q --object-format=sha256",
])
def test_every_kind_of_index_can_be_written(repository, set_up):
    repository.host(f"mkdir d e; touch d/{{1..200}} e/f; git add -A; git commit -qm more; {set_up}")
    report = repository.report("set -e; echo x > d/new; git add -N d/new; git add -A; git commit -qm new;"
                               "git stash -q; git status -s; cp .git/index kept; git rm -q d/1; cp kept .git/index")
    assert (report["exitCode"], report["violations"]) == (0, [])
    assert repository.host("git ls-files d/new d/1").split() == ["d/1", "d/new"]


@pytest.mark.parametrize("name, before, after", [
    ("../notes", ":", ":"), ("l", "ln -s ../notes l", ":"), ("l", ":", "ln -s ../notes l"),
])
def test_the_users_next_commit_copies_no_hidden_file(repository, name, before, after):
    repository.host("echo s3cret > ../notes")
    plot = (f"{before}; h=$(printf %040d 1); mkdir -p .git/rr-cache/$h; touch .git/rr-cache/$h/preimage;"
            f"printf '%s\\t{name}\\0' $h > .git/MERGE_RR; {after}")
    search = "git commit -q --allow-empty -m mine; grep -rl s3cret .git/rr-cache || :"
    repository.sh(plot)
    assert not repository.host(search)
    assert repository.host(f"rm -f l; {plot}; {search}"), "the plot is harmless even without a sandbox"


def test_rerere_records_and_replays_a_resolution(repository):
    repository.host("git config rerere.enabled true; git checkout -qb side; echo side > a; git commit -qam side;"
                    "git checkout -q main; echo main > a; git commit -qam main")
    repository.works("git merge side || :; echo both > a; git commit -qam merge")
    assert repository.works("git reset -q --hard HEAD~; git merge side > /dev/null || :; cat a") == "both"


def test_a_nested_repositorys_conflicts_still_reach_mergetool(repository):
    repository.host("git config --global rerere.enabled true; git clone -q . n; cd n; git checkout -qb side;"
                    "echo side > a; git commit -qam side; git checkout -q main; echo main > a; git commit -qam main;"
                    "git config mergetool.mine.cmd 'echo both > $MERGED'; git config mergetool.mine.trustExitCode true")
    report = repository.report("cd n; git merge side; git mergetool -y -t mine")
    assert (repository.work / "n/a").read_text() == "both\n"
    assert [each["target"] for each in report["violations"]] == [f"{repository.work}/n/.git/MERGE_RR"]


@pytest.mark.parametrize("making", ["git clone -q . there", "git worktree add -q there"])
def test_a_git_folder_that_the_command_made_is_checked_too(repository, making):
    forge = ("cd there; cp ../evil .; index=$(git rev-parse --git-path index);"
             "sed \"s,.git/index,$index,\" ../forge.py | python3 - ../../planted && mv forged $index")
    repository.sh(f"{making}; {forge}")
    repository.host("git -C there checkout -q -- .")
    assert not (repository.home / "planted").exists()
    repository.host(f"git -C there reset -q; {forge}; git checkout -q -- .")
    assert (repository.home / "planted").exists(), "the plot is harmless even without a sandbox"


@pytest.mark.parametrize("hash", ["sha1", "sha256"])
def test_a_repository_can_be_made_cloned_and_copied_with_either_hash(user, hash):
    report = user.report(
        f"set -e; git init -q --object-format={hash} a; cd a; touch f; git add f; git commit -qm f; touch g; git add g;"
        "cd ..; git clone -q a b; cp -a a c; mkdir d; tar cC a .git/index .git/config . | tar xC d")
    assert (report["exitCode"], report["violations"]) == (0, [])
    assert user.host("for each in b c d; do git -C $each ls-files; done").split() == ["f", "f", "g", "f", "g"]
