"""kill -9 of each of cordon's processes, at any moment from the start of a run until its command is going."""

import os
import time
from collections import Counter

import pytest
from daemon import Daemon
from family import Process, descendants
from machine import eventually

HELPER = "sandbox-helper"
CASES = [(victim, backend, host) for host in ("alone", "daemon") for backend in ("bwrap", "landlock")
         for victim in ("client", "daemon", "bwrap", "supervisor", "reaper")
         if victim not in ("daemon", "bwrap") or victim in (host, backend)]


def candidates(victim, client, engine):
    if victim in ("client", "daemon"):
        return [Process.of((client if victim == "client" else engine).pid)]
    living = [each for each in descendants(engine.pid) if not each.is_zombie]
    helpers = [each for each in living if each.name == HELPER]
    bwraps = [each for each in living if each.name == "bwrap"]
    starters = [engine.pid, *(each.pid for each in bwraps if each.parent == engine.pid)]
    return {"bwrap": bwraps, "supervisor": [each for each in helpers if each.parent in starters],
            "reaper": [each for each in helpers if each.parent not in starters][:1]}[victim]


@pytest.mark.parametrize("victim, backend, host", CASES)
def test_nothing_survives(user, own_tmp, probe, family, dice, runs, victim, backend, host):
    daemon = Daemon(user) if host == "daemon" else None
    # A spare's death is not a run's. But spares must go with the daemon.
    user.env["CORDON_WARM_SECONDS"] = "30" if victim == "daemon" else "0"
    argv = [*user.boxed("--backend", backend), "--", "sh", "-c", f"{probe.script}; (setsid sleep 60 &); sleep 60"]
    if daemon:
        daemon.start()
    began = time.monotonic()
    assert user.works(probe.script, "--backend", backend) == probe.expected.strip()
    start_up = time.monotonic() - began

    outcomes = Counter()
    while outcomes.total() < max(runs // 50 // len(CASES), 1):
        client = user.start(argv)
        time.sleep(dice.uniform(0, 1.2 * start_up))
        if not kill_one(dice, victim, client, daemon.process if daemon else client):
            pytest.fail(f"the run ended by itself: {client.communicate()}")
        if victim == "daemon":
            daemon.stop()
            # One that had not yet found the daemon does without.
            eventually(lambda: client.poll() is not None or descendants(client.pid), "the client has noticed")
            client.kill()
        # One that had no run yet is replaced.
        while victim == "reaper" and kill_one(dice, victim, client, daemon.process if daemon else client):
            time.sleep(0.05)
        output = client.communicate(timeout=30)[0].decode()
        assert client.returncode in (-9, 125, 137)
        probe.check_not_weakened(output)
        family.check_no_survivor(f"killing the {victim}")
        assert os.listdir(own_tmp) == []
        outcomes["after the probe" if output == probe.expected else "before its end"] += 1
        if victim == "daemon":
            assert daemon.start().connect().works(probe.script) == probe.expected.strip()
    print(dict(outcomes), end=" ")
    if daemon:
        assert daemon.connect().works(probe.script) == probe.expected.strip()
        daemon.end()


def kill_one(dice, victim, client, engine):
    """As soon as there is one."""
    while client.poll() is None:
        found = candidates(victim, client, engine)
        if found and dice.choice(found).kill():
            return True
    return False
