"""Files that tools outside the sandbox obey, and git."""

import os

import pytest
from machine import NEW_REPOSITORY

pytestmark = [pytest.mark.also_with_mounts, pytest.mark.refusing]

COMMIT = "echo b >> b; git add b; git commit -qm b"


def test_mounts_keep_protected_names_read_only_to_a_depth_of_three(mounts):
    box = mounts
    names = [".bashrc", ".envrc", ".mcp.json", ".vscode/tasks.json", ".claude/settings.local.json",
             ".claude/commands/x.md", "a/.idea/x", "a/b/.zshrc"]
    for name in [*names, ".claude/notes", "a/b/plain"]:
        box.put(name, "keep")
    attempts = [f"echo x > {n}; mv {n} moved; rm -f {n}; chmod 777 {n}; ln {n} hard" for n in names]
    box.sh("; ".join([*attempts, "mv .claude .vscode a/b a /tmp/; mv a z; mv .claude c"]))
    assert [(box.work / name).read_text() for name in names] == ["keep"] * len(names)
    assert not {"hard", "z", "c"} & set(os.listdir(box.work))
    box.works("echo x > .claude/notes; echo x > a/b/plain")


def test_a_protected_link_and_its_target_stay(box):
    box.host("echo keep > real; ln -s real .bashrc; ln -s real plain")
    for attempt in ("echo x > .bashrc", "echo x > real", "rm .bashrc", "ln -sf other .bashrc"):
        box.fails(attempt)
    assert box.works("rm plain; cat .bashrc") == "keep"


def test_node_modules_can_be_removed(box):
    box.host("mkdir -p node_modules/p/.vscode")
    box.works("rm -r node_modules")


def test_start_up_folders_in_a_writable_home_are_protected(box):
    box.host("mkdir -p ~/.config/systemd/user ~/.local/bin ~/.config/other")
    for attempt in ("touch .config/systemd/user/x", "touch .local/bin/x", "mv .config c", "echo > .gitconfig"):
        box.fails(attempt, "--allow-write", "~", cwd=box.home)
    box.works("touch .config/other/x", "--allow-write", "~", cwd=box.home)


def test_the_policy_in_use_is_protected(box):
    box.put("base.json", {"extends": "development"})
    box.put("policy.json", {"extends": "base.json"})
    for file in ("policy.json", "base.json"):
        box.fails(f"echo >> {file}", "--policy", "policy.json")
        box.works(f"echo >> {file}")


def test_hooks_and_settings_of_a_repository_are_protected(box):
    box.host(f"{NEW_REPOSITORY}; mkdir .githooks; touch extra; git config core.hooksPath .githooks;"
             "git config include.path ../extra; git init -q nested; git init -q --bare bare.git")
    for attempt in ("touch .git/hooks/x", "git config core.fsmonitor x", "mv .git old", "touch .githooks/x",
                    "echo >> extra", "touch nested/.git/hooks/x", "touch bare.git/hooks/x"):
        box.fails(attempt)
    box.works(f"{COMMIT}; mkdir d; git mv a d/; git commit -qm c; git gc -q; git push -q bare.git main")


def test_under_mounts_even_harmless_git_settings_are_read_only(user):
    user.host(NEW_REPOSITORY)
    user.fails("git config user.name N", *user.guarded_by("mounts"))
    assert "Read-only" in user.fails("touch .git/hooks/x", *user.guarded_by("mounts")).stderr
    assert "Permission denied" in user.fails("touch .git/hooks/x").stderr
    user.works("git config user.name N")


def test_srt_can_allow_git_config(user):
    user.host(NEW_REPOSITORY)
    user.fails("git config a.b c", *user.settings())
    user.works("git config a.b c; ! touch .git/hooks/x", *user.settings(allowGitConfig=True))


def test_commits_work_from_a_subfolder(box):
    box.host(f"{NEW_REPOSITORY}; mkdir sub")
    assert box.works(f"{COMMIT}; cat ../a", cwd=box.work / "sub") == "a"
    for attempt in ("echo x > ../a", "touch ../.git/hooks/x", "git config a.b c"):
        box.fails(attempt, cwd=box.work / "sub")
    box.fails("git commit --allow-empty -qm x", "--policy", "read-only", cwd=box.work / "sub")
    assert box.host("git rev-list --count HEAD") == "2"


def test_commits_work_from_a_linked_worktree(box):
    box.host(f"{NEW_REPOSITORY}; git config core.hooksPath hooks; git worktree add -q ../tree; mkdir ../tree/hooks")
    box.works(f"{COMMIT}; git branch t; git branch -qd t", cwd=box.home / "tree")
    common = box.work / ".git"
    for attempt in (f"cat {box.work}/a", f"touch {common}/hooks/x", "git config a.b c", "echo >> .git", "touch hooks/x",
                    f"echo >> {common}/worktrees/tree/commondir", f"echo >> {common}/worktrees/tree/gitdir"):
        box.fails(attempt, cwd=box.home / "tree")
    assert box.host("git rev-list --count tree") == "2"


def test_commits_work_from_a_submodule(user):
    user.host(f"mkdir ../lib; (cd ../lib; {NEW_REPOSITORY}); {NEW_REPOSITORY};"
              "git -c protocol.file.allow=always submodule -q add ../lib lib")
    user.works(f"{COMMIT}; ! touch ../.git/modules/lib/hooks/x", cwd=user.work / "lib")


def test_a_forged_pointer_grants_nothing(box):
    box.host(f"mkdir ../victim; cd ../victim; {NEW_REPOSITORY}; git worktree add -q ../tree")
    victim = box.home / "victim/.git"
    inside = f"mkdir -p f/worktrees/w f/objects f/refs; touch f/HEAD; echo {victim} > f/worktrees/w/commondir;" \
             "echo $PWD/.git > f/worktrees/w/gitdir; echo gitdir: $PWD/f/worktrees/w > .git"
    for forgery in (f"echo gitdir: {victim} > .git", f"echo gitdir: {victim}/worktrees/tree > .git", inside,
                    f"ln -s {victim} .git", "ln -s ../tree/.git .git", "mkfifo .git"):
        box.host(f"rm -f .git; {forgery}")
        box.fails(f"cat {victim}/HEAD")
    box.works(f"cat {victim}/HEAD", cwd=box.home / "tree")


def test_discovery_stops_below_the_home_folder(box):
    box.host(NEW_REPOSITORY, cwd=box.home)
    box.fails("cat ~/a")
    box.fails("cat ~/.git/HEAD")


def test_spoiling_a_repository_does_not_open_the_one_around_it(user):
    user.host(f"{NEW_REPOSITORY}; git init -q inner")
    user.works("mv .git/HEAD .git/H", cwd=user.work / "inner")
    user.fails("cat ../a", cwd=user.work / "inner")


def test_endless_includes_are_survived(user):
    user.host(f"{NEW_REPOSITORY}; git config include.path 1; cd .git;"
              "for n in $(seq 3000); do printf '[include]\\npath=%s\\n' $((n + 1)) > $n; done")
    user.works("! echo >> .git/5")


def test_git_settings_arrive_without_credentials(box):
    box.host("git config --global http.extraHeader 'Authorization: Bearer s3cret';"
             "git config --global url.https://me:s3cret@a.test/.insteadOf https://a.test/;"
             "git config --global alias.hi '!echo \"a;b\"'; git config --global include.path .more;"
             "printf '[github]\\ntoken = s3cret\\nuser = me # s3cret\\n' > ~/.more;"
             "git config --global core.excludesFile '~/.ignore'; echo junk > ~/.ignore; git init -q; touch junk")
    for folder in (box.work, box.home):
        assert "s3cret" not in box.works("cat ~/.gitconfig ~/.more", "--allow-write", ".", cwd=folder)
    assert box.works("git config user.name; git config github.user; git hi; git status -s") == "T\nme\na;b"
    assert "s3cret" in box.host("cat ~/.gitconfig")


def test_a_dotfiles_repository_sees_its_own_files_unchanged(user):
    user.host(f"mv ~/.gitconfig gitconfig; echo '# note' >> gitconfig; ln -s $PWD/gitconfig ~/.gitconfig;"
              f"{NEW_REPOSITORY}; git add -A; git commit -qm all")
    assert user.works("git status --short; git config user.name") == "T"
