"""git goes on working beside a hidden file that it tracks."""

import pytest

from machine import NEW_REPOSITORY

HIDE = ("--deny-read", "**/.env")
WORK = "git status --short; git diff --stat > /dev/null; git stash -q; git stash pop -q; git commit -qam more"
SETTLED = "touch -d '1 minute ago' .env"


def commit_secret(machine, before_adding=":"):
    machine.host(f"{NEW_REPOSITORY}; seq 1000 > .env; {before_adding}; git add .env; git commit -qm env; echo b >> a")


def works_beside(machine, *flags, **options):
    done = machine.sh(f"set -e; {WORK}; ! cat .env 2> /dev/null", *flags, **options)
    assert (done.returncode, done.stdout) == (0, " M a\n"), done.stderr
    assert machine.host("git show --stat --format= HEAD", **options).startswith("a |")
    return done.stderr


def test_an_unchanged_one_looks_unchanged_and_the_user_hears_that_git_has_it(native):
    commit_secret(native, SETTLED)
    assert '".env" is hidden but tracked' in works_beside(native, *HIDE)
    assert native.host("git status --short") == ""
    native.allows_only(["git show HEAD:.env"], ["cat .env", "cp .env x", "ln .env x", "mv .env x", "chmod +x .env",
                                                "echo x >> .env", "git hash-object .env"], *HIDE)


@pytest.mark.parametrize("state", [
    ":", "chmod +x .env; git commit -qm mode .env", "git gc -q", "git update-index --index-version 4",
    "for i in 1 2 3; do sed -i 1d .env; git commit -qm less .env; done; git gc -q --aggressive",
    "for i in 1 2 3; do sed -i 1d .env; git commit -qm less .env; done;"
    "git -c repack.useDeltaBaseOffset=false repack -adfq"])
def test_the_users_own_edit_is_neither_seen_nor_committed_nor_lost(user, state):
    commit_secret(user)
    user.host(f"{state}; sed -i s/999/s3t/ .env")
    works_beside(user, *HIDE)
    assert "s3t" not in user.works("git diff; git grep -h . -- .env; git log --all -p", *HIDE)
    assert user.host("git status --short; grep -c s3t .env") == "M .env\n1"


def test_in_a_worktree_and_with_longer_object_names(user):
    user.env["GIT_DEFAULT_HASH"] = "sha256"
    commit_secret(user)
    user.host("git gc -q; git worktree add -q ../other; echo b >> ../other/a; echo s3cret >> ../other/.env")
    works_beside(user, *HIDE, cwd=user.home / "other")


def test_one_that_a_filter_encrypts_is_never_committed_as_something_else(user):
    user.host("git config --global filter.crypt.clean base64; git config --global filter.crypt.smudge 'base64 -d'")
    commit_secret(user, f"echo '.env filter=crypt' > .git/info/attributes; {SETTLED}")
    works_beside(user, *HIDE)
    user.host("echo s3cret >> .env; echo c >> a")
    user.fails("git commit -qam more", *HIDE)


def test_the_files_of_a_hidden_folder_do_not_look_deleted(user):
    user.host(f"{NEW_REPOSITORY}; mkdir -p keys/deep; echo 1 > keys/a; echo 22 > keys/deep/b;"
              "ln -s a keys/l; git add keys; git commit -qm keys;"
              "echo s3cret | tee keys/a > keys/untracked; echo b >> a")
    assert user.works(f"{WORK}; find keys -type f | sort", "--deny-read", "keys").split() == [
        "M", "a", "keys/a", "keys/deep/b"]
    user.fails("cat keys/a", "--deny-read", "keys")
    assert user.host("git ls-files keys; cat keys/a").split() == ["keys/a", "keys/deep/b", "keys/l", "s3cret"]


def test_what_the_user_commits_meanwhile_is_not_changed_back(user):
    commit_secret(user)
    user.host("sed -i s/999/s3t/ .env")
    run = user.background("echo up; read -r; git commit -qam inside", *HIDE, stdin=-1)
    user.host("git add .env; git commit -qm outside")
    assert b"Permission denied" in run.communicate(b"\n")[1]
    assert "s3t" in user.host("git show HEAD:.env")


def test_a_forged_index_takes_no_grant_away(user):
    user.host(f"{NEW_REPOSITORY}; mkdir -p sec/pub/x; echo open > sec/pub/x/f;"
              "git update-index --add --cacheinfo 100644,$(git rev-parse :a),sec/pub")
    assert user.works("cat sec/pub/x/f", "--deny-read", "sec", "--allow-read", "sec/pub/x") == "open"


def test_objects_that_the_command_cannot_read_are_not_read_for_it(user):
    commit_secret(user)
    user.host("echo edit >> .env")
    assert user.works("git hash-object .env", *HIDE) == user.host("git rev-parse :.env")
    name = user.host("git rev-parse :.env")
    user.host(f"mv .git/objects/{name[:2]}/{name[2:]} ../hidden; ln -s ~/hidden .git/objects/{name[:2]}/{name[2:]}")
    assert "tracked" not in user.fails("git hash-object .env", *HIDE).stderr


def test_a_damaged_pack_or_index_stops_no_run(user):
    commit_secret(user)
    user.host("for i in 1 2 3; do sed -i 1d .env; git commit -qm less .env; done; git reset -q HEAD~3; git gc -q")
    assert "tracked" in user.sh("true", *HIDE).stderr
    for path in [user.work / ".git/index", *(user.work / ".git/objects/pack").glob("pack-*")]:
        whole = path.read_bytes()
        path.chmod(0o644)
        for at in range(8, len(whole), len(whole) // 12):
            path.write_bytes(whole[:at] + b"\xff" * 9 + (whole[at + 9:] if at % 3 else b""))
            user.works("! cat .env", *HIDE)
        path.write_bytes(whole)


def test_an_untracked_one_is_not_mentioned(user):
    user.host(f"{NEW_REPOSITORY}; echo s3cret > .env")
    assert user.sh("git status --short", *HIDE).stderr == ""
