from contextlib import closing

import pytest

from tests.console.office import Office
from tests.support.world import World


@pytest.fixture(scope="session")
def office(tmp_path_factory, chosen_cluster):
    """One gateway for all these tests, each of which has people of its own."""
    folder = tmp_path_factory.mktemp("office")
    with closing(World(folder, chosen_cluster)) as world, closing(Office(world)) as it:
        yield it
        assert "request_failed" not in world.log()


@pytest.fixture(scope="session")
def auditor(office):
    person = office.person("auditors")
    person.open(office.console)
    return person
