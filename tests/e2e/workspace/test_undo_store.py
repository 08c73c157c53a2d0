"""The store's bounds, and its format."""

import json
import os
import stat
import time

from holds import cordon
from machine import eventually
from own_mounts import move_into_own_mounts
from steps import changes, history, store

MIB = 1 << 20


def size_of(folder):
    return sum(path.lstat().st_blocks * 512 for path in folder.rglob("*"))


def rewrite_summary(machine, step, **keys):
    file = store(machine) / str(step) / "step"
    line, rest = file.read_bytes().split(b"\n", 1)
    file.write_bytes(json.dumps({**json.loads(line), **keys}).encode() + b"\n" + rest)


def test_what_is_over_the_cap_goes_ahead_and_is_said_at_once(user):
    user.host(f"head -c {3 * MIB} /dev/urandom | tee big > other; echo 0 > small")
    flags = user.policy(undo={"maxBytes": 2 * MIB})
    process = user.background("rm big; : > other; rm small; echo up; read -r _", "--report", "../report", *flags,
                              stdin=-1)
    assert b'"big" cannot be undone: the undo store would pass its cap of 2 MiB' in process.stderr.readline()
    process.communicate(b"\n")
    assert json.loads((user.home / "report").read_text())["changes"]["unsaved"] == ["big", "other"]
    said = cordon(user, "undo", status=1).stderr
    assert "stays as it is: big" in said and user.host("ls; cat small other") == "other\nsmall\n0"


def test_require_refuses_only_what_cannot_be_saved(user):
    user.host(f"head -c {3 * MIB} /dev/urandom > big; echo 0 > small")
    flags = user.policy(undo={"maxBytes": 2 * MIB, "require": True})
    for script in ("rm big", ": > big", "truncate -s 0 big", "mv small big"):
        assert "could not be saved for undo" in user.fails(script, *flags).stderr
    user.works("rm small; mv big moved", *flags)
    assert (user.work / "moved").stat().st_size == 3 * MIB


def test_a_flood_pushes_out_only_what_commands_wrote(user):
    user.host("echo mine > precious; echo mine > later")
    flags = user.policy(undo={"maxBytes": 8 * MIB})
    user.works("rm precious", *flags)
    for _ in range(12):
        assert "cannot be undone" not in user.sh(f"head -c {2 * MIB} /dev/urandom > junk", *flags).stderr
    user.works("rm later", *flags)
    assert size_of(store(user)) <= 8 * MIB
    assert "no longer kept" in cordon(user, "diff", "3").stdout
    cordon(user, "undo", "--path", "precious")
    assert "junk" in cordon(user, "undo", "2", status=1).stderr
    assert user.host("cat precious later; ls") == "mine\nmine\nlater\nprecious"


def test_another_name_does_not_make_the_users_file_a_commands(user):
    user.host(f"head -c {2 * MIB} /dev/urandom | tee thesis > ../thesis")
    flags = user.policy(undo={"maxBytes": 8 * MIB})
    flood = [f"head -c {2 * MIB} /dev/urandom > junk"] * 5
    for script in ("ln thesis other; mv thesis third", "rm other third", *flood):
        user.works(script, *flags)
    cordon(user, "undo", "1", "--path", "thesis", "--path", "third")
    user.host("cmp thesis ../thesis")


def test_what_force_displaces_is_kept_for_the_whole_time(user):
    user.works("echo 1 > f")
    rewrite_summary(user, 1, expires=int(time.time() * 1000) + 60_000)
    user.host("echo mine > f")
    cordon(user, "undo", "--force")
    summary = json.loads((store(user) / "1/step").read_bytes().split(b"\n")[0])
    assert summary["expires"] / 1000 > time.time() + 6 * 86_400


def test_the_store_leaves_the_last_of_the_disk_and_a_full_one_can_be_undone(user):
    move_into_own_mounts(user, {user.home: 32 * MIB})
    user.host(f"head -c {16 * MIB} /dev/zero > big; echo mine > small")
    assert "nearly full" in user.sh("echo more >> big").stderr
    user.sh("rm small; cat /dev/zero > filler")
    cordon(user, "undo")
    assert user.host("cat small; ls") == "mine\nbig\nsmall"


def test_holes_take_no_room(user):
    user.host("truncate -s 400G sparse; echo end >> sparse")
    user.works("touch sparse")
    user.works(": > sparse")
    cordon(user, "undo", "1")
    assert user.host("tail -c 4 sparse; stat -c %s sparse").split() == ["end", str((400 << 30) + 4)]


def test_steps_expire_also_in_a_workspace_that_is_gone(user):
    user.host("mkdir ../other")
    user.works("touch old")
    user.works("touch new", *user.policy(undo={"maxAgeDays": 2}))
    summary = json.loads((store(user) / "2/step").read_bytes().split(b"\n")[0])
    assert summary["expires"] - summary["time"] == 2 * 86_400_000
    rewrite_summary(user, 1, expires=1)
    assert [step["id"] for step in history(user)] == [2]
    rewrite_summary(user, 2, expires=1)
    left = store(user) / "2"
    os.utime(user.home / ".local/state/cordon/undo-swept", (0, 0))
    user.works("touch f", cwd=user.home / "other")
    eventually(lambda: not left.exists(), "it has been swept")


def test_forget_empties_it_and_doctor_shows_its_size(user):
    def size():
        checks = json.loads(cordon(user, "doctor", "--json").stdout)["checks"]
        return next(each["detail"] for each in checks if each["name"] == "undo store")

    user.host(f"head -c {3 * MIB} /dev/urandom > big")
    user.works("rm big")
    assert size().startswith("3 MiB in ") and size().endswith("for 1 step in 1 workspace")
    assert all(stat.S_IMODE(each.stat().st_mode) == 0o700 for each in (store(user), store(user) / "1"))
    cordon(user, "history", "--forget")
    assert history(user) == [] and size().startswith("0 KiB") and size_of(store(user)) < MIB


def test_a_run_that_changes_nothing_or_has_undo_off_stores_nothing(user):
    user.works("true; echo > /tmp/x")
    user.works("touch f", *user.policy(undo=False))
    assert not (user.home / ".local/state/cordon/workspaces").exists()
    user.works("touch brief; rm brief; exec 3<> f")
    assert history(user) == [] and "nothing to undo" in cordon(user, "undo", status=1).stderr


def test_a_secret_in_the_command_is_not_stored(user):
    user.works("touch f # hunter2hunter2", env={**user.env, "MY_TOKEN": "hunter2hunter2"})
    assert history(user)[0]["command"][-1].endswith("touch f # [redacted]")


def test_a_step_from_a_newer_cordon_is_left_alone(user):
    user.works("touch f")
    rewrite_summary(user, 1, version=2)
    assert "from a newer cordon" in cordon(user, "undo", status=1).stderr
    rewrite_summary(user, 1, version=1)
    assert changes(history(user)[0]) == {"f": "added"}
