import signal
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

from tests.config.folder import Folder
from tests.support.world import World

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def cluster():
    """PostgreSQL, for this run alone. A test that uses it is `slow`, or under external/."""
    from tests.support.postgres import Cluster

    with closing(Cluster()) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def chosen_cluster(request):
    return request.getfixturevalue("cluster") if request.config.getoption("--postgres") else None


@pytest.fixture
def world(request, tmp_path, chosen_cluster):
    """The test's own, unless it is marked `shares_world`."""
    if marker := request.node.get_closest_marker("shares_world"):
        request.getfixturevalue(*marker.args)
        yield request.getfixturevalue("module_world")
    else:
        with closing(World(tmp_path, chosen_cluster)) as world:
            yield world


@pytest.fixture(scope="module")
def module_world(tmp_path_factory, chosen_cluster):
    """For tests that can share one gateway, since each start costs a second."""
    with closing(World(tmp_path_factory.mktemp("world"), chosen_cluster)) as world:
        yield world


@pytest.fixture
def postgres_world(tmp_path, cluster):
    """On PostgreSQL, with or without --postgres."""
    with closing(World(tmp_path, cluster)) as world:
        yield world


@pytest.fixture
def folder(tmp_path):
    """The servers `wiki` and `web` are pinned, each with the tools `read` and `write`."""
    folder = Folder(tmp_path)
    folder.pin("wiki", prompts=["triage"], resources=["doc://a/1"])
    folder.pin("web", prompts=["triage"], resources=["doc://a/1"])
    return folder


@pytest.fixture
def anyio_backend():
    return "asyncio"


def pytest_configure(config):
    # A shell ignores Ctrl-C for what it runs in the background, and children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    World.forks = config.getoption("markexpr").startswith("not ")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--postgres"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("sqlite")])
        items[:] = [item for item in items if not item.get_closest_marker("sqlite")]


def pytest_addoption(parser):
    parser.addoption(
        "--postgres", action="store_true", help="give each world a PostgreSQL database"
    )
    parser.addoption("--data", type=Path, help="the folder of real catalogues and schemas")


@pytest.fixture(scope="session")
def data(request):
    """Other people's files, which only the tests under external/ read."""
    folder = request.config.getoption("--data")
    assert folder and folder.is_dir(), "pass --data=FOLDER"
    return folder.resolve()
