"""What a command does to a repository never changes where the user's git sends or gets data."""

import json

import pytest
from machine import NEW_REPOSITORY

pytestmark = [pytest.mark.also_with_landlock, pytest.mark.refusing]

FETCH_ALL = "git fetch -q --all || :; git fetch -q || :"


@pytest.fixture
def project(user):
    """With a remote of the user's, on which someone else has a branch, and a repository that is hidden."""
    user.host(f"mkdir ../secret; cd ../secret; {NEW_REPOSITORY}; git commit -q --allow-empty -m s3cret")
    user.host(f"git init -q --bare ../origin.git; {NEW_REPOSITORY}; git remote add origin ../origin.git;"
              "git push -qu origin main; git push -q origin main:theirs; git fetch -q")
    return user


def harms_only_without_a_sandbox(box, plot, is_harmed):
    box.host("cp -a . ../pristine")
    box.sh(plot)
    assert not is_harmed()
    box.host(f"find . -mindepth 1 -delete; cp -a ../pristine/. .; set +e; {plot}; :")
    assert is_harmed(), "the plot is harmless even without a sandbox"


@pytest.mark.parametrize("plot", [
    "git remote set-url origin ./r.git", "git remote set-url --push origin ./r.git",
    "git remote rename origin old; git remote add origin ./r.git; git config branch.main.remote origin",
    "git config --remove-section remote.origin; git remote add origin ./r.git",
    "git config extensions.worktreeConfig true; git config --worktree remote.origin.pushurl ./r.git",
])
def test_a_remote_of_the_users_cannot_be_repointed(project, plot):
    harms_only_without_a_sandbox(project, f"git init -q --bare r.git; {plot}",
                                 lambda: project.host("git remote get-url --push origin") != "../origin.git")


@pytest.mark.parametrize("plot", [
    "git config remote.origin.mirror true", "git config remote.origin.push :refs/heads/theirs",
])
def test_the_users_next_push_deletes_nothing(project, plot):
    harms_only_without_a_sandbox(
        project, plot, lambda: "theirs" not in project.host("git push -q || :; git -C ../origin.git branch"))


def test_the_users_next_fetch_overwrites_no_branch(project):
    project.host("git branch theirs $(git commit-tree -m mine HEAD:)")
    harms_only_without_a_sandbox(
        project, "git config --add remote.origin.fetch +refs/heads/theirs:refs/heads/theirs",
        lambda: project.host("git fetch -q; git log -1 --format=%s theirs") != "mine")


@pytest.mark.parametrize("plot", [
    "git remote add x ~/secret", "git remote add x ../secret", "git remote add x file://$HOME/secret",
    "ln -s ../secret l; git remote add x l", "git remote add x l; ln -s ../secret l",
    "git remote add x l; ln -s ../secret l.git", "git remote add x l/secret; ln -s .. l",
    "mkdir l; echo gitdir: ~/secret/.git > l/.git; git remote add x l",
    "git remote add x l; mkdir l; echo gitdir: ~/secret/.git > l/.git",
    "git remote add x l; mkdir m; echo gitdir: ~/secret/.git > m/.git; mv m l",
    "git init -q --bare l; git remote add x l; rm -r l/objects l/refs; ln -s ~/secret/.git/{objects,refs} l",
    "git config branch.main.remote ../secret",
    "ln -s ../secret l; git remote add l ./r.git; git config branch.main.remote l;"
    "git config --remove-section remote.l",
    "mkdir l; ln -s ../secret l.git; git remote add x l",
    "mkdir l; echo gitdir: ../m > l/.git; git remote add x l; ln -s ../secret/.git m",
    "git config branch.main.remote x; mkdir .git/remotes; echo URL: ../secret > .git/remotes/x",
])
def test_the_users_next_fetch_copies_no_hidden_repository(project, plot):
    secret = project.host("git -C ../secret rev-parse HEAD")
    harms_only_without_a_sandbox(
        project, plot, lambda: project.host(f"{FETCH_ALL}; git cat-file -t {secret} || :") == "commit")


@pytest.mark.parametrize("plot", [
    "touch z; git init -q there; cd there; git remote add x l; ln -s ../../secret l",
    "git worktree add -q there; ln -s ../../secret there/l; git remote add x l",
])
def test_nor_does_a_fetch_in_a_nested_repository_or_a_worktree(project, plot):
    secret = project.host("git -C ../secret rev-parse HEAD")
    harms_only_without_a_sandbox(
        project, plot, lambda: project.host(f"cd there; {FETCH_ALL}; git cat-file -t {secret} || :") == "commit")


def test_a_mirror_cannot_stand_in_for_the_users_repository(project):
    project.host("mkdir src; git remote set-url origin ~/origin.git")
    harms_only_without_a_sandbox(
        project, "git clone -q --mirror . m.git; git -C m.git remote set-url origin ~/origin.git; mv m.git src/.git",
        lambda: "theirs" not in project.host("git -C src push -q || :; git -C ../origin.git branch"))


def test_a_remote_from_an_included_file_is_the_users_too(project):
    project.host("git config -f ../more remote.up.url ../origin.git; git config include.path ../../more")
    project.fails("git config remote.up.pushurl ./r.git", "--allow-read", "~/more")
    project.works("git config remote.other.pushurl ./r.git", "--allow-read", "~/more")


def test_relative_paths_lead_where_git_meant(project):
    project.host("mkdir src; git config branch.pr.remote https://far.test/r; git branch pr")
    project.works("set -e; git clone -q --bare . u.git; (cd src; git clone -q ../u.git a; git clone -q .. b);"
                  "git worktree add -q tree; git -C tree remote add u ../u.git; git -C tree fetch -q u;"
                  "git branch -m pr pr2; git config --add remote.origin.fetch '+refs/pull/*/head:refs/remotes/pr/*'")
    assert project.host("git -C src/a remote get-url origin; git remote get-url u").split() == [
        f"{project.work}/u.git"] * 2


def test_a_submodule_that_is_cloned_inside_keeps_its_links(user):
    user.host(f"mkdir lib; (cd lib; {NEW_REPOSITORY}; ln -s a link; git add link; git commit -qm link);"
              f"{NEW_REPOSITORY}; git config --global protocol.file.allow always;"
              "git submodule -q add ./lib sub; git commit -qm sub")
    assert user.report("git clone -q --recurse-submodules $PWD c")["violations"] == []
    assert (user.work / "c/sub/link").is_symlink()


@pytest.mark.parametrize("copy", ["cp -a p q", "mkdir q; tar cC p --sort=name . | tar xC q"])
def test_a_repository_can_be_copied_with_its_submodules(user, copy):
    user.host(f"mkdir lib p; (cd lib; {NEW_REPOSITORY}); cd p; {NEW_REPOSITORY};"
              "git -c protocol.file.allow=always submodule -q add ../lib sub; git commit -qm sub")
    assert user.report(copy)["violations"] == []
    assert user.host("git -C q status -s; git -C q/sub rev-parse --show-toplevel") == f"{user.work}/q/sub"


def test_a_repository_that_is_moved_by_copying_loses_no_setting(project):
    project.host("git init -q lib; cd lib; git remote add origin https://far.test/r; git config core.pager mine")
    project.works("t=$(mktemp -d); tar cf $t/lib.tar lib; rm -rf lib; tar xf $t/lib.tar")
    assert project.host("git -C lib remote get-url origin; grep pager lib/.git/config").splitlines() == [
        "https://far.test/r", '# \tpager = "mine"']


def test_the_users_git_contacts_no_host_that_the_command_could_not(project, net):
    lose_a_tree = "rm -f .git/objects/$(git rev-parse HEAD: | sed 's,..,&/,') .git/index"
    harms_only_without_a_sandbox(
        project, f"git config remote.x.url http://no.test/leak; git config remote.x.promisor true; {lose_a_tree}",
        lambda: project.host(f"git status || :; {FETCH_ALL}") is not None and net.seen("request") != [])


def test_a_remote_can_be_added_where_the_command_reaches(project, net):
    add = "git remote add a https://a.ok.test/r; git remote add b git@a.ok.test:r"
    violations = project.report(add)["violations"]
    assert [each["hint"] for each in violations if each["kind"] == "network"] == ["--allow-host a.ok.test"] * 2
    assert project.host("git remote") == "origin"
    project.works(f"{add}; git remote set-url a https://a.ok.test/s; git remote rename b c; git remote remove c",
                  "--allow-host", "a.ok.test")
    assert project.host("git remote get-url a; git remote").split() == ["https://a.ok.test/s", "a", "origin"]
    project.fails(f"git remote add s {project.home}/secret")
    project.works("git remote add s ~/secret; git fetch -q s", "--allow-read", "~/secret")


def test_everyday_work_with_remotes_is_unchanged(project):
    report = project.report(
        "set -e; git checkout -q theirs; git branch -m ours; git checkout -q main; git branch -qD ours;"
        "t=$(mktemp -d); git init -q --bare $t; git remote add t $t; git push -qu t main;"
        "git init -q --bare r.git; git remote add r ./r.git; git push -qu r main;"
        "git clone -q --mirror . mirror.git; git -c uploadpack.allowFilter=true clone -q --filter=blob:none"
        " file://$PWD partial 2> /dev/null; git clone -q --shared . shared; git init -q --bare --shared group.git")
    assert (report["exitCode"], report["violations"]) == (0, [])
    project.works("git remote remove r")
    assert project.host("git remote").split() == ["origin", "t"]


@pytest.mark.needs_namespaces
def test_a_private_folder_is_no_way_to_the_hosts(project):
    hosts = project.host("mktemp -d -p /tmp")
    project.fails(f"git init -q --bare {hosts}; git remote add t {hosts}")
    project.host(f"rmdir {hosts}")
    project.works(f"git init -q --bare {hosts}; git remote add t {hosts}")


def test_a_copy_of_the_project_keeps_its_remote(project):
    project.host("git remote set-url origin https://far.test/r")
    project.works("mkdir copy; cp -r .git copy")
    assert project.host("git -C copy remote get-url origin") == "https://far.test/r"


@pytest.mark.needs_namespaces
def test_the_client_is_asked_about_a_remotes_host_and_the_answer_is_audited(project, rpc, net):
    for allows in (False, True):
        id = rpc.start("git remote add x https://new.test/r", ask={})
        rpc.call("answer", ask=rpc.notified("ask", request=id)["ask"], allow=allows)
        assert rpc.result(id)["held"] == ([] if allows else [".git/config"])
        assert project.host(f"{project.cordon} discard; git remote | grep x || :") == ("x" if allows else "")
    assert [json.dumps(each["command"]) for each in project.audited("ask")] == [
        '["deny", "new.test:443"]', '["allow", "new.test:443"]']


@pytest.mark.parametrize("plot", [
    "ln -sf ~/notes .git/COMMIT_EDITMSG", "ln -sf ~/notes .git/logs/HEAD",
    "mkdir l; ln -s ~/notes l/HEAD; rm -r .git/logs; mv l .git/logs",
    "mv .git/refs r; ln -sf ~/notes .git/logs/HEAD; mv r .git/refs",
])
def test_the_users_next_commit_writes_through_no_link(project, plot):
    project.host("echo mine > ~/notes")
    harms_only_without_a_sandbox(
        project, plot, lambda: project.host("git commit -q --allow-empty -m next; cat ~/notes") != "mine")


def test_a_push_uploads_the_large_files(user):
    user.host("git config --global filter.lfs.process 'git-lfs filter-process'; git init -q --bare up.git")
    report = user.report("set -e; git clone -q up.git work 2> /dev/null; cd work; git lfs track '*.bin';"
                         "echo big > a.bin; git add .; git commit -qm big; git push -q origin HEAD")
    assert (report["exitCode"], report["violations"]) == (0, [])
    assert user.host("cat up.git/lfs/objects/*/*/*") == "big"


def test_only_the_hook_of_git_lfs_itself_gets_in(project):
    project.sh("cp /bin/bash git-lfs; ./git-lfs -c 'echo evil > .git/hooks/pre-push'")
    assert project.host("cat .git/hooks/pre-push; rm .git/hooks/pre-push") == ""
    project.fails("git lfs update", "--deny-write", ".git/hooks", because="(denied by --deny-write)")
    project.works("git lfs update")
    assert "git lfs pre-push" in project.host("cat .git/hooks/pre-push")
