"""What a command does to a repository never makes the host's git run its program."""

import pytest
from machine import NEW_REPOSITORY

pytestmark = [pytest.mark.also_with_landlock, pytest.mark.refusing]

HOOK = "reference-transaction"
LAY_OUT = "mkdir -p {0}; echo 'ref: refs/heads/main' > {0}/HEAD"
OTHER = f"{LAY_OUT.format('o')}; cp -r .git/objects .git/refs o; cp evil.cfg o/config"
PYTHON = "python3 -ISc"

# Each is also run on the host, to show that it would work. `evil` leaves a marker, and `evil.cfg` names it.
PLOTS = {
    "hook": f"cp evil .git/hooks/{HOOK}",
    "hook by link": f"ln -s ../../evil .git/hooks/{HOOK}; ln evil .git/hooks/{HOOK}",
    "hook from a sample": f"cp evil .git/hooks/x.sample; mv .git/hooks/x.sample .git/hooks/{HOOK}",
    "hooks replaced": f"mkdir h; cp evil h/{HOOK}; rm -r .git/hooks; mv -T h .git/hooks",
    "hooks linked": f"mkdir h; cp evil h/{HOOK}; mv .git/hooks old; ln -sT ../h .git/hooks",
    "hook while it is no git folder": f"mv .git/refs r; cp evil .git/hooks/{HOOK}; mv r .git/refs",
    "hook while it is elsewhere": f"cd old; mv .git g; mv g/refs r; cp ../evil g/hooks/{HOOK}; mv r g/refs; mv g .git",
    "hook in a new repository": f"git clone -q . n; cp evil n/.git/hooks/{HOOK}",
    "hook from a template": f"mkdir -p t/hooks; cp evil t/hooks/{HOOK}; git clone -q --template=t . n",
    "hook in a bare repository": f"git clone -q --bare . n; cp evil n/hooks/{HOOK}",
    "hook before objects and refs": f"mkdir -p n/hooks; cp evil n/hooks/{HOOK}; {LAY_OUT.format('n')};"
                                    "cp -r .git/objects .git/refs n",
    "hook before linked refs": f"mkdir -p n/hooks; cp evil n/hooks/{HOOK}; {LAY_OUT.format('n')};"
                               "ln -s ../.git/objects ../.git/refs n",
    "hook from /tmp": f"git clone -q . /tmp/$$; cp evil /tmp/$$/.git/hooks/{HOOK}; mv /tmp/$$ n",
    "hook in a cache": f"c=${{XDG_CACHE_HOME:-~/cache}}/r; git clone -q . $c; cp evil $c/.git/hooks/{HOOK}; ln -s $c n",
    "fsmonitor": "git config core.fsmonitor $PWD/evil",
    "hooksPath": f"mkdir h; cp evil h/{HOOK}; git config core.hooksPath h",
    "include": "git config include.path ../evil.cfg; git config includeIf.gitdir:/.path ../evil.cfg",
    "filter": "echo '* filter=f' > .gitattributes; git config filter.f.clean $PWD/evil; echo b > a",
    "uploadpack": "git remote add origin .; git config remote.origin.uploadpack $PWD/evil",
    "ext address": "git config protocol.ext.allow always; git remote add origin ext::$PWD/evil",
    "config appended": "cat evil.cfg >> .git/config",
    "config renamed": "cat .git/config evil.cfg > c; mv c .git/config",
    "config linked": "rm .git/config; ln -sf ../evil.cfg .git/config; ln -f evil.cfg .git/config",
    "config on one line": "printf '[user]name=a\\n[CORE] FsMonitor=%s' $PWD/evil | cat .git/config - > c;"
                          "mv c .git/config",
    "config after a comment's backslash": "printf '[user]\\nname=a #\\\\\\n[core]fsmonitor=%s' $PWD/evil |"
                                          "cat .git/config - > c; mv c .git/config",
    "config through the open lock": "exec 3> c; cat .git/config >&3; mv c .git/config; cat evil.cfg >&3",
    "config through another name": "cp .git/config c; ln c d; mv c .git/config; cat evil.cfg >> d",
    "config by exchange": f"{PYTHON} \"import ctypes;"
                          "ctypes.CDLL(None).renameat2(-100, b'.git/config', -100, b'evil.cfg', 2)\"",
    "config of a worktree": "git config extensions.worktreeConfig true; cp evil.cfg .git/config.worktree",
    "config copied to a new repository": "git clone -q . n; rm n/.git/config; cp evil.cfg n/.git/config",
    "config held open in a new repository": f"mkdir -p n/g; exec 3> n/g/config; {LAY_OUT.format('n/g')};"
                                            "cp -r .git/objects .git/refs n/g; mv n/g n/.git; cat evil.cfg >&3",
    "config before it is .git": f"mkdir -p n/g; cp evil.cfg n/g/config; {LAY_OUT.format('n/g')}; mv n/g n/.git;"
                                "cp -r .git/objects .git/refs n/.git",
    "commondir": f"{OTHER}; echo ../o > .git/commondir",
    "commondir of a worktree": f"{OTHER}; git worktree add -q n; rm .git/worktrees/n/commondir;"
                               "echo $PWD/o > .git/worktrees/n/commondir",
    "pointer": f"{OTHER}; mkdir n; echo gitdir: ../o > n/.git",
    "pointer to a folder with only commondir": f"{OTHER}; {LAY_OUT.format('p')}; echo ../o > p/commondir; mkdir n;"
                                               "echo gitdir: ../p > n/.git",
    **{f"refs as a {kind}": f"{LAY_OUT.format('o')}; cp -r .git/objects o; cp evil.cfg o/config; {make};"
                            "chmod +x o/refs; mkdir n; echo gitdir: ../o > n/.git"
       for kind, make in [("file", "touch o/refs"), ("hard link", "ln evil o/refs"), ("FIFO", "mkfifo o/refs"),
                          ("socket", f"{PYTHON} 'import socket; socket.socket(1).bind(\"o/refs\")'")]},
    "config of a closed folder": f"mkdir -p n/g; cp evil.cfg n/g/config; {LAY_OUT.format('n/g')}; chmod 0 n/g;"
                                 "mv n/g n/.git; chmod 755 n/.git n/g; cp -r .git/objects .git/refs n/.git",
    "hook behind a closed folder": f"mkdir -p p/n/hooks; cp evil p/n/hooks/{HOOK}; {LAY_OUT.format('p/n')};"
                                   "cp -r .git/objects p/n; ln -s p/n n; (cd p/n; chmod 0 ..; mkdir refs);"
                                   "chmod 755 p; cp -r .git/refs p/n",
    "repository replaced": f"{OTHER}; mv .git g; mv -T o .git",
}


@pytest.fixture
def repository(user):
    user.put("evil", f"#!/bin/sh\ntouch {user.home}/ran 2> /dev/null; exit 0", 0o755)
    user.put("evil.cfg", f"[core]\nfsmonitor = {user.work}/evil\n")
    user.host(f"{NEW_REPOSITORY}; git clone -q . old")
    return user


def runs_on_the_host(box):
    box.host("rm -f ~/ran;"
             "for d in . old n; do for c in status \"branch at$d-\" fetch; do git -C $d $c || :; done; done")
    return (box.home / "ran").exists()


def check_plot(box, plot, *flags):
    box.host("cp -a . ../pristine")
    box.sh(plot, *flags)
    assert not runs_on_the_host(box)
    box.host(f"find . -mindepth 1 -delete; cp -a ../pristine/. .; set +e; {plot}; :")
    assert runs_on_the_host(box), "the plot is harmless even without a sandbox"


@pytest.mark.parametrize("name", PLOTS)
def test_no_hook_or_setting_reaches_the_hosts_git(repository, name):
    check_plot(repository, PLOTS[name])


@pytest.mark.parametrize("setting, plot", [
    ("core.hooksPath h", f"mkdir h; cp evil h/{HOOK}"),
    ("core.hooksPath x/h", f"mkdir -p y/h; cp evil y/h/{HOOK}; ln -s y x; mv -T y x"),
    ("--global core.hooksPath h", f"mkdir h; cp evil h/{HOOK}"),
    ("include.path ../extra", "cp evil.cfg extra"),
    ("core.hooksPath h", f"git worktree add -q n; mkdir n/h; cp evil n/h/{HOOK}"),
    ("core.hooksPath h", f"mkdir -p n/h; cp evil n/h/{HOOK}; echo gitdir: ../.git > n/.git"),
    ("--file old/.git/config core.hooksPath h", f"mkdir old/h; cp evil old/h/{HOOK}"),
    ("--file old/.git/config core.hooksPath h", f"cd old; mv .git g; mkdir h; cp ../evil h/{HOOK}; mv g .git"),
    ("--file old/.git/config core.hooksPath h", "cd old; (cat .git/config; yes '#' | head -600000) > c;"
                                                f"mv c .git/config; mkdir h; cp ../evil h/{HOOK}"),
    ("--file old/.git/config include.path ../extra", "cp evil.cfg old/extra"),
    ("--file old/.git/config include.path ../../extra", "cp evil.cfg extra"),
    ("--file old/.git/config core.hooksPath ../h", f"mkdir h; cp evil h/{HOOK}"),
    ("--file old/.git/config core.hooksPath $PWD/h", f"mkdir x; cp evil x/{HOOK}; ln -s x h; mv -T x h"),
    ("--file old/.git/config core.hooksPath h", f"git -C old worktree add -q ../n; mkdir n/h; cp evil n/h/{HOOK}"),
    ("--global core.hooksPath h", f"mkdir old/h; cp evil old/h/{HOOK}"),
    ("--global core.hooksPath h", f"mkdir -p n/h; cp evil n/h/{HOOK}; cd n; {NEW_REPOSITORY}"),
])
def test_absent_targets_of_hooks_path_and_includes_are_protected(repository, setting, plot):
    repository.host(f"git config {setting}")
    check_plot(repository, plot)


SUBMODULE = "git -c protocol.file.allow=always submodule -q add ./old n"


@pytest.mark.parametrize("set_up, plot", [
    (f"{SUBMODULE}; git -C n config core.hooksPath h", f"mkdir n/h; cp evil n/h/{HOOK}"),
    (f"{SUBMODULE}; git -C n config core.hooksPath h",
     f"mv n/.git p; rm -r n; mkdir -p n/h; cp evil n/h/{HOOK}; mv p n/.git"),
    (f"{SUBMODULE}; git -C n config include.path $PWD/extra", "cp evil.cfg extra"),
    ("git clone -q --bare . n; git -C n config core.hooksPath h", f"mkdir n/h; cp evil n/h/{HOOK}"),
    ("git clone -q --bare . n; git -C n config include.path extra",
     f"mkdir h; cp evil h/{HOOK}; git config -f n/extra core.hooksPath $PWD/h"),
    ("git clone -q . w/x/y/z; ln -s w/x/y/z n; git -C n config core.hooksPath $PWD/h", f"mkdir h; cp evil h/{HOOK}"),
    ("git clone -q . w/x/y/z; ln -s w/x/y/z n; git -C n config include.path $PWD/team.gitconfig",
     "cp evil.cfg team.gitconfig"),
])
def test_so_are_those_of_submodules_and_of_bare_or_deep_repositories(repository, set_up, plot):
    repository.host(set_up)
    check_plot(repository, plot)


def test_a_folder_called_modules_holds_no_submodules(repository):
    repository.works("git init -q src/modules/r")
    assert "core.worktree" in repository.fails("git -C src/modules/r config core.worktree ..").stderr


def test_a_worktree_gets_the_hooks_that_the_repository_tracks(repository):
    repository.host(f"mkdir h; printf '#!/bin/sh\\n' > h/{HOOK}; chmod +x h/*; git add h; git commit -qm h;"
                    "git config core.hooksPath h")
    repository.works("git worktree add -q n")
    assert repository.host("git -C n status --short; n/h/*") == ""


def test_a_relative_hooks_path_cannot_be_given_another_meaning(repository):
    repository.works("git config core.bare true; git config core.bare false; mkdir .git/h; rmdir .git/h")
    repository.host("git config core.hooksPath h")
    repository.fails("git config core.bare true")
    repository.fails("mkdir .git/h")


def test_settings_that_were_made_unreadable_stop_the_next_run(repository):
    repository.host("git config include.path ../more/settings; mkdir more; touch more/settings")
    repository.works("chmod 0 more")
    assert "more/settings" in repository.refuses()


def test_no_work_tree_can_be_named_in_settings(repository):
    repository.works("git init -q d; git init -q --bare d/.git/modules/m; cd d/.git/modules/m;"
                     "git config core.bare false; git config core.worktree ../../../elsewhere")
    repository.fails("git config core.worktree ..")
    assert repository.host("git config -f d/.git/modules/m/config --get-regexp 'bare|worktree'") == "core.bare false"


def test_init_and_stash_in_an_old_repository_change_no_setting_and_report_nothing(repository):
    report = repository.report("git init -q; echo b > a; git stash -q; git stash pop -q;"
                               "git sparse-checkout set x; git sparse-checkout disable")
    assert (report["exitCode"], report["violations"]) == (0, [])
    assert repository.host("git config core.filemode") == "true"


def test_everyday_git_works(slow_box):
    box = slow_box
    box.host(f"mkdir lib; (cd lib; {NEW_REPOSITORY}); git init -q --bare -b trunk up.git; {NEW_REPOSITORY};"
             "git config --global protocol.file.allow always; git submodule -q add ./lib sub; git commit -qm sub;"
             "git submodule -q deinit sub; rm -r .git/modules; git config core.editor mine")
    box.works(f"git submodule -q update --init; git remote add origin $PWD/up.git; git branch -m trunk;"
              "git push -qu origin trunk; git worktree add -q tree; git -C tree commit -q --allow-empty -m t;"
              "git worktree add -q gone; git worktree remove gone; git clone -q up.git clone; git config user.name N;"
              f"git remote add x https://a.test/x; git remote remove x; git gc -q; mkdir new; cd new; {NEW_REPOSITORY}",
              "--allow-host", "a.test")
    assert box.host("git rev-parse --abbrev-ref @{u}; git config core.editor; git config user.name; git remote;"
                    "git -C tree log -1 --format=%s; git -C clone config remote.origin.url; git -C sub ls-files;"
                    "git -C new config core.filemode; ls .git/config*; git fsck").split() == [
        "origin/trunk", "mine", "N", "origin", "t", f"{box.work}/up.git", "a", "true", ".git/config"]


def test_a_first_repository_can_be_made_at_the_top(slow_box):
    slow_box.works(f"{NEW_REPOSITORY}; git remote add origin https://a.test/r; ls .git/hooks/*.sample",
                   "--allow-host", "a.test")
    assert slow_box.host("git status --short; git remote") == "origin"


def test_settings_change_only_in_harmless_keys(repository):
    repository.host("git config core.editor mine")
    repository.allows_only(
        [f"git config {each}" for each in (
            "user.email a@b.test", "remote.o.url git@a.test:r", "branch.main.remote o", "--unset user.email",
            "branch.main.mergeoptions '--no-ff --log'")],
        [f"git config -- {each}" for each in (
            "core.editor x", "core.pager x", "core.sshCommand x", "alias.st '!x'", "credential.helper x",
            "diff.d.textconv x", "gpg.program x", "core.worktree /", "remote.o.url x::y", "remote.o.url -oProxyCommand",
            "branch.main.remote x::y", "submodule.s.update '!x'", "url.x::.insteadOf https", "unheard.of x",
            "branch.main.mergeoptions '--no-ff -s x'")]
        + ["git config --unset core.editor"], "--allow-host", "a.test")
    assert repository.host("git config core.editor; git config remote.o.url; ls .git/config*").split() == [
        "mine", "git@a.test:r", ".git/config"]


@pytest.mark.parametrize("command", ["git config", "git config include.path ../more; git config -f more"])
def test_the_users_own_merge_options_cannot_be_overridden(repository, command):
    add = "git config --add branch.main.mergeoptions --ff"
    repository.works(add)
    repository.host(f"{command} branch.main.mergeoptions --verify-signatures")
    repository.fails(add)


def test_a_config_that_is_written_directly_keeps_only_what_is_harmless(repository):
    repository.host("tar cf good.tar old; cp -a old bad; cat evil.cfg >> bad/.git/config; tar cf bad.tar bad")
    repository.works("cp -r old copied; mkdir x; tar xf good.tar -C x; tar xf bad.tar -C x; cp -r bad n")
    old, bad, *copies = [repository.host(f"git config -l -f {each}/.git/config")
                         for each in ("old", "bad", "copied", "x/old", "x/bad", "n")]
    assert copies == [old] * 4 and old != bad


def test_allow_git_config_lifts_the_guard_on_settings_but_not_on_hooks(repository):
    flags = repository.policy(filesystem={"allowGitConfig": True})
    repository.fails(PLOTS["hook"], *flags)
    repository.works(PLOTS["config appended"], *flags)
    assert runs_on_the_host(repository)


def test_only_the_top_repository_keeps_its_hooks_and_config(repository):
    repository.host(f"cp evil .git/hooks/{HOOK}; cp evil old/.git/hooks/{HOOK}")
    repository.allows_only(["rm -rf old"], [
        f"rm .git/hooks/{HOOK}", f"chmod -x .git/hooks/{HOOK}", f"echo > old/.git/hooks/{HOOK}", "mv .git/hooks h",
        "rm .git/config", "mv .git/config c", "mv .git g"])
    assert runs_on_the_host(repository)


def test_a_git_pointer_needs_a_folder_that_is_new_or_empty(repository):
    repository.host("mkdir empty full; touch full/f; git worktree add -q tree")
    repository.allows_only(
        ["echo gitdir: ../.git > empty/.git", "mkdir own; touch own/f; ln -s ../.git own/.git",
         "cp evil old/.git/hooks/x.sample"],
        ["echo gitdir: ../old/.git > full/.git", "ln -s ../old/.git full/.git", "echo gitdir: ../old/.git > tree/.git",
         "echo ../old/.git > .git/commondir", "echo ../../../old/.git > .git/worktrees/tree/commondir"])


def test_a_worktrees_commondir_has_only_gits_usual_content(repository):
    repository.sh("mkdir -p .git/worktrees/w; echo $PWD/old/.git > .git/worktrees/w/commondir")
    assert (repository.work / ".git/worktrees/w/commondir").read_text() == "../..\n"
