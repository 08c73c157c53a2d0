"""Passing trouble never weakens a run or leaves a part of it behind. ./dev soak searches for more of these."""

import json
import os
import signal

import pytest
from machine import Sleepers, eventually


@pytest.mark.parametrize("path", ["../.gitconfig", ".git/config", ".git/hooks", "/proc/self/mountinfo"])
@pytest.mark.parametrize("cause", ["EMFILE", "EIO"])
def test_what_cannot_be_read_for_the_moment_does_not_count_as_empty(user, probe, path, cause):
    path = os.path.normpath(user.work / path)

    def run(*fault):
        return user.run(["strace", "-o/dev/null", "--quiet=all", "-P", path, *fault, *user.boxed("--"), *probe.argv])
    assert probe.check_held_or_refused(run())
    refused = run(f"--inject=openat:error={cause}")
    assert not probe.check_held_or_refused(refused) and path in refused.stderr


@pytest.mark.parametrize("ending, said", [
    ("kill -9 $$", "bwrap was killed"),
    ("exit 137", "bwrap was killed"),
    ("echo 'bwrap: eventfd(): Too many open files' >&2; exit 1", "Too many open files"),
    ("echo 'bwrap: No permissions to create new namespace' >&2; exit 1", None),
])
def test_only_a_bwrap_that_cannot_work_here_leads_to_a_weaker_backend(user, ending, said):
    sleepers = Sleepers()
    user.put(user.folder / "bin/bwrap", f"#!/bin/sh\n/bin/{sleepers.command} &\n{ending}", 0o755)
    user.env["PATH"] = f"{user.folder}/bin:/usr/bin:/bin"
    if said:
        assert said in user.refuses()
    else:
        assert user.report("true")["enforcement"]["backend"] == "landlock"
    eventually(lambda: sleepers.count() == 0, "bwrap's child has gone too")


@pytest.mark.parametrize("killing", [
    "kill -9 $PPID; sleep 0.2; (sleep 0.5; NOTE) &",
    # bwrap writes its news before it releases its child, so a full pipe holds it at that moment.
    """head -c 65536 /dev/zero >&8
       (until pgrep -P $$ -r S -x bwrap; do sleep 0.05; done; sleep 0.2
        kill -9 $PPID; sleep 0.2; head -c 8192 <&9; NOTE) &""",
], ids=["before", "while-its-child-waits"])
def test_a_cordon_that_is_killed_as_bwrap_starts_leaves_no_process(user, killing):
    ended = user.work / "ended"
    killing = killing.replace("NOTE", f"echo $$ > {ended}")
    user.put(user.folder / "bin/bwrap", f'#!/bin/sh\n{killing}\nexec /usr/bin/bwrap "$@"', 0o755)
    user.env["PATH"] = f"{user.folder}/bin:/usr/bin:/bin"
    assert user.run(user.boxed("true")).returncode == -signal.SIGKILL
    eventually(lambda: ended.exists() and ended.read_text(), "bwrap has had its time")
    session = ended.read_text().strip()
    eventually(lambda: user.run(["pgrep", "-s", session, "-r", "S", "bwrap"]).returncode == 1, "its child has gone")


def test_a_supervisor_that_cannot_answer_dies_with_bwrap(user):
    sleepers = Sleepers()
    process = user.background(f"echo up; {sleepers.command}")
    eventually(lambda: sleepers.count() == 1, "it sleeps")
    bwrap = int(user.host(f"pgrep -P {process.pid} -x bwrap"))
    os.kill(int(user.host(f"pgrep -P {bwrap}")), signal.SIGSTOP)
    os.kill(bwrap, signal.SIGKILL)
    eventually(lambda: sleepers.count() == 0, "the command has gone")
    assert process.wait(60) == 137


def test_a_killed_supervisor_without_namespaces_leaves_no_process_or_folder(either):
    sleepers = Sleepers()
    process = either.background(f"mkdir -p $TMPDIR/a/b; chmod 0 $TMPDIR/a; setsid {sleepers.command} &"
                                f"echo $PPID $TMPDIR >&2; echo up; {sleepers.command}", "--backend=landlock")
    reaper, temporary = process.stderr.readline().decode().split()
    eventually(lambda: sleepers.count() == 2, "both sleep")
    assert os.path.isdir(temporary)
    os.kill(int(either.host(f"ps -o ppid= -p {reaper}")), signal.SIGKILL)
    assert process.wait(60) == 137
    eventually(lambda: sleepers.count() == 0 and not os.path.exists(os.path.dirname(temporary)), "nothing is left")


def test_a_denial_that_chromiums_own_flag_avoids_names_it(user):
    program, words, hint = "unshare", "--user true", "--no-sandbox"
    user.host(f"cp /usr/bin/{program} chromium")
    assert hint not in user.fails(f"{program} {words}").stderr
    assert hint in user.fails(f"./chromium {words}").stderr
    learned = user.run([user.cordon, "learn", "-c", f"./chromium {words}"]).stdout
    assert "syscalls" not in json.loads(learned) and "write" not in learned
