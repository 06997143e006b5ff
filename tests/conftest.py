from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.world import World

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def world(tmp_path):
    with closing(World(tmp_path)) as world:
        yield world


@pytest.fixture(scope="module")
def module_world(tmp_path_factory):
    """For tests that can share one gateway, since each start costs a second."""
    with closing(World(tmp_path_factory.mktemp("world"))) as world:
        yield world


@pytest.fixture
def anyio_backend():
    return "asyncio"


def pytest_configure(config):
    World.forks = config.getoption("markexpr").startswith("not ")


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="the folder of real catalogues and schemas")


@pytest.fixture(scope="session")
def data(request):
    """Other people's files, which only the tests under external/ read."""
    folder = request.config.getoption("--data")
    assert folder and folder.is_dir(), "pass --data=FOLDER"
    return folder.resolve()
