import random

import pytest
from e2e.conftest import *  # noqa: F401,F403
from family import Family
from own_mounts import move_into_own_mounts


def pytest_addoption(parser):
    parser.addoption("--runs", type=int, default=50_000, help="runs of the load test; the kills are a 50th of it")
    parser.addoption("--seed", type=int, default=1)


@pytest.fixture
def runs(request):
    return request.config.getoption("runs")


@pytest.fixture
def dice(request):
    return random.Random(f"{request.config.getoption('seed')} {request.node.name}")


@pytest.fixture(params=["bwrap", "landlock"])
def backend(request):
    return request.param


@pytest.fixture
def family(user):
    family = Family(user)
    yield family
    family.end()


@pytest.fixture
def own_tmp(user):
    """The machine's /tmp, in which only its own sandboxes can leave anything."""
    return move_into_own_mounts(user, {"/tmp": 64 << 20}) / "tmp"
