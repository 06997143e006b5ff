"""Two gateways with nothing in common but the policy and a PostgreSQL database."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.hosts import reason, ticket
from tests.support.world import World

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def pair(tmp_path_factory, cluster):
    with closing(World(tmp_path_factory.mktemp("pair"), cluster)) as one:
        one.server = one.scripted("one", "http")
        one.start({"one": one.server.entry()})
        two = one.replica()
        two.serve()
        yield one, two


def test_one_approval_runs_once(pair):
    one, two = pair
    hosts = [world.host(subject="tia") for world in pair]
    held = [ticket(host.call("write", n=1)) for host in hosts]
    assert held[0] == held[1]
    two.run("approvals", "approve", held[0], "--yes")
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda host: host.call("write", n=1), hosts * 4))
    assert None in map(reason, results)
    assert len(one.server.requests()) == 1
    one.run("audit", "verify")
