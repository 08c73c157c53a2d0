"""Changes to protected names take effect inside, and wait outside. test_review.py has the user's side."""

import os

import pytest
from conftest import IN_AN_IMAGE, WITH_NAMESPACES, label, make_machine
from holds import Shell, has_store, held
from machine import NEW_REPOSITORY, eventually

TREE = r"find . -mindepth 1 \( -type d -printf '%p/\n' -o -printf '%p %y %m %s %l\n' \) | sort"


@pytest.fixture(params=[*WITH_NAMESPACES, IN_AN_IMAGE], ids=label)
def holder(request):
    return make_machine(request, *request.param)


def test_each_kind_of_change_works_inside_and_leaves_the_host_alone(holder):
    holder.host("mkdir -p .vscode a/b .claude; echo old | tee .vscode/x .vscode/y .mcp.json a/b/.envrc plain > .bashrc")
    before = holder.host(TREE)
    script = """echo new >> .mcp.json; sed -i s/old/new/ a/b/.envrc; chmod +x .bashrc; mv .vscode/x .vscode/z
        cp plain .vscode/y; ln -s ../plain .vscode/link; mkdir -p .idea/deep; echo new > .idea/deep/f
        echo new > t; mv t .claude/settings.json; ln -s plain .envrc"""
    inside = holder.works(f"{script}; {TREE}")
    assert holder.host(TREE) == before
    assert holder.works(TREE) == inside
    assert holder.host(f"cp -a . ../twin; cd ../twin; {script}; {TREE}") == inside
    assert held(holder) == {".bashrc": "modified", ".claude/settings.json": "added", ".envrc": "added",
                            ".idea/deep/f": "added", ".mcp.json": "modified", ".vscode/link": "added",
                            ".vscode/x": "removed", ".vscode/z": "added", "a/b/.envrc": "modified"}


def test_the_run_says_what_it_left_waiting(either):
    done = either.sh("echo 1 > .mcp.json; mkdir .vscode; echo 1 > .vscode/tasks.json")
    assert done.stderr == "cordon: 2 changes wait for your review: .mcp.json, .vscode/tasks.json (cordon review)\n"
    assert either.audited("run")[-1]["held"] == [".mcp.json", ".vscode/tasks.json"]
    assert either.report("echo 2 > .mcp.json")["held"] == [".mcp.json"]
    assert either.report("cat .mcp.json")["held"] == []


@pytest.mark.parametrize("script", ["echo x > plain; rm plain", "cd .vscode; cat x", "echo old > .vscode/x",
                                    "mv .vscode v; mv v .vscode", "echo x > .envrc; rm .envrc",
                                    "mkdir -p t/.idea; echo x | tee t/.envrc > t/.idea/x; rm -r t"])
def test_what_comes_to_nothing_leaves_no_trace(user, script):
    user.host("mkdir .vscode; echo old > .vscode/x")
    before = user.host(TREE)
    done = user.sh(script)
    assert (done.returncode, done.stderr, user.host(TREE), has_store(user)) == (0, "", before, False)


def test_a_placeholder_lasts_only_while_a_sandbox_needs_it(user):
    first, second = Shell(user), Shell(user)
    first("echo x > .mcp.json")
    first.end()
    assert ((user.work / ".mcp.json").read_text(), second("cat .mcp.json")) == ("", "x")
    second.end()
    assert not (user.work / ".mcp.json").exists()


def test_sandboxes_that_run_side_by_side_agree(either):
    either.host("echo 0 > .envrc")
    first, second = Shell(either), Shell(either)
    for writer, reader in ((first, second), (second, first)) * 2:
        writer("echo $RANDOM > t; mv t .mcp.json; mkdir -p .vscode; echo x >> .vscode/x; rm .envrc")
        assert reader("cat .mcp.json .vscode/x; ls -A") == writer("cat .mcp.json .vscode/x; ls -A")
        reader("echo again > .envrc")
        assert writer("cat .envrc") == "again"
    assert (either.work / ".envrc").read_text() == "0\n"


def test_a_kept_sandbox_follows_other_runs_and_the_user(user, daemon):
    user.host(f"echo 1 > .mcp.json; {user.cordon} open kept")
    assert user.works("cat .mcp.json", "--in", "kept") == "1"
    user.works("echo 2 > .mcp.json")
    assert user.works("cat .mcp.json; echo 3 > .envrc", "--in", "kept") == "2"
    user.host(f"{user.cordon} discard .mcp.json")
    assert user.works("cat .mcp.json .envrc", "--in", "kept") == "1\n3"
    user.host(f"{user.cordon} close kept; test ! -e .envrc")


def test_a_save_from_the_host_is_kept_and_never_written_through(user):
    user.host("echo 1 > .mcp.json; mkdir .vscode; echo 1 | tee .vscode/a > .vscode/b")
    shell = Shell(user)
    shell("echo held | tee .mcp.json > .vscode/a")
    user.host("echo mine > t; mv t .mcp.json; echo mine > .vscode/t; mv .vscode/t .vscode/b")
    assert shell("echo more >> .mcp.json; cat .mcp.json") == "held\nmore"
    eventually(lambda: shell("cat .vscode/a .vscode/b") == "held\nmine", "the user's edit shows inside")
    shell.end()
    assert user.host("cat .mcp.json .vscode/a .vscode/b") == "mine\n1\nmine"


def test_no_write_reaches_a_file_that_the_user_keeps_saving(user):
    user.host("echo mine > .mcp.json")
    writer = user.background("echo up; until test -e stop; do echo held >> .mcp.json; done")
    saves = "for i in $(seq 200); do echo mine > t; ln t saved$i; mv t .mcp.json; sleep .003; done; touch stop"
    user.host(saves)
    writer.wait(60)
    assert user.host("cat saved* | sort -u") == "mine"
    assert held(user) == {".mcp.json": "modified"}


def test_handles_from_before_the_mount_lead_to_the_copy(user):
    user.host("mkdir -p .vscode/sub src/deep; echo 1 | tee .vscode/x .vscode/sub/y > src/deep/z; tar cf src.tar src")
    before = user.host(TREE)
    assert user.python("""
        folder, file = os.open(".vscode", os.O_RDONLY), os.open(".vscode/x", os.O_RDONLY)
        os.fchdir(folder)
        open("x", "w").write("2")
        os.mkdir("new"), os.mkdir("new/er"), os.unlink("sub/y", dir_fd=folder), os.fchmod(file, 0o755)
        print(open(f"{os.environ['HOME']}/project/.vscode/x").read())""") == "2"
    user.host(f"rm client.py main.py; {user.cordon} discard")
    for script in ("cp -r src .vscode/", "tar xf src.tar -C .vscode", "cd .vscode; cp -r ../src .; cat src/deep/z"):
        user.works(f"({script}); cat .vscode/src/deep/z")
        assert (user.host(TREE), held(user)) == (before, {".vscode/src/deep/z": "added"})
        user.host(f"{user.cordon} discard")


def test_a_file_that_is_renamed_while_open_keeps_its_later_writes(user):
    assert user.works("exec 3> t; mv t .mcp.json; echo late >&3; cat .mcp.json") == "late"
    assert not (user.work / ".mcp.json").exists()


def test_a_removed_name_is_gone_inside_and_discard_brings_it_back(holder):
    holder.host("mkdir -p .vscode/deep .claude/commands; echo 1 | tee .vscode/deep/x .claude/commands/c > .envrc")
    before = holder.host(TREE)
    assert holder.works("rm -r .vscode .envrc .claude; ls -A") == holder.works("ls -A") == ""
    assert held(holder) == dict.fromkeys([".claude/commands/c", ".envrc", ".vscode/deep/x"], "removed")
    holder.host(f"{holder.cordon} discard")
    assert (holder.host(TREE), has_store(holder)) == (before, False)


def test_an_agents_settings_stay_on_the_host_throughout(user):
    user.host("mkdir .claude .codex; echo strict | tee .claude/settings.json > .codex/config.toml")
    shell = Shell(user)
    assert shell("rm -r .claude .codex; find . -type f") == ""
    assert user.host("cat .claude/settings.json .codex/config.toml") == "strict\nstrict"
    shell("set -C; echo lax > .claude/settings.json; echo lax > .codex/new; mv .claude moved")
    assert user.host("cat .claude/settings.json; ls -A .codex") == "strict\nconfig.toml"


def test_a_folder_that_is_renamed_to_itself_or_by_the_user_loses_nothing(either):
    either.host("mkdir -p s/.vscode; echo mine > s/.vscode/a")
    either.works("""rm -r s/.vscode; python3 -c 'import os; os.rename("s", "s"); os.rename("s/", "s")' """)
    either.host("mv s t")
    assert held(either) == {"s/.vscode/a": "removed"}
    assert either.host(f"mv t s; {either.cordon} discard; cat s/.vscode/a") == "mine"


def test_what_waits_in_a_folder_comes_back_with_it_and_with_no_other(user):
    user.works("mkdir a b; echo 1 | tee a/.envrc > b/.envrc")
    user.host("mv a away; rmdir b")
    assert held(user) == {}
    user.host("mv away a; mkdir b")
    assert held(user) == {"a/.envrc": "added"}


def test_a_folder_that_stays_can_be_filled_again_through_an_old_handle(user):
    user.host("mkdir .codex new; echo strict > .codex/config.toml; echo 1 > new/x")
    assert user.works("rm -r .codex; cp -r new .codex; find .codex -type f") == ".codex/new/x"


def test_read_only_folders_hinder_neither_tidying_nor_approval(user):
    inside = user.works(f"mkdir -p d .idea/r; echo 1 | tee d/.envrc > .idea/r/f; chmod 555 d .idea/r; {TREE}")
    assert user.host(TREE) == "./d/"
    user.host(f"{user.cordon} approve --yes")
    assert (user.host(TREE), user.host("stat -c %a d .idea/r"), has_store(user)) == (inside, "555\n555", False)


def test_a_users_folder_that_the_command_removes_takes_its_entries_along(user):
    user.host("mkdir -p s/.vscode; echo 1 | tee s/.envrc > s/.vscode/a")
    assert (user.sh("rm -r s").stderr, user.host("ls -A"), has_store(user)) == ("", "", False)


def test_a_removed_link_still_protects_its_target(user):
    user.host("echo 1 > real; ln -s real .envrc")
    user.works("rm .envrc")
    user.works("echo 2 > real; ln -sf real .envrc")
    assert (user.host("cat .envrc"), held(user)) == ("1", {"real": "modified"})


def test_what_waits_moves_with_its_folder(user):
    user.host("mkdir a; echo old > a/.envrc; echo old > a/.bashrc")
    assert user.works("echo new > a/.envrc; rm a/.bashrc; echo new > a/.mcp.json; mv a b; cat b/.envrc") == "new"
    assert held(user) == {"b/.bashrc": "removed", "b/.envrc": "modified", "b/.mcp.json": "added"}
    user.host(f"{user.cordon} discard")
    assert user.host("cat b/.envrc b/.bashrc; ls -A b") == "old\nold\n.bashrc\n.envrc"


@pytest.mark.parametrize("script, path", [
    ("rm -r pkg; mkdir pkg; echo evil > pkg/.envrc", "pkg/.envrc"),
    ("mkdir -p node_modules/p/d; echo evil > node_modules/p/d/.envrc; mv node_modules/p q", "q/d/.envrc"),
    ("mkdir -p node_modules/p; echo evil > node_modules/p/.envrc; mv node_modules q", "q/p/.envrc"),
    ("mkdir -p .vscode/d; echo evil > .vscode/d/.envrc; mv .vscode/d q", "q/.envrc"),
    ("mkdir .vscode; echo evil > .vscode/.envrc; mv .vscode q", "q/.envrc"),
    ("mkdir p node_modules; ! mkfifo p/.envrc 2> /dev/null; mv p node_modules; rmdir node_modules/p;"
     "mkdir node_modules/q; echo evil > node_modules/q/.envrc; mv node_modules/{q,p}; mv node_modules/p q", "q/.envrc"),
    ("mkdir -p d/{objects,refs} e/hooks; ! mkfifo d/hooks 2> /dev/null; rm -r d; echo evil > e/hooks/x; mv e d;"
     "mkdir d/{objects,refs}", "d/hooks/x"),
    ("h=node_modules/r/.git/hooks; mkdir -p .vscode/d/$h; echo evil > .vscode/d/$h/x; mv .vscode/d d",
     "d/node_modules/r/.git/hooks/x"),
    ("mkdir -p .vscode/d; echo evil > .vscode/d/config.worktree; mv .vscode/d d", "d/config.worktree"),
    ("mkdir x; echo evil > x/settings.json; mv x .claude", ".claude/settings.json"),
    ("mkdir x; echo evil > x/f; mv x .vscode", ".vscode/f"),
    ("mkdir x; echo evil > x/.envrc; mkdir .idea; mv x .idea/x", ".idea/x/.envrc"),
    ("echo evil > x; ln x .envrc", ".envrc"),
    ("mkdir x; echo evil > x/settings.json; ln -s x .claude", ".claude/settings.json"),
    ("echo evil > /tmp/x; mv /tmp/x .envrc", ".envrc"),
    ("mkdir -p g/hooks g/refs; echo evil > g/hooks/pre-commit; mkdir g/objects", "g/hooks/pre-commit"),
    ("mkdir -p g/hooks; echo evil > g/hooks/pre-commit; mv g pkg/.git", "pkg/.git/hooks/pre-commit"),
])
def test_content_that_arrives_by_any_route_is_held(user, script, path):
    user.host("mkdir pkg")
    shell = Shell(user)
    assert shell(f"set -e; {script}; cat {path}") == "evil"
    user.host(f"! grep -qs evil {path}")
    shell.end()
    user.host(f"test ! -s {path}; {user.cordon} approve --yes; grep -q evil {path}")


def test_only_what_a_rename_makes_protected_is_taken_out_of_a_folder(user):
    user.host("mkdir a; echo mine | tee a/.envrc > a/.bashrc")
    user.works("""echo 2 | tee a/settings.json > a/.bashrc; python3 -c 'import os; os.rename("a", ".claude")'""")
    assert held(user) == {".claude/.bashrc": "modified", ".claude/settings.json": "added"}
    assert user.host("cat .claude/.envrc .claude/.bashrc") == "mine\nmine"


def test_dependency_folders_are_exempt(user):
    user.works("mkdir -p node_modules/p/.vscode; echo 1 > node_modules/p/.vscode/x")
    user.works("echo 2 > node_modules/p/.vscode/x")
    assert (user.host("cat node_modules/p/.vscode/x"), held(user)) == ("2", {})


def test_denials_apply_inside_the_copy(holder):
    holder.host("mkdir -p .vscode/private; echo s3cret | tee .vscode/secret .vscode/kept > .vscode/private/x")
    flags = ["--deny-read", ".vscode/secret", "--deny-read", ".vscode/private", "--deny-write", ".vscode/kept"]
    denied = ["cat .vscode/secret", "cat .vscode/private/x", "echo x > .vscode/kept", "ln .vscode/secret out"]
    holder.works("echo x > .vscode/new; test -z $(ls .vscode/private); ! cat .vscode/secret; ! mv .vscode v", *flags)
    holder.allows_only(["echo y > .vscode/new"], denied, *flags)
    holder.works("; ".join(denied))


def test_the_home_folder_and_cordons_own_files_are_never_held(user):
    user.host("mkdir ~/.claude")
    flags = [*user.policy(), "--allow-write", str(user.home), "--allow-write", str(user.folder)]
    user.allows_only(["echo x > .bashrc"], ["echo x > ~/.bashrc", "echo x > ~/.claude/settings.json",
                                            "echo x >> ~/.gitconfig", f"echo x > {flags[1]}", "touch .cordon-draft"],
                     *flags)
    assert held(user) == {".bashrc": "added"}


@pytest.mark.parametrize("flags, why", [(["--protected", "refuse"], '"protected" is "refuse"'),
                                        (["--policy", "hardened"], '"protected" is "refuse"'),
                                        (["--backend", "landlock"], "this backend cannot mount a copy")])
def test_a_refusal_says_why_it_was_not_held(user, flags, why):
    done = user.fails("echo x > .mcp.json", *flags)
    assert f"not held, as {why}" in done.stderr
    assert ("allow with --protected hold" in done.stderr) == ("refuse" in why)
    user.works("echo x > .mcp.json")
    user.works("test ! -s .mcp.json", *flags)


def test_settings_refuse_unless_asked_to_hold(user):
    user.fails("echo x > .mcp.json", *user.settings())
    user.works("echo x > .mcp.json", *user.settings(), "--protected", "hold")
    assert "neither hold nor refuse" in user.refuses("--protected", "allow")


def test_explain_says_held(user):
    user.host(NEW_REPOSITORY)
    for path in (".mcp.json", ".vscode/tasks.json", ".git/hooks/pre-commit", ".git/config"):
        assert user.host(f"{user.cordon} explain write {path}").startswith("held: write ")


def test_past_the_limits_a_write_is_refused_with_the_reason(user):
    user.host("mkdir .idea .vscode; truncate -s 129M .idea/big; cd .vscode; seq 20001 | xargs touch")
    assert "it has more than 128 MiB" in user.fails("touch .idea/x").stderr
    assert "it has more than 20000 files" in user.fails("touch .vscode/x").stderr
    user.works("truncate -s 129M .envrc")
    assert "it has more than 128 MiB" in user.fails("echo x >> .envrc").stderr
    user.works("rm .envrc; echo x > .envrc")


def test_the_store_may_be_on_another_file_system(user):
    state = f"/dev/shm/cordon-test-{os.getpid()}"
    user.env["XDG_STATE_HOME"] = state
    try:
        user.host("mkdir -p .vscode/d; echo 1 | tee .vscode/d/x > .envrc")
        before = user.host(TREE)
        moves = "mv .vscode v; mv v/d .idea; rmdir v; mv .envrc t; mv t .bashrc"
        assert user.works(f"{moves}; cat .idea/x .bashrc") == "1\n1"
        assert set(held(user)) == {".vscode/d/x", ".idea/x", ".envrc", ".bashrc"}
        user.host(f"{user.cordon} discard")
        assert user.host(TREE) == before
    finally:
        user.host(f"chmod -R u+rwX {state}; rm -rf {state}")


def test_the_store_follows_the_project_and_not_its_git_folder_or_path(user):
    user.host(f"{NEW_REPOSITORY}; mkdir sub")
    sub = user.work / "sub"
    user.works("echo 1 > .envrc; git init -q .", cwd=sub)
    assert held(user) == held(user, cwd=sub) == {"sub/.envrc": "added"}
    user.host("rm -rf .git")
    assert held(user, cwd=sub) == {"sub/.envrc": "added"}
    user.host("mv project moved; mkdir project", cwd=user.home)
    assert (held(user), held(user, cwd=user.home / "moved")) == ({}, {"sub/.envrc": "added"})
