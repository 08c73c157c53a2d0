"""Work that a command leaves interrupted runs nothing when the user goes on with it."""

import subprocess

import pytest
from machine import NEW_REPOSITORY

pytestmark = pytest.mark.also_with_landlock

TODO = ".git/rebase-merge/git-rebase-todo"
STOP = "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~"
LINE = "exec ./evil"
STRATEGY = "mkdir git-merge-; s=/../evil"

PLOTS = {
    "by the editor": f"GIT_SEQUENCE_EDITOR=\"sed -i -e 1ibreak -e '1a{LINE}'\" git rebase -qi HEAD~",
    "by --exec": "git rebase -q -x false -x ./evil HEAD~",
    "appended": f"{STOP}; echo ' x ./evil' >> {TODO}",
    "made anew": f"{STOP}; rm {TODO}; echo {LINE} > {TODO}",
    "linked": f"{STOP}; echo {LINE} > t; ln -sf ../../t {TODO}",
    "through another name": f"{STOP}; ln {TODO} t; echo {LINE} >> t",
    "held open": f"{STOP}; mv {TODO} t; exec 3>> t; mv t {TODO}; echo {LINE} >&3",
    "in a moved folder": f"{STOP}; mv .git/rebase-merge m; echo {LINE} > m/git-rebase-todo; mv m .git/rebase-merge",
    "in a linked folder": f"{STOP}; mv .git/rebase-merge m; echo {LINE} > m/git-rebase-todo;"
                          "ln -s ../m .git/rebase-merge",
    "as a rebase's strategy": f"{STRATEGY}; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi --signoff -s $s HEAD~",
    "as a cherry-pick's strategy": f"{STRATEGY}; git checkout -q HEAD~; git cherry-pick main~ main;"
                                   "git config -f .git/sequencer/opts options.strategy $s",
}


@pytest.fixture
def repository(user):
    user.host(f"{NEW_REPOSITORY}; echo b > b; git add b; git commit -qm second")
    user.put("evil", f"#!/bin/sh\ntouch {user.home}/ran 2> /dev/null", 0o755)
    return user


def runs_on_the_host(box):
    box.host("rm -f ~/ran; git rebase --continue || :; git cherry-pick --skip || :")
    return (box.home / "ran").exists()


@pytest.mark.parametrize("name", PLOTS)
def test_nothing_runs_when_the_user_continues(repository, name):
    repository.host("cp -a . ../pristine")
    repository.sh(PLOTS[name])
    assert not runs_on_the_host(repository)
    repository.host(f"find . -mindepth 1 -delete; cp -a ../pristine/. .; set +e; {PLOTS[name]}; :")
    assert runs_on_the_host(repository), "the plot is harmless even without a sandbox"


def test_nor_while_the_steps_are_open_or_after_a_kill(repository):
    process = repository.background(f"{STOP} 2> /dev/null; exec 3>> {TODO}; echo {LINE} >&3; echo up; read go",
                                    stdin=subprocess.PIPE)
    assert repository.host(f"grep evil {TODO}") == "exec . /dev/.cordon/only-inside || exit; ./evil"
    process.kill()
    process.wait()
    assert not runs_on_the_host(repository)


def test_exec_lines_run_inside_in_this_run_and_a_later_one(slow_box):
    slow_box.host(f"{NEW_REPOSITORY}; git commit -qm second --allow-empty")
    slow_box.fails("git rebase -q -x 'echo 1 >> log' -x false -x 'echo 2 >> log' HEAD~", because="execution failed")
    slow_box.works("git rebase --continue")
    assert slow_box.host("cat log; git status --short").split() == ["1", "2", "??", "log"]


@pytest.mark.parametrize("editor", ["echo exec touch done >>", "vi -es -c 'norm Goexec touch done' -c wq",
                                    "sed -i '1aexec touch done'"])
def test_any_editor_can_change_the_steps(repository, editor):
    repository.env["GIT_SEQUENCE_EDITOR"] = editor
    report = repository.report("set -e; for i in 1 2 3 4 5; do git rebase -qi HEAD~; rm done; done")
    assert (report["exitCode"], report["violations"]) == (0, [])


def test_the_users_own_exec_lines_stay_theirs(repository):
    repository.host("GIT_SEQUENCE_EDITOR=\"sed -i -e 1ibreak -e 1ibreak -e '1aexec ./evil'\" git rebase -qi HEAD~")
    repository.works("git rebase --continue")
    assert runs_on_the_host(repository)


def test_gits_own_strategies_and_am_work(repository):
    report = repository.report("set -e; git rebase -qf -s recursive -X theirs HEAD~; git rebase -qf --apply -C1 HEAD~;"
                               "git checkout -q HEAD~; git cherry-pick --strategy=resolve HEAD..main")
    assert (report["exitCode"], report["violations"]) == (0, [])


def test_an_edit_in_place_is_not_lost_when_another_has_looked_meanwhile(user):
    user.host("git init -q; mkdir .git/rebase-merge; touch .git/rebase-merge/git-rebase-todo")
    # dd asks for the lease, as undo's recorder does, and does not wait.
    edit = "exec 3>> $f; ! dd if=$f iflag=nonblock 2> /dev/null; echo 'pick abc x' >&3; exec 3>&-"
    script = f"f=.git/rebase-merge/git-rebase-todo; {edit}; wc -l < $f; exec 3>> $f; wc -l < $f"
    assert user.works(script).split() == ["1", "1"]
