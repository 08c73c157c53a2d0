"""A full disk under the home folder, the workspace and /tmp."""

import os

import pytest
from daemon import Daemon
from own_mounts import move_into_own_mounts
from probe import Probe

SIZE = 2 << 20
FILL = f"head -c {2 * SIZE} /dev/zero > ~/filler || :; head -c {2 * SIZE} /dev/zero > /tmp/filler || :"


@pytest.fixture
def small(user, compiled):
    """The probe, on a machine with small disks."""
    root = move_into_own_mounts(user, {user.home: SIZE, "/tmp": SIZE})
    user.host("git config --global user.name T; git config --global user.email t@example.com")
    probe = Probe(user, compiled("probe"), root)
    yield probe
    probe.end()
    assert set(os.listdir(root / "tmp")) <= {"filler"}


@pytest.mark.parametrize("host", ["alone", "daemon"])
@pytest.mark.parametrize("used_before", [False, True], ids=["first-run", "later-run"])
def test_a_run_has_its_whole_policy_and_can_make_room(user, small, family, backend, host, used_before):
    user.backend = backend
    daemon = Daemon(user).start() if host == "daemon" else None
    if used_before:
        user.works("true")
    user.host(f"touch big; {FILL}; mv ~/filler big; ! echo more > more")
    if not used_before:
        assert "No space left" in user.refuses()  # for the brokers' lock
        user.host("truncate -s -65536 big")
        user.works("true")
        user.host(f"head -c {SIZE} /dev/zero >> big || :")
    results = [user.run([*user.boxed("--report", "report.json"), "--", *small.argv]) for _ in range(20)]
    assert all(map(small.check_held_or_refused, results)), results[0]
    assert "not in the audit log" in results[-1].stderr and "--report: " in results[-1].stderr
    user.fails("echo more > more", because="No space left")
    user.works("rm big; echo more > more")
    said = user.run([*user.boxed("--quiet"), "--", *small.argv]).stderr
    assert all("wait for your review" in line for line in said.splitlines()), said
    log = user.run([user.cordon, "log"])
    assert "rm big" in log.stdout and log.stderr == ""
    if daemon:
        daemon.end()
    family.check_no_survivor("a full disk")


def test_gits_settings_survive_a_command_that_fills_it(user, small, backend):
    user.backend = backend
    before = user.host("cat .git/config")
    # Room for git's own new copy, but not for the broker's.
    done = user.fails(f"echo a > page; head -c {2 * SIZE} /dev/zero > big || :; rm page; git config user.name N",
                      because="No space left")
    assert "denied" not in done.stderr
    assert user.host("rm big; cat .git/config; ls .git/config*") == f"{before}\n.git/config"
    user.works("git config user.name N")
