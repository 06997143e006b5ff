"""/readyz follows the database in both directions, with no call to tell it."""

import resource
from contextlib import contextmanager

import httpx2
import pytest

from tests.support.hosts import LEGACY, MODERN, reason
from tests.support.world import eventually


def becomes(world, status):
    eventually(lambda: httpx2.get(f"{world.url}/readyz", trust_env=False).status_code == status)


@contextmanager
def no_file_grows(world):
    """Its log is a file too."""
    usual = resource.prlimit(world.gateway.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(world.gateway.pid, resource.RLIMIT_FSIZE, (1, usual[1]))
    yield
    resource.prlimit(world.gateway.pid, resource.RLIMIT_FSIZE, usual)


@contextmanager
def stopped(world):
    world.cluster.stop()
    yield
    world.cluster.start()


@pytest.mark.parametrize(
    ("which", "outage"),
    [
        pytest.param("world", no_file_grows, marks=pytest.mark.sqlite),
        pytest.param("postgres_world", stopped, marks=pytest.mark.slow),
    ],
)
def test_an_outage_shows_without_a_call_refuses_calls_and_passes(request, which, outage):
    world = request.getfixturevalue(which)
    server = world.scripted()
    world.start({"one": server.entry()})
    hosts = [world.host(revision=revision) for revision in (MODERN, LEGACY)]
    becomes(world, 200)
    with outage(world):
        becomes(world, 503)
    becomes(world, 200)

    with outage(world):
        assert {reason(host.call("read")) for host in hosts} == {"audit_unavailable"}
        becomes(world, 503)
    assert not server.requests()
    becomes(world, 200)
    assert {reason(host.call("read")) for host in hosts} == {None}
    world.run("audit", "verify")
