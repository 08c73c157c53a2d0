import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("daemon", "denials", "probe", "machine")
from containers import use_podman_backend  # noqa: E402
from daemon import Daemon  # noqa: E402
from machine import SCRIPTS, Machine, place_for_scratch  # noqa: E402
from network import Network  # noqa: E402
from probe import Probe  # noqa: E402

TEST_FILES = {file.name: file for file in sorted(Path(__file__).parent.glob("*/test_*.py"))}
# Some files borrow from one in another folder.
sys.path += sorted({str(file.parent) for file in TEST_FILES.values()})

THROUGH_DAEMON = ("daemon", None)  # as a user
WITH_LANDLOCK = [("user", None, "landlock"), ("root", 2, "landlock")]
WITH_BWRAP = [*((who, abi) for who in ("user", "root") for abi in (None, 2, 1)), THROUGH_DAEMON]
WITH_NAMESPACES = [("user", None), ("user", 1), ("root", 2), THROUGH_DAEMON]
IN_AN_IMAGE = ("user", None, "podman")
SOME_SETUPS = [*WITH_NAMESPACES, ("user", 2, "landlock"), IN_AN_IMAGE]
EACH_BACKEND = [("user", None), ("user", None, "landlock"), IN_AN_IMAGE]
WITHOUT_BROKER = [("user", None, "mounts"), ("user", 1, "mounts"), ("root", 2, "mounts")]


def label(setup):
    return "-".join([setup[0], f"abi{setup[1] or ''}", *setup[2:]])


@pytest.fixture(scope="session")
def scratch():
    folder = Path(tempfile.mkdtemp(prefix="cordon-test-", dir=place_for_scratch()))
    (folder / "bin").mkdir()
    for program in os.environ["CORDON_PROGRAMS"].split(":"):
        Path(shutil.copy(program, folder / "bin")).chmod(0o755)
    (folder / "bin/cordon-shell").symlink_to("cordon")
    for each in (folder, folder / "bin"):
        each.chmod(0o755)
    yield folder
    subprocess.run(["chmod", "-R", "u+rwX", folder], check=False)
    subprocess.run(["rm", "-rf", folder], check=True)


@pytest.fixture(scope="session")
def compiled(scratch):
    """Gives the path of the program that is built from scripts/NAME.c."""
    def program(name):
        built = scratch / name
        if not built.exists():
            subprocess.run(["cc", "-pthread", "-o", built, SCRIPTS / f"{name}.c"], check=True)
            built.chmod(0o755)
        return str(built)
    return program


def make_machine(request, who, abi, variant=None):
    scratch = request.getfixturevalue("scratch")
    machine = Machine(Path(tempfile.mkdtemp(dir=scratch)), scratch / "bin", who == "root", abi)
    request.addfinalizer(machine.end)
    machine.refuses_protected = bool(request.node.get_closest_marker("refusing"))
    if variant == "landlock":
        machine.backend = variant
    elif variant == "podman":
        if "started_network" in request.fixturenames:
            request.getfixturevalue("started_network").move_in(machine)
        request.addfinalizer(use_podman_backend(machine).end)
    elif variant:
        machine.use_guard(variant)
    if who == "daemon":
        if "started_network" in request.fixturenames:
            request.getfixturevalue("started_network").move_in(machine)
        daemon = Daemon(machine)
        request.addfinalizer(daemon.end)
        request.addfinalizer(daemon.start().check_that_it_hosted_every_run)
    return machine


def with_folder(argument):
    """A test file can go by its bare name, as it does in the manual."""
    name = argument.partition("::")[0]
    return str(TEST_FILES[name].parent / argument) if name in TEST_FILES else argument


def pytest_configure(config):
    config.args = [with_folder(each) for each in config.args]
    # In a background job, or under nohup, every program that the tests start would ignore these.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    config.addinivalue_line("markers", "also_with_mounts: `box` takes the setups without the broker too")
    config.addinivalue_line("markers", "also_with_landlock: `user` takes that backend too")
    config.addinivalue_line("markers", "refusing: `cordon run` gets --protected refuse; workspace/ has what is held")
    config.addinivalue_line("markers", "needs_namespaces: test_landlock.py has what that backend does instead")


def pytest_generate_tests(metafunc):
    marked = metafunc.definition.get_closest_marker
    uses_flags = "user" in metafunc.fixturenames and "unstarted_daemon" not in metafunc.fixturenames
    if uses_flags and marked("also_with_landlock") and not marked("needs_namespaces"):
        metafunc.parametrize("user", [None, "landlock"], ids=["bwrap", "landlock"], indirect=True)
    if "box" in metafunc.fixturenames:
        more = WITHOUT_BROKER if marked("also_with_mounts") else []
        if not marked("needs_namespaces"):
            more = more + WITH_LANDLOCK
        metafunc.parametrize("box", WITH_BWRAP + more, ids=label, indirect=True)


@pytest.fixture
def box(request):
    """For guarantees: as a user and as root, on each Landlock ABI that differs, through cordond, and on each
    backend that needs no image."""
    return make_machine(request, *request.param)


@pytest.fixture(params=SOME_SETUPS, ids=label)
def slow_box(request):
    return make_machine(request, *request.param)


@pytest.fixture(params=EACH_BACKEND, ids=label)
def anywhere(request):
    return make_machine(request, *request.param)


@pytest.fixture(params=EACH_BACKEND[:2], ids=label)
def native(request):
    """On each backend that runs the host's programs."""
    return make_machine(request, *request.param)


@pytest.fixture(params=WITHOUT_BROKER, ids=label)
def mounts(request):
    """For what only the fallback does."""
    return make_machine(request, *request.param)


@pytest.fixture(params=[("user", None), THROUGH_DAEMON], ids=label)
def either(request):
    """For what must be the same with and without the daemon."""
    return make_machine(request, *request.param)


@pytest.fixture
def user(request):
    """For what depends on neither identity nor kernel."""
    return make_machine(request, "user", None, getattr(request, "param", None))


@pytest.fixture
def probe(user, compiled):
    probe = Probe(user, compiled("probe"))
    yield probe
    probe.end()


@pytest.fixture(scope="session")
def started_network(scratch):
    network = Network(scratch / "network")
    yield network
    network.end()


@pytest.fixture
def net(user, started_network):
    """The private network, with `user` moved into it."""
    started_network.move_in(user)
    return started_network


@pytest.fixture
def unstarted_daemon(request, user):
    if "net" in request.fixturenames:
        request.getfixturevalue("net")
    daemon = Daemon(user)
    yield daemon
    daemon.end()


@pytest.fixture
def daemon(unstarted_daemon):
    """A running cordond, which `user` reaches through CORDON_SOCKET. With `net`, it is in the private network."""
    return unstarted_daemon.start()


@pytest.fixture
def rpc(daemon):
    return daemon.connect()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """A test spends a third of its time waiting."""
    return len(os.sched_getaffinity(0)) * 3 // 2
