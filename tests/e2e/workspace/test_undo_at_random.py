"""Seeded runs of random file calls: undo gives back the same tree, and redo the later one."""

import os
import random
import shutil
import tempfile

import pytest
from holds import cordon
from machine import SCRIPTS
from steps import history, picture

SEEDS = int(os.environ.get("CORDON_TEST_SEEDS", 8))


@pytest.fixture
def damage(user):
    script = user.put(user.folder / "random_damage.py", (SCRIPTS / "random_damage.py").read_text())

    def run(seed, count, is_inside=True):
        line = f"python3 {script} {seed} {count}"
        return user.works(line, "--allow-read", script) if is_inside else user.host(line)
    return run


@pytest.fixture(params=["beside", "elsewhere"])
def store_place(request, user):
    """The store is on the workspace's file system, or on another."""
    if request.param == "elsewhere":
        folder = tempfile.mkdtemp(dir="/dev/shm")
        request.addfinalizer(lambda: shutil.rmtree(folder, ignore_errors=True))
        os.chmod(folder, 0o777)
        user.env["XDG_STATE_HOME"] = folder


@pytest.mark.parametrize("seed", range(SEEDS))
def test_undo_gives_the_earlier_tree_and_redo_the_later(user, damage, store_place, seed):
    user.backend = "landlock" if seed % 4 == 3 else "bwrap"
    damage(1000 + seed, 200, is_inside=False)
    before = picture(user.work)
    damage(seed, 120)
    after = picture(user.work)
    assert len(history(user)) == 1 and after != before
    for verb, wanted in [("undo", before), ("redo", after), ("undo", before)]:
        cordon(user, verb)
        assert picture(user.work) == wanted, verb


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_several_steps_go_back_singly_or_at_once(user, damage, store_place, seed):
    """A name is not joined again with one that another step has put back as a copy."""
    damage(2000 + seed, 200, is_inside=False)
    pictures = [picture(user.work, hard_links=False)]
    for number in range(3):
        damage(100 * seed + number, 60)
        pictures.append(picture(user.work, hard_links=False))
    cordon(user, "undo", "1")
    assert picture(user.work, hard_links=False) == pictures[0]
    cordon(user, "redo")
    for wanted in reversed(pictures[1:]):
        assert picture(user.work, hard_links=False) == wanted
        cordon(user, "undo")
    assert picture(user.work, hard_links=False) == pictures[0]


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_a_forced_undo_loses_nothing_of_the_users(user, damage, seed):
    damage(3000 + seed, 200, is_inside=False)
    damage(seed, 80)
    damage(4000 + seed, random.Random(seed).randrange(10, 60), is_inside=False)
    mine = picture(user.work, folder_times=False)
    assert "undid step 1" in user.run([user.cordon, "undo", "--force"]).stderr
    cordon(user, "redo")
    assert picture(user.work, folder_times=False) == mine
