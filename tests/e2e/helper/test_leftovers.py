"""What a command leaves running may finish its work, and is then ended in good order."""

import signal

import pytest
from machine import NEW_REPOSITORY, Sleepers, eventually

pytestmark = pytest.mark.also_with_landlock

# Says that it is ready only once its trap is set, and leaves the command's process group.
TIDY = "mkfifo up; setsid bash -c 'trap \"echo tidied > log; exit\" TERM; {} & echo > up; wait' & read < up"


def test_output_that_is_on_its_way_arrives(box):
    for _ in range(5):
        done = box.sh("exec > >(tee log); echo one; echo two")
        assert (done.stdout, done.stderr, (box.work / "log").read_text()) == ("one\ntwo\n", "", "one\ntwo\n")


def test_work_goes_on_after_the_command(user):
    report = user.report("(for i in 1 2 3 4 5 6 7; do sleep 0.1; echo $i >> log; done) & exit 3")
    assert (report["exitCode"], report["warnings"], user.host("wc -l < log")) == (3, [], "7")


def test_gits_background_gc_leaves_no_lock(user):
    user.host(f"{NEW_REPOSITORY}; git config gc.autoPackLimit 1; git repack -q; git commit -qm b --allow-empty;"
              "git repack -q")
    user.works("git gc -q --auto")
    assert user.host("find .git -name 'gc.pid*' -o -name '*.lock'; ls .git/objects/pack/*.pack | wc -l") == "1"


def test_an_idle_process_gets_term_and_is_named(user):
    sleepers = Sleepers()
    done = user.sh(TIDY.format(sleepers.command))
    assert done.returncode == 0 and "ended what the command left running: bash, sleep" in done.stderr
    assert (user.host("cat log"), sleepers.count()) == ("tidied", 0)


def test_a_busy_process_that_ignores_term_is_killed(either):
    report = either.report("trap '' TERM; while :; do :; done &")
    assert (report["exitCode"], report["killed"]) == (0, False)
    assert report["warnings"] == ["ended what the command left running: bash"]


def test_a_timeout_sends_term_beyond_the_process_group(user):
    assert user.sh(TIDY.format("sleep 300") + "; sleep 300", "--timeout", "3s").returncode == 124
    assert user.host("cat log") == "tidied"


def test_an_interrupt_ends_the_wait_and_keeps_the_commands_status(user):
    process = user.background("(while kill -0 $$; do :; done 2> /dev/null; sleep 0.2; echo up; yes > /dev/null) &"
                              "exit 5")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 5


@pytest.mark.needs_namespaces
def test_closing_a_kept_sandbox_sends_term_first(user, rpc):
    sandbox = rpc.open()
    rpc.works(TIDY.format("sleep 300"), sandbox=sandbox)
    assert not (user.work / "log").exists()
    rpc.call("close", sandbox=sandbox)
    eventually((user.work / "log").exists, "the process has tidied up")
