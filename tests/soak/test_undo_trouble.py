"""Undo after kill -9 at any moment, on a disk that fills, and at a size that no test can have."""

import os
import signal
import time

import pytest
from e2e.workspace.holds import cordon
from e2e.workspace.steps import history, picture, recorders
from machine import eventually
from own_mounts import move_into_own_mounts

FILES = "for d in $(seq 30); do mkdir $d; for f in $(seq 50); do echo $d $f > $d/$f; done; done"
DAMAGE = "echo up; for d in $(seq 30); do echo more >> $d/1; mv $d/2 $d/moved; mv $d x$d; rm x$d/[3-9]*; done"


def undo_all(user, *flags):
    if standing := [step["id"] for step in history(user) if step["state"] != "undone"]:
        cordon(user, "undo", str(min(standing)), *flags)


@pytest.mark.parametrize("victims", ["cordon", "recorder", "both"])
def test_a_run_is_killed_at_any_moment(user, backend, dice, runs, victims):
    user.backend = backend
    user.host(FILES)
    before = picture(user.work, folder_times=False)
    for _ in range(max(runs // 1000, 5)):
        process = user.background(DAMAGE, "--no-daemon")
        time.sleep(dice.uniform(0, 0.2))
        for pid in recorders(user) if victims != "cordon" else []:
            os.kill(pid, signal.SIGKILL)
        if victims != "recorder":
            process.kill()
        process.communicate(timeout=60)
        eventually(lambda: not recorders(user), "the recorder has ended")
        # With no record of what it left, a write that came late counts as the user's.
        undo_all(user, *([] if victims == "cordon" else ["--force"]))
        found = picture(user.work, folder_times=False)
        assert found == before
        cordon(user, "history", "--forget")


def test_an_undo_is_killed_at_any_moment(user, dice, runs):
    user.host(FILES)
    pictures = {"undo": picture(user.work)}
    user.works(DAMAGE)
    pictures["redo"] = picture(user.work)
    for verb in ["undo", "redo"] * max(runs // 1000, 5):
        while picture(user.work) != pictures[verb] or "cut short" in cordon(user, "history").stderr:
            process = user.start([user.cordon, verb])
            time.sleep(dice.uniform(0, 0.15))
            process.kill()
            assert process.wait() in (0, -signal.SIGKILL), process.stderr.read()
            assert process.returncode != 0 or picture(user.work) == pictures[verb]


@pytest.mark.parametrize("full", ["both", "store", "workspace"])
def test_a_disk_fills_at_any_moment(user, dice, runs, full):
    sizes = {user.home: 16 << 20} | ({} if full == "both" else {user.home / ".local": 16 << 20})
    root = move_into_own_mounts(user, sizes)
    work, filler = root / user.work.relative_to("/"), "~/.local/filler" if full == "store" else "~/filler"
    user.host(FILES.replace("30", "10"))
    for _ in range(max(runs // 2000, 5)):
        before = picture(work, folder_times=False)
        user.host(f"mkdir -p ~/.local; cat /dev/zero > {filler} || truncate -s -{dice.randrange(8, 1500)}K {filler}")
        said = user.sh(DAMAGE.replace("30", "10")).stderr
        after = picture(work, folder_times=False)
        done = user.run([user.cordon, "undo"])
        if done.returncode == 125:
            assert "No space left" in done.stderr or "step" in done.stderr, done
            assert "partly" in done.stderr or picture(work, folder_times=False) == after
        user.host(f"rm {filler}")
        user.run([user.cordon, "undo"])
        # Whatever does not come back was announced.
        if picture(work, folder_times=False) != before:
            assert "cannot be undone" in said
            user.host(f"rm -rf ./*; {FILES.replace('30', '10')}")
        cordon(user, "history", "--forget")


def test_a_step_of_half_a_million_changes(user):
    user.host("for d in $(seq 500); do mkdir $d; (cd $d; seq 1000 | xargs touch); done")
    assert user.report("rm -r ./*")["changes"]["removed"] == 500_000
    cordon(user, "undo")
    assert user.host("find . -type f | wc -l") == "500000"
