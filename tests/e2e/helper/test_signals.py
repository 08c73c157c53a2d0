"""A signal fails no call that it would not fail outside, and still interrupts those that wait."""

import pytest
from conftest import EACH_BACKEND, label, make_machine
from machine import SCRIPTS


@pytest.fixture(params=EACH_BACKEND, ids=label)
def machine(request):
    return make_machine(request, *request.param)


@pytest.mark.parametrize("compiler", ["cc", "cc -fsanitize=address", "musl-gcc"])
def test_no_file_call_fails_under_a_storm_of_signals(machine, compiler):
    machine.put("storm.c", (SCRIPTS / "storm.c").read_text())
    machine.host(f"{compiler} -o storm storm.c")
    machine.works("ASAN_OPTIONS=detect_leaks=0 ./storm interrupting", "--timeout=120s")


def test_calls_that_wait_are_still_interrupted(machine, compiled):
    machine.host(f"cp {compiled('interrupted')} .")
    assert machine.works("./interrupted", "--timeout=120s") == "done"
    assert machine.host("rm fifo stream datagram; ./interrupted") == "done"


def test_a_shell_with_a_trap_loses_no_line(machine):
    script = "trap n=1 CHLD; for i in $(seq 1000); do /bin/true & echo $i >> log; done; wait; wc -l < log"
    assert machine.works(f"dash -c '{script}'") == "1000"


@pytest.mark.also_with_landlock
def test_the_users_own_preload_stays_first_and_a_bare_environment_stays_bare(user):
    user.env["LD_PRELOAD"] = "libm.so.6"
    assert user.works("echo $LD_PRELOAD").split(":")[0] == "libm.so.6"
    assert "LD_PRELOAD" not in user.run(user.boxed("--policy", "minimal", "/usr/bin/env")).stdout
