"""What is hidden stays hidden whatever the user does meanwhile, and does not look deleted."""

import json
import subprocess

import pytest
from machine import NEW_REPOSITORY

pytestmark = pytest.mark.also_with_landlock


def read_after(box, change, path, *flags):
    process = box.background(f"echo up; read go; cat {path}", *flags, stdin=subprocess.PIPE)
    box.host(change)
    return process.communicate(b"\n")[0].decode()


@pytest.mark.parametrize("path, flags", [
    (".env", ["--policy", "read-only", "--deny-read", ".env"]),
    (".env", ["--policy", "read-only", "--deny-read", "**/.env"]),
    ("~/.git-credentials", ["--allow-read", "~"]),
])
@pytest.mark.parametrize("exists", [True, False])
def test_a_hidden_file_stays_hidden_when_the_user_saves_it(box, path, flags, exists):
    box.host(f"echo old > {path}" if exists else ":")
    save = f"echo s3cret > new; mv new {path}; echo open > other"
    assert read_after(box, save, f"{path} other", *flags) == "open\n"


def test_a_hidden_folder_stays_hidden_when_the_user_replaces_it(user):
    user.host("mkdir ~/keys")
    flags = user.settings(denyRead=["~/keys"])
    assert read_after(user, "rmdir ~/keys; mkdir ~/keys; echo s3cret > ~/keys/id", "~/keys/id", *flags) == ""


@pytest.mark.parametrize("flags", [[], ["--allow-read", "~"]], ids=["hidden home", "readable home"])
def test_a_token_in_gits_settings_stays_hidden_when_the_user_saves_them(user, flags):
    user.host("git config --global github.token s3cret")
    shown = read_after(user, "git config --global core.abbrev 9", "~/.gitconfig", *flags)
    assert "t@example.com" in shown and "s3cret" not in shown


def test_a_glob_for_any_depth_covers_the_whole_repository(box):
    box.host(f"{NEW_REPOSITORY}; mkdir pkg other; echo s3cret | tee .env other/.env pkg/.env")
    script = "cat ../.env ../other/.env .env ../a"
    assert box.sh(script, "--deny-read", "**/.env", cwd=box.work / "pkg").stdout == "a\n"
    assert box.sh(script, cwd=box.work / "pkg").stdout.count("s3cret") == 3


def test_passwords_in_ordinary_variables_stay_outside(user):
    secret = {"SSHPASS": "x", "DBPASS": "x", "DB_PW": "x", "dbPass2": "x", "REDIS_PASS_PROD": "x",
              "URL": "jdbc:postgresql://db/app?user=me&password=x", "ADO": "Server=db;Uid=me;Pwd=x",
              "PQ": "host=db password='/x'", "OPTS": "-Xmx1g -Ddb.password=x", "JSON": '{"token": "x"}',
              "SAS": "https://a.test/b?sv=1&sig=x", "GO": "me:x@tcp(db)/app", "ORA": "jdbc:oracle:thin:me/x@db"}
    plain = {"PASSES": "3", "CACHE_BYPASS": "1", "SSH_ASKPASS": "/bin/false", "LLVM_PASS_PLUGIN": "p",
             "SITE": "https://a.test/?q=password", "FLAGS": "--password-file=/f -Dsort.key=a token=$T",
             "CFLAGS": "-DMAX_TOKEN_LEN=256 -DMAX_KEYS=64 -DWITH_AUTH=ON -DUSE_PASSWORD=1 -Rpass=inline",
             "RUST_LOG": "app::auth=debug"}
    user.env |= secret | plain
    inside = json.loads(user.works("python3 -c 'import json, os; print(json.dumps(dict(os.environ)))'"))
    assert {name for name in secret | plain if name in inside} == set(plain) and "PWD" in inside
    assert user.works("echo $SSHPASS", "--env", "SSHPASS") == "x"


def test_the_default_policy_does_not_start_in_the_home_folder_or_above(either):
    for folder in (either.home, either.folder, "/"):
        assert f"--allow-write {folder}\n" in either.refuses(cwd=folder)
    assert "--allow-write" in either.refuses("--allow-write", "project", cwd=either.home)
    either.works("touch f", "--allow-write", "~", cwd=either.home)
    either.works("cat f", "--policy", "read-only", cwd=either.home)
    assert either.host(f"{either.cordon} policy check development", cwd=either.home) == "development: ok"


def test_a_credential_store_opens_when_it_is_named(user):
    user.host("echo fund=false > ~/.npmrc")
    user.fails("cat ~/.npmrc", "--allow-read", "~")
    assert user.works("cat ~/.npmrc", "--allow-read", "~/.npmrc") == "fund=false"


def test_but_not_through_a_link_or_for_its_socket(user):
    user.host("mkdir ../.ssh ../other; echo s3cret > ../.ssh/id; ln -s ../.ssh ../other/docs")
    user.fails("cat ../other/docs/id", "--allow-read", "../other/docs")
    user.fails("cat ~/.ssh/id", "--allow-socket", "~/.ssh")
    user.works("cat ~/.ssh/id", "--allow-read", "~/.ssh/")


@pytest.mark.parametrize("flags, words", [
    (["--allow-read", "f", "--deny-read", "f"], "stays hidden, as it is denied by --deny-read"),
    (["--allow-write", ".git/hooks"], "stays read-only, as it is denied by built-in protection"),
])
def test_an_allowance_that_is_overruled_says_so(user, flags, words):
    user.host(f"{NEW_REPOSITORY}; touch f")
    assert words in user.sh("true", *flags).stderr


def test_no_hint_opens_the_root_or_the_home_folder(user):
    script = "mkdir -p ~/out/deep; touch ~/note"
    hints = {each["hint"] for each in user.report(f"mkdir /data; {script}")["violations"]}
    assert hints == {f"--allow-write {path} (create it first)"
                     for path in ("/data", user.home / "out", user.home / "note")}
    user.host("mkdir ~/out; touch ~/note")
    user.works(script, "--allow-write", "~/out", "--allow-write", "~/note")


def test_hidden_worktrees_are_not_pruned(box):
    box.host(f"{NEW_REPOSITORY}; git worktree add -q ../other; git worktree add -q ../gone; rm -r ../gone;"
             "cd ../other; echo staged > s; git add s; git config gc.worktreePruneExpire now")
    assert box.sh("git worktree prune; git gc -q --prune=now; cat ../other/s").stdout == ""
    assert box.host("git -C ../other status --short; git -C ../other show :s; ls .git/worktrees").split() == [
        "A", "s", "staged", "other"]


def test_nor_is_one_that_appears_during_the_run_or_belongs_to_a_nested_repository(user):
    user.host(f"{NEW_REPOSITORY}; git clone -q . n; git -C n worktree add -q ~/of-n")
    process = user.background("echo up; read go; git worktree prune; git -C n worktree prune", stdin=subprocess.PIPE)
    user.host("git worktree add -q ../late")
    process.communicate(b"\n")
    user.host("git -C ../late status; git -C ../of-n status")


def test_a_worktree_that_is_moved_keeps_its_entry(user):
    user.host(f"{NEW_REPOSITORY}; git worktree add -q tree; cd tree; echo staged > s; git add s")
    user.fails("echo /nowhere/.git > .git/worktrees/tree/gitdir")
    user.sh("git worktree move tree moved")
    assert user.host("git worktree prune; git -C moved show :s") == "staged"


def test_a_worktree_that_an_earlier_run_left_in_its_temporary_folder_is_pruned(user):
    user.host(NEW_REPOSITORY)
    user.works("git worktree add -q $(mktemp -d)/tree")
    user.works("git worktree prune")
    assert not (user.work / ".git/worktrees").exists()


def link_environment_to(box, installation):
    box.host(f"mkdir -p {installation}/bin .venv/bin; cp /bin/echo {installation}/bin/python3.12;"
             f"ln -s python3.12 {installation}/bin/python3; ln -s {installation}/bin/python3 .venv/bin/python;"
             "touch .venv/pyvenv.cfg")


@pytest.mark.parametrize("store", [".local/share/uv/python", ".pyenv/versions"])
def test_a_virtual_environment_finds_an_interpreter_that_a_manager_installed(user, store):
    link_environment_to(user, f"~/{store}/3.12")
    assert user.works(".venv/bin/python found") == "found"


def test_any_other_interpreter_stays_hidden_and_does_not_look_deleted(user):
    link_environment_to(user, "~/own")
    attempts = [".venv/bin/python", "cat .venv/bin/python"]
    # With mounts, an empty folder stands in for it.
    user.allows_only(["test -e .venv/bin/python"], attempts,
                     because="Is a directory" if user.backend == "bwrap" else None)
    user.allows_only(attempts, [], "--allow-read", "~/own")
