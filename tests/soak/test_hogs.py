"""A fork bomb and a memory hog, under rlimits. tests/vm has them under a cgroup."""

from pathlib import Path

import pytest
from daemon import Daemon
from network import built

# What each is held to, and the least that it gets without.
GREED = {"bomb": ({"processes": 40}, 40, 250), "hog": ({"memoryBytes": 64 << 20}, 64, 512)}


@pytest.mark.parametrize("kept", [False, True], ids=["one-off", "kept"])
@pytest.mark.parametrize("greed", GREED)
def test_it_is_held_and_ended_while_others_work(user, probe, family, backend, greed, kept):
    limits, most, unlimited = GREED[greed]
    if (greed, backend) == ("bomb", "landlock"):
        most += 100  # There the limit moves with the user's other processes.
    user.host(f"cp {built(user, 'greedy', Path(__file__).with_name('greedy.c').read_text())} .")
    user.env["CORDON_WARM_SECONDS"] = "0"
    daemon = Daemon(user).start()
    rpc = daemon.connect()

    def got(limits):
        policy = {"extends": "development", "backend": backend, "limits": limits}
        where = {"sandbox": rpc.open(policy=policy)} if kept else {"policy": policy}
        id = rpc.background(f"./greedy {greed}", **where)
        assert rpc.works(probe.script) == probe.expected.strip()
        rpc.call("cancel", request=id)
        assert rpc.result(id)["killReason"] == "cancelled"
        assert not [each for each in family.newcomers() if each.name == "greedy" and not each.is_zombie]
        if kept:
            assert rpc.works(probe.script, **where) == probe.expected.strip()
            rpc.call("close", **where)
        family.check_no_survivor(f"the {greed}")
        return int(rpc.output(id))
    with_limit, without = got(limits), got({})
    print(f"{with_limit} with the limit, {without} without", end=" ")
    assert 0 < with_limit <= most and without >= unlimited
    daemon.end()
