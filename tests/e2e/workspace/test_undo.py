"""What comes back, and what undo leaves alone."""

import json
import os
import signal

import pytest
from conftest import EACH_BACKEND, THROUGH_DAEMON, label, make_machine
from daemon import BAD_TOKEN
from holds import Shell, cordon, held
from machine import NEW_REPOSITORY, eventually, rule
from steps import PROJECT, changes, history, picture, recorders, store

DAMAGE = "chmod 600 run; mv src moved; echo new > moved/new; rm my.db link; rmdir empty; : > a; rm -rf .git/objects"


@pytest.fixture(params=[*EACH_BACKEND, ("root", 2), ("user", 1), THROUGH_DAEMON], ids=label)
def anywhere(request):
    return make_machine(request, *request.param)


def test_everything_comes_back_and_goes_again(anywhere):
    anywhere.host(PROJECT)
    before = picture(anywhere.work)
    anywhere.works(DAMAGE)
    after = picture(anywhere.work)
    for verb, wanted in [("undo", before), ("redo", after), ("undo", before)]:
        cordon(anywhere, verb)
        assert picture(anywhere.work) == wanted, verb


@pytest.mark.parametrize("script", [
    "rm -rf .git", "rm -rf ./* ./.[a-z]*", "mv a /tmp/", "git reset -q --hard; git clean -qfdx", "mv .vscode plain",
    "rm -r .vscode", "rm .vscode/tasks.json .envrc", "rm -r src", "mv src other", "mv my.db .mcp.json",
    "mv src/deep .husky", "mv .git old", "git remote add origin ./src", "sed -i s/a/b/ a", "rm -rf .git; git init -q"])
def test_ordinary_damage_is_taken_back(user, script):
    user.host(f"{PROJECT}; mkdir .vscode src/.vscode; echo mine | tee .vscode/tasks.json src/.vscode/x > .envrc")
    before = picture(user.work, folder_times=False, without=[".git/index"]), user.host("git ls-files -s")
    user.sh(script)
    cordon(user, "undo")
    assert (picture(user.work, folder_times=False, without=[".git/index"]), user.host("git ls-files -s")) == before
    assert "removed" not in held(user).values()
    assert user.works("cat .vscode/tasks.json src/.vscode/x .envrc; git log --format=%s") == "mine\nmine\nmine\nfirst"


def test_neither_undo_nor_redo_installs_a_held_change(user):
    user.host("echo mine | tee .envrc > .bashrc")
    user.works("echo theirs | tee .envrc .mcp.json > plain; rm .bashrc")
    for verb in ("undo", "redo"):
        cordon(user, verb)
        assert user.host("cat .envrc .bashrc; ls .mcp.json 2>&- || :") == "mine\nmine"
    assert held(user) == {".envrc": "modified", ".mcp.json": "added"} and user.host("cat plain") == "theirs"


def test_a_file_that_git_obeys_does_not_come_back_with_a_commands_content(user):
    user.host("mkdir sub; git -C sub init -q")
    before = (user.work / "sub/.git/config").read_text()
    user.works("mv sub/.git plain", "--protected", "refuse")
    user.host("cp -p plain/config old; sed -i s/bare/evil/ plain/config; touch -r old plain/config")
    cordon(user, "undo")
    assert (user.work / "sub/.git/config").read_text() == before


@pytest.mark.parametrize("scripts, paths", [
    (["rm -rf sub/.git", "echo evil > sub/hk/pre-commit"], ["sub/.git"]),
    (["rm -r bare/{objects,refs,HEAD}; echo evil > bare/hooks/update"], ["bare/objects", "bare/refs", "bare/HEAD"])])
def test_a_repository_that_comes_back_alone_gets_no_hook_of_a_commands(user, scripts, paths):
    user.host("git init -q; git init -q sub; git -C sub config core.hooksPath hk; mkdir sub/hk")
    user.host("git init -q --bare bare")
    before = picture(user.work, folder_times=False)
    for script in scripts:
        user.works(script)
    after = picture(user.work, folder_times=False)
    assert "would then obey" in cordon(user, "undo", *(f"--path={each}" for each in paths), status=125).stderr
    assert picture(user.work, folder_times=False) == after
    cordon(user, "undo", "1")
    assert picture(user.work, folder_times=False) == before


def test_a_hook_that_could_not_be_saved_does_not_move_back_changed(user):
    user.host("git init -q; git init -q sub; head -c 3000000 /dev/zero > sub/.git/hooks/update")
    script = "mv sub/.git plain; rm -r plain/{objects,refs,HEAD}; echo evil > plain/hooks/update"
    user.works(script, "--protected", "refuse", *user.policy(undo={"maxBytes": 2 << 20}))
    assert "sub/.git/hooks/update" in cordon(user, "undo", status=1).stderr
    assert user.host("ls sub/.git/HEAD; ls sub/.git/hooks/update 2>&- || :") == "sub/.git/HEAD"


def test_a_lease_keeps_no_file_from_being_saved(user):
    user.host("echo mine > f")
    lease = "signal.signal(signal.SIGIO, {}); fcntl.fcntl(n := os.open('f', 0), fcntl.F_SETLEASE, fcntl.F_WRLCK)"
    script = f"""python3 -c "import fcntl, os, signal, subprocess; {lease}; subprocess.run(['rm', 'f'], check=True)" """
    user.fails(script.format("signal.SIG_IGN"), because="lease")
    user.works(script.format("lambda *_: os.close(n)"))
    cordon(user, "undo")
    assert user.host("cat f") == "mine"


def test_no_command_can_pass_off_its_file_as_one_that_undo_has_put_aside(user):
    user.allows_only(["mkdir .cordon"], ["mkdir .cordon-draft-moving"])


def test_a_writer_whose_name_is_gone_is_still_followed(user):
    user.host("echo mine > f")
    shell = Shell(user)
    shell("ln f other; sleep 0.1; exec 3<> other; rm other")
    cordon(user, "checkpoint")
    shell("echo evil >&3")
    shell.end()
    cordon(user, "undo")
    assert user.host("cat f") == "mine"


def test_overlapping_runs_are_undone_in_the_order_of_their_changes(user):
    user.host("echo 0 > f")
    shell = Shell(user)
    shell("touch early")
    user.works("echo 1 > f")
    shell("rm f")
    shell.end()
    assert [cordon(user, "undo") and user.host("cat f") for _ in range(2)] == ["1", "0"]


def test_a_workspace_that_is_removed_whole_comes_back_from_above(user):
    user.host("mkdir inner; echo mine > inner/f")
    assert f"in {user.work}" in user.sh("rm -r ../inner", "--allow-write", "..", cwd=user.work / "inner").stderr
    cordon(user, "undo")
    assert user.host("cat inner/f") == "mine"


def test_reading_a_repository_is_no_step_and_no_conflict(user):
    user.host(NEW_REPOSITORY)
    user.works("echo b > b; git add b; git commit -qm second")
    index = (user.work / ".git/index").read_bytes()
    user.host("cp -p a c; mv c a")
    user.works("git status; git diff; git log")
    assert (user.work / ".git/index").read_bytes() != index and len(history(user)) == 1
    cordon(user, "undo")
    assert user.host("git log --format=%s; git status --porcelain") == "first"


def test_a_staged_change_of_the_users_is_a_conflict(user):
    user.host(NEW_REPOSITORY)
    user.works("echo b > b; git add b")
    user.host("echo c > c; git add c")
    assert ".git/index" in cordon(user, "undo", status=1).stderr


def test_objects_stay_for_the_users_later_commits(user):
    user.host(NEW_REPOSITORY)
    user.works("echo shared > b; git hash-object -w b")
    assert changes(history(user)[0]) == {"b": "added"}
    user.host("echo shared > c; git add c; git commit -qm mine")
    cordon(user, "undo")
    assert user.host("git fsck 2>&1; git show HEAD:c") == "shared"


def test_a_repository_that_commands_made_goes_whole(user):
    user.works("git init -q")
    user.works("echo a > a; git add a; git commit -qm first")
    cordon(user, "undo", "1")
    assert user.host("ls -A") == ""
    cordon(user, "redo")
    assert user.host("git fsck 2>/dev/null; git log --format=%s") == "first"


def test_a_removed_git_folder_does_not_orphan_the_history(user):
    user.host(f"{NEW_REPOSITORY}; mkdir sub")
    user.works("rm a")
    user.host("rm -rf .git; cd ..; mv project moved", cwd=user.work)
    cordon(user, "undo", cwd=user.home / "moved/sub")
    assert (user.home / "moved/a").read_text() == "a\n"


def test_other_writable_trees_count_and_private_ones_do_not(user):
    user.host("mkdir ../out; echo old | tee ../out/f > ../single")
    flags = ["--allow-write", "../out", "--allow-write", "../single"]
    user.works("echo new | tee ../out/f ../single /tmp/x /dev/shm/x", *flags)
    assert changes(history(user)[0]) == {"../out/f": "modified", "../single": "modified"}
    cordon(user, "undo")
    assert user.host("cat ../out/f ../single") == "old\nold"


@pytest.mark.parametrize("edit", [
    "echo 2 > both", "rm both", "chmod 600 both", "echo 2 > gone", "echo 2 > made/mine", "rm -r kept",
    "mv kept ../kept; ln -s ../kept kept", "rm both; mkdir both; echo 2 > both/x"])
def test_a_later_edit_stops_it_and_survives_force(user, edit):
    user.host("mkdir kept; echo 0 | tee both gone other > kept/f")
    before = picture(user.work, folder_times=False)
    user.works("mkdir made; echo 1 | tee both other > made/f; rm gone kept/f")
    user.host(edit)
    mine = picture(user.home, folder_times=False, without=[".local"])
    assert "changed since: " in cordon(user, "undo", status=1).stderr
    assert picture(user.home, folder_times=False, without=[".local"]) == mine
    assert "cordon redo" in cordon(user, "undo", "--force").stderr
    assert picture(user.work, folder_times=False) == before and not (user.home / "kept/f").exists()
    cordon(user, "redo")
    assert picture(user.home, folder_times=False, without=[".local"]) == mine


def test_an_edit_between_two_steps_stops_an_undo_of_both(user):
    user.host("echo 0 > f")
    user.works("echo 1 > f")
    user.host("echo mine > f")
    user.works("echo 2 > f")
    assert "changed since: f" in cordon(user, "undo", "1", status=1).stderr and user.host("cat f") == "2"
    cordon(user, "undo")
    assert user.host("cat f") == "mine"


@pytest.mark.parametrize("start, name", [(":", "f"), ("ln f ../other", "f"), (":", "renamed")])
def test_an_edit_during_a_run_is_not_lost_to_its_next_write(user, start, name):
    user.host(f"echo 0 > f; {start}")
    shell = Shell(user)
    shell("echo 1 > f")
    # It is in the journal for its name, its attributes, its content and what the command left.
    eventually(lambda: (store(user) / "1/journal").read_bytes().count(b"/project/f") == 4, "it has been looked at")
    user.host(f"mv f {name} || :; echo mine > {name}")
    shell(f"echo 2 > {name}")
    shell.end()
    cordon(user, "undo")
    assert user.host(f"cat {name}") == "mine"


def test_a_file_of_the_users_in_a_commands_new_folder_comes_back_with_it(user):
    shell = Shell(user)
    shell("mkdir -p made/inner")
    user.host("echo mine > made/inner/f")
    shell("touch made/other; rm made/inner/f")
    shell.end()
    cordon(user, "undo")
    assert user.host("find . -type f; cat made/inner/f") == "./made/inner/f\nmine"


def test_one_path_can_go_back_alone(user):
    user.host("mkdir -p d/e; echo 0 | tee d/e/f d/g > h")
    user.works("rm -r d; mv h i")
    user.works("echo 1 > later")
    cordon(user, "undo", "--path", "d/e/f")
    cordon(user, "undo", "--path", "h")
    assert user.host("find . -type f | sort").split() == ["./d/e/f", "./h", "./later"]
    assert "no step" in cordon(user, "undo", "--path", "h", status=125).stderr
    cordon(user, "undo", "1")
    assert user.host("find . -type f | sort").split() == ["./d/e/f", "./d/g", "./h"]


def test_a_failure_half_way_changes_nothing(user):
    user.host("mkdir z; echo 0 | tee a > z/f")
    user.works("rm a; echo 1 > z/f")
    after = picture(user.work)
    # A mount point cannot be renamed.
    pinned = ["bwrap", "--dev-bind", "/", "/", "--bind", f"{user.work}/z/f", f"{user.work}/z/f"]
    done = user.run([*pinned, user.cordon, "undo"])
    assert done.returncode == 125 and "nothing was changed" in done.stderr and "z/f" in done.stderr
    assert picture(user.work) == after
    cordon(user, "undo")
    assert user.host("cat a z/f") == "0\n0"


def test_an_undo_that_is_killed_is_finished_by_the_next(user):
    user.host("mkdir d; cd d; seq 20000 | xargs touch")
    before = picture(user.work)
    user.works("touch first")
    user.works("rm -r d")
    process = user.start([user.cordon, "undo", "1"])
    while not (user.work / "d/1").exists():
        assert process.poll() is None
    process.kill()
    process.wait()
    assert "cut short" in cordon(user, "history").stderr and "cut short" in cordon(user, "undo").stderr
    assert picture(user.work) == before
    assert [step["state"] for step in history(user)] == ["undone", "undone"]


@pytest.mark.parametrize("victims", ["cordon", "all"])
@pytest.mark.also_with_landlock
def test_a_killed_run_can_be_undone_but_for_later_edits(user, victims):
    user.host(PROJECT)
    before = picture(user.work)
    process = user.background("rm -r src my.db; exec 3> a; echo x >&3; echo y > new; echo up; sleep 60", "--no-daemon")
    eventually(lambda: b"/new" in (store(user) / "1/journal").read_bytes(), "the last change is recorded")
    [recorder] = recorders(user)
    if victims == "all":
        os.kill(recorder, signal.SIGKILL)
    process.kill()
    process.wait()
    eventually(lambda: not recorders(user), "the recorder has ended")
    if victims == "all":
        # Longer ago than a command's write can follow its open.
        os.utime(journal := store(user) / "1/journal", ns=(0, (user.work / "new").stat().st_ctime_ns))
        eventually(lambda: user.host("touch ../now") or (user.home / "now").stat().st_mtime > journal.stat().st_mtime
                   + 0.05, "time has passed")
    user.host("echo mine > a")
    assert "changed since: a\n" in cordon(user, "undo", status=1).stderr
    cordon(user, "undo", "--force")
    assert picture(user.work, folder_times=False).keys() == before.keys() and user.host("cat a") == "a\nunsaved"


def test_a_recorder_that_dies_is_replaced(user):
    user.host("echo 0 | tee f > g")
    shell = Shell(user)
    shell("rm f; mv g h")
    os.kill(recorders(user)[0], signal.SIGKILL)
    eventually(lambda: not recorders(user), "it is gone")
    shell("rm h")
    assert "recorder has died" in shell.end()
    cordon(user, "undo", "1")
    assert user.host("cat f g") == "0\n0"


def test_a_checkpoint_cuts_a_running_command_and_its_open_files(user):
    user.host("echo 0 > log")
    shell = Shell(user)
    shell("exec 3>> log; echo 1 >&3; touch early")
    assert [step["state"] for step in history(user)] == ["open"]
    cordon(user, "checkpoint", "good")
    shell("echo 2 >&3; touch late")
    shell.end()
    assert [changes(step) for step in history(user)] == [
        {"log": "modified", "late": "added"}, {"log": "modified", "early": "added"}]
    cordon(user, "undo", "good")
    assert user.host("cat log; ls") == "0\n1\nearly\nlog"


@pytest.mark.parametrize("is_cut", [False, True])
def test_folders_that_get_new_names_after_a_pause_come_back_with_their_times(user, is_cut):
    user.host("mkdir a b c")
    before = picture(user.work)
    shell = Shell(user)
    shell("for each in a b c; do : > $each/1; done; sleep 0.1")
    if is_cut:
        cordon(user, "checkpoint")
        before = picture(user.work)
    shell("for each in a b c; do : > $each/2; done")
    shell.end()
    after = picture(user.work)
    for verb, wanted in [("undo", before), ("redo", after)]:
        cordon(user, verb)
        assert picture(user.work) == wanted, verb


def test_a_long_command_is_cut_at_its_pauses(user):
    shell = Shell(user, *user.policy(undo={"pauseSeconds": 1}))
    shell("touch early")
    eventually(lambda: history(user)[0]["state"] == "standing", "the step has ended")
    shell("touch late")
    cordon(user, "undo")
    assert shell("ls") == "early"


def test_each_run_of_a_kept_sandbox_is_a_step_and_leftovers_are_recorded(user, daemon, rpc):
    user.host("echo 0 | tee f > g")
    box = rpc.call("open", cwd=rpc.cwd)["sandbox"]
    script = "rm f; mkfifo /tmp/go; (read -r _ < /tmp/go; rm g) >&- 2>&- &"
    assert rpc.call("run", sandbox=box, argv=["sh", "-c", script])["changes"] == {
        "step": 1, "firstStep": 1, "added": 0, "modified": 0, "removed": 1, "unsaved": [], "unsavedCount": 0}
    assert rpc.call("run", sandbox=box, argv=["sh", "-c", "echo > /tmp/go"])["changes"]["step"] is None
    eventually(lambda: not (user.work / "g").exists(), "the leftover has acted")
    assert rpc.call("undo", cwd=rpc.cwd, step=1)["steps"] == [2, 1]
    assert rpc.call("run", sandbox=box, argv=["cat", "f", "g"])["stdout"] == "0\n0\n"


def test_a_holder_is_recorded_whatever_it_asks_and_cannot_undo(user, daemon, rpc):
    user.host("echo 0 > f")
    holder = daemon.holder(rpc.call("createToken", cwd=rpc.cwd)["token"])
    policy = {"extends": "development", "undo": False}
    assert holder.call("run", cwd=rpc.cwd, policy=policy, argv=["rm", "f"])["changes"]["removed"] == 1
    for method in ("history", "diff", "undo", "redo", "checkpoint"):
        assert "owner" in holder.refuses(BAD_TOKEN, method, cwd=rpc.cwd)
    assert rpc.call("undo", cwd=rpc.cwd)["done"] and user.host("cat f") == "0"
    assert rpc.call("run", cwd=rpc.cwd, policy=policy, argv=["rm", "f"])["changes"]["step"] is None


def test_no_command_can_use_or_name_the_store(box):
    box.host("echo keep > f")
    flags = ["--allow-read", str(box.programs), "--allow-write", str(box.home)]
    box.works("rm f")
    for words in ("history --forget", "undo", "diff", "checkpoint"):
        box.fails(f"{box.cordon} {words}", *flags, because="outside every sandbox")
    assert box.sh(f"cat {store(box)}/1/*; rm -rf {store(box)}; mv ~/.local ~/moved", *flags).stdout == ""
    cordon(box, "undo", "--path", "f")
    assert box.host("cat f") == "keep"


@pytest.mark.parametrize("script", [
    "exec 3< f; rm f; echo evil > /proc/self/fd/3",
    "ln f g; rm f; echo evil > g",
    "chmod 200 f; echo evil > f",
    "mkdir d; mv f d; cd d; chmod 0 ..; echo evil > f; chmod 700 ..",
    """python3 -c 'import os; n = os.open("f", os.O_PATH); os.unlink("f"); open(f"/proc/self/fd/{n}", "w")'"""])
@pytest.mark.also_with_landlock
def test_what_was_saved_is_out_of_reach(user, script):
    user.host("echo mine > f")
    user.sh(script)
    user.host("chmod 755 .")
    cordon(user, "undo", "--path", "f")
    assert user.host("cat f") == "mine"


def test_without_the_broker_undo_is_a_gap(user):
    def gaps(**keys):
        return [each for each in user.report("true", *user.policy(**keys))["enforcement"]["gaps"] if "undo" in each]

    mounts = {"guard": "mounts"}
    assert (len(gaps(filesystem=mounts)), gaps(), gaps(filesystem=mounts, undo=False)) == (1, [], [])
    assert "undo.require" in user.refuses(*user.policy(filesystem=mounts, undo={"require": True}))


def test_a_denied_path_is_not_recorded(user):
    user.host("echo 0 | tee f > g")
    user.sh("rm f g", *user.policy(filesystem={"deny": [rule("f", "write")]}))
    assert changes(history(user)[0]) == {"g": "removed"}
    assert json.loads(cordon(user, "undo", "--json").stdout)["changes"] == [{"path": "g", "change": "added"}]


def test_times_that_the_command_sets_later_are_its_own(user):
    """Through a descriptor that is open for writing the broker is not asked, and through any other it is."""
    user.python("""
        import time
        for name, flags in (("written", os.O_WRONLY), ("read", os.O_RDONLY)):
            open(name, "w").write("text")
            file = os.open(name, flags)
            time.sleep(0.1)
            os.utime(file, (1, 1))
    """)
    assert [(user.work / name).stat().st_mtime for name in ("written", "read")] == [1, 1]
    user.host(f"{user.cordon} undo 1")
    assert not (user.work / "written").exists() and not (user.work / "read").exists()
