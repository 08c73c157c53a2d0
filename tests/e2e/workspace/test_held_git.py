"""Real git and hook managers, where protected names are held."""

import os
import shutil
from pathlib import Path

import pytest
from holds import NEXT_CHANGES, TWO_BRANCHES, Shell, cordon, has_store, held
from machine import CHECKOUT, NEW_REPOSITORY

NODE = Path(os.environ.get("CORDON_TEST_NODE", CHECKOUT / "build/node")) / "node_modules"
HOOK = "printf '#!/bin/sh\\necho ran >> log\\n' > {0}; chmod +x {0}"
COMMIT = "git commit -q --allow-empty -m x"


@pytest.mark.parametrize("script", [
    "git checkout -q next", "git merge -q next", "git reset -q --hard next", "git pull -q . next",
    "git cherry-pick next", "echo 3 > b; git add b; git commit -qm b; git rebase -q next",
    "git checkout -q next; echo 3 | tee .mcp.json > .vscode/new; git stash -qu; git stash pop -q; git reset -q --hard;"
    "git clean -qfd",
    "git bisect start next main~1; git bisect reset; git checkout -q next"])
def test_git_is_whole_inside_and_waits_outside(user, script):
    user.host(TWO_BRANCHES)
    user.works(script)
    assert user.works("git status --short; cat .vscode/* .mcp.json; test ! -e .envrc") == "2\n2\n2"
    assert (user.host("cat a .vscode/*; test ! -e .mcp.json"), held(user)) == ("2\n1", NEXT_CHANGES)
    cordon(user, "approve", "--yes")
    assert (user.host("git status --short"), has_store(user)) == ("", False)


@pytest.mark.parametrize("runs", [["git checkout -q next; git checkout -q main"],
                                  ["git checkout -q next", "git checkout -q main"],
                                  ["echo 3 > .vscode/tasks.json; git commit -qam x; ! git rebase next",
                                   "git rebase --abort; git reset -q --hard HEAD~"]])
def test_there_and_back_leaves_nothing(user, runs):
    user.host(TWO_BRANCHES)
    for script in runs:
        user.works(script)
    assert (user.host("git status --short"), has_store(user)) == ("", False)


def test_git_can_cross_the_commit_that_added_an_agents_settings(user):
    user.host(f"""{NEW_REPOSITORY}; git branch old; mkdir .claude; echo 1 > .claude/settings.json; git add .
        git commit -qm settings; git checkout -qb next; echo 2 | tee .claude/settings.json > .claude/notes; git add .
        git commit -qm next; git checkout -q main""")
    assert user.works("git checkout -q old; git add -A; git status --short") == ""
    assert (user.host("cat .claude/settings.json"), held(user)) == ("1", {".claude/settings.json": "removed"})
    user.works("git checkout -q main; git rebase -qf old")
    assert not has_store(user)
    user.works("git checkout -q next")
    assert (user.host("cat .claude/*"), held(user)) == ("2\n1", {".claude/settings.json": "modified"})


def test_a_stand_in_gives_way_to_a_forced_checkout(user):
    user.host(f"{NEW_REPOSITORY}; git branch old; echo 1 > opencode.json; git add .; git commit -qm settings")
    assert user.works("git checkout -q old; cat opencode.json; git checkout -qf main; cat opencode.json") == "1"
    assert not has_store(user)


def test_a_checkout_from_a_subfolder_is_whole(user):
    user.host(f"{TWO_BRANCHES}; mkdir sub")
    sub = user.work / "sub"
    assert user.works("git checkout -q next; git status --short; cat ../a ../.mcp.json", cwd=sub) == "2\n2"
    assert held(user, cwd=sub) == NEXT_CHANGES
    assert "only git may change the work tree" in user.fails("echo x > ../a", cwd=sub).stderr
    user.works("echo x > ../a", "--allow-write", "..", cwd=sub)


def test_a_hook_runs_only_inside_until_it_is_approved(user):
    user.host(NEW_REPOSITORY)
    user.works(f"{HOOK.format('.git/hooks/pre-commit')}; {COMMIT}")
    assert user.host(f"{COMMIT}; cat log") == "ran"
    cordon(user, "approve", "--yes")
    assert user.host(f"{COMMIT}; cat log") == "ran\nran"


@pytest.mark.parametrize("edit", ["git config alias.hi '!echo hi'; git config pull.rebase true",
                                  "printf '[alias]\\nhi = !echo hi\\n[pull]\\nrebase\\n' >> .git/config"])
def test_harmless_settings_leave_at_once_and_the_rest_waits(user, edit):
    user.host(f"{NEW_REPOSITORY}; echo '# my note' >> .git/config")
    assert user.works(f"{edit}; git hi") == "hi"
    assert user.host("git config --bool pull.rebase; ! git config alias.hi; grep note .git/config") == "true\n# my note"
    user.host("git config user.name Outside")
    assert user.works("git hi; git config user.name") == "hi\nOutside"
    assert [line for line in cordon(user, "review").stdout.splitlines() if "hi" in line][0].startswith("+")
    cordon(user, "approve", "--yes")
    assert user.host("git hi; git config user.name") == "hi\nOutside"


def test_the_users_settings_show_during_a_run_and_held_ones_survive(user):
    user.host(NEW_REPOSITORY)
    shell = Shell(user)
    shell("git config core.pager evil")
    user.host("git config user.name Outside")
    assert shell("git config pull.ff only; git config user.name; git config core.pager") == "Outside\nevil"
    assert user.host("git config pull.ff; ! git config core.pager") == "only"
    shell("git config --unset core.pager")
    assert shell.end() == "" and not has_store(user)


def test_a_remote_is_held_whole(user):
    user.host(f"{NEW_REPOSITORY}; git remote add origin https://forge.test/a; git config branch.main.remote origin")
    before = user.host("cat .git/config")
    done = user.sh("git remote rename origin other; git remote add more https://evil.test/a; git remote")
    assert (done.stdout, "denied" in done.stderr) == ("more\nother\n", False)
    assert user.host("cat .git/config") == before


@pytest.mark.parametrize("repository", [".", "nested", "a/b/c/deep"])
def test_a_hooks_path_is_protected_whichever_side_names_it(user, repository):
    user.host(f"git init -q {repository}; cd {repository}; git config core.hooksPath tools; mkdir tools other")
    for script in ("git config core.hooksPath other; echo x > tools/early", "echo x > tools/late",
                   "echo x > other/pre-commit"):
        user.works(f"cd {repository}; {script}")
    assert user.host(f"cd {repository}; find tools other -type f") == ""


def test_a_held_address_cannot_be_passed_off_as_the_users(user):
    user.host(NEW_REPOSITORY)
    user.works("git remote add x https://evil.test/a; git init -q new; git -C new remote add x https://evil.test/a")
    assert user.host("git remote; git -C new remote") == ""


def test_a_held_folder_cannot_hide_hooks_from_the_check(user):
    user.host(NEW_REPOSITORY)
    user.fails("mkdir -p g/hooks g/refs; echo evil > g/hooks/pre-commit; git config core.hooksPath g/hooks;"
               "rm g/hooks/pre-commit 2> /dev/null || :; touch g/hooks/a.sample; mkdir g/objects")
    user.host("test ! -e g/objects")


def test_removing_the_top_repository_leaves_its_settings_on_the_host(user):
    user.host(f"{NEW_REPOSITORY}; git config alias.mine status")
    user.works(f"rm -rf .git; git init -q; {COMMIT}; ! git config alias.mine")
    assert user.host("git config alias.mine") == "status"


def test_a_new_submodule_keeps_its_work_tree(user):
    user.host(f"{NEW_REPOSITORY}; git clone -q . lib.src; echo lib.src > .git/info/exclude")
    added = "git -c protocol.file.allow=always submodule -q add $PWD/lib.src lib; git commit -qm lib"
    assert user.works(f"{added}; git status --short; git -C lib config core.worktree") == "../../../lib"
    assert set(held(user)) == {".gitmodules", ".git/modules/lib/config"}
    cordon(user, "approve", "--yes")
    assert user.host("git status --short; git -C lib config core.worktree") == "../../../lib"
    user.works("git submodule -q deinit lib; git -c protocol.file.allow=always submodule -q update --init; cat lib/a")


def test_a_new_worktree_is_whole_inside(user):
    user.host(TWO_BRANCHES)
    assert user.works("git worktree add -q tree next; git -C tree status --short; cat tree/.mcp.json") == "2"
    user.works("git worktree move tree moved; cat moved/.mcp.json; git worktree remove moved")
    assert not has_store(user)


def test_a_test_suites_repositories_work_and_leave_nothing(user):
    user.host(NEW_REPOSITORY)
    done = user.sh(f"""set -e; mkdir -p t/template/hooks t/tree; cd t; {HOOK.format('template/hooks/post-commit')}
        git init -q --template=template one; (cd one; git config core.editor true; {COMMIT}; test -e log)
        git init -q --bare --template=template bare.git; test -x bare.git/hooks/post-commit
        git init -q --separate-git-dir=apart.git two; (cd two; git config alias.s status; git s > /dev/null)
        git --git-dir=snap --work-tree=tree init -q; echo x > tree/f; git --git-dir=snap add -A; mv one moved
        git -C moved config core.editor; cd ..; rm -rf t""")
    assert (done.returncode, done.stdout, done.stderr, has_store(user)) == (0, "true\n", "", False)


def test_a_separate_git_folder_works_at_the_top(user):
    user.works(f"git init -q --separate-git-dir=store.git .; {COMMIT}")
    assert user.works("git log --format=%s") == "x"
    assert ".git" in held(user) and not (user.work / ".git").exists()


def test_a_marker_in_the_caches_can_be_written_again(user):
    for _ in range(2):
        assert user.sh('mkdir -p "$UV_CACHE_DIR/sdists"; : >> "$UV_CACHE_DIR/sdists/.git"').stderr == ""


def test_a_copy_of_a_repository_keeps_its_settings(user):
    user.host("git init -q one; cd one; git remote add origin https://forge.test/a; git config alias.s status")
    user.works("cp -a one two; cmp one/.git/config two/.git/config")
    assert user.host("git -C two remote get-url origin; ! git -C two config alias.s") == "https://forge.test/a"
    assert list(held(user)) == ["two/.git/config"]


@pytest.mark.parametrize("manager, prepare, setting", [
    ("husky", "husky", "mkdir .husky; echo 'echo ran >> log' > .husky/pre-commit"),
    ("lefthook", "lefthook install", "echo '{post-commit: {jobs: [{run: echo ran >> log}]}}' > lefthook.yml")])
def test_a_hook_manager_installs_inside(user, manager, prepare, setting):
    user.host(NEW_REPOSITORY)
    for package in NODE.glob(f"{manager}*"):
        shutil.copytree(package, user.folder / "packages" / package.name)
    user.host(f"cp -r ../../packages node_modules; mkdir node_modules/.bin; {setting}")
    program = {"husky": "bin.js", "lefthook": "bin/index.js"}[manager]
    user.host(f"ln -s ../{manager}/{program} node_modules/.bin/{manager}")
    user.put("package.json", {"scripts": {"prepare": prepare}})
    user.works(f"npm run --no-update-notifier prepare; {COMMIT}")
    assert user.host(f"{COMMIT}; cat log") == "ran"
    cordon(user, "approve", "--yes")
    assert user.host(f"{COMMIT}; cat log") == "ran\nran"
