"""/readyz follows the database in both directions, with no call to tell it."""

import sys
from contextlib import contextmanager

import pytest

from tests.support.hosts import LEGACY, MODERN, reason
from tests.support.outages import becomes, no_file_grows
from tests.support.world import WAIVER, await_port, eventually


@contextmanager
def moved(world):
    aside = world.place.rename(world.folder / "aside")
    yield
    aside.rename(world.place)


@contextmanager
def stopped(world):
    world.cluster.stop()
    yield
    world.cluster.start()


@pytest.mark.parametrize(
    ("which", "outage"),
    [
        pytest.param("world", no_file_grows, marks=pytest.mark.sqlite),
        pytest.param("world", moved, marks=[pytest.mark.sqlite, pytest.mark.slow]),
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


@pytest.mark.slow
def test_a_long_outage_gives_every_token_and_session_the_same_reason(postgres_world):
    world = postgres_world
    server = world.scripted()
    world.start({"one": server.entry()})
    known = [world.host(revision=revision) for revision in (MODERN, LEGACY)]
    fresh = world.host(subject="bo")
    world.stop()
    # A new process has no session or token in memory. This one distrusts its revocations sooner.
    code = "from gateway.identity import verifier as v; v._REVOCATIONS_TRUSTED_SECONDS = 3"
    command = [sys.executable, "-c", f"{code}; from gateway.cli import main; main()", "serve"]
    world.gateway = world.spawn([*command, "--port", str(world.port), *WAIVER])
    await_port(world.port, world.gateway)
    assert reason(known[0].call("read")) is None
    with stopped(world):
        assert {reason(host.call("read")) for host in known} == {"audit_unavailable"}
        listing = known[0].message("tools/list")
        eventually(lambda: known[0].post(listing).status_code == 503)
        assert known[0].post(listing).json()["error"]["data"] == {"reason": "audit_unavailable"}
        refused = [host.call("read") for host in (*known, fresh)]
    assert {reason(each) for each in refused} == {"audit_unavailable"}
    assert len(server.requests()) == 1
    becomes(world, 200)
    eventually(lambda: fresh.post(listing).status_code == 200)
    assert {reason(host.call("read")) for host in (*known, fresh)} == {None}
    assert world.audit(id=refused[-1]["_meta"]["gateway/decision"]["id"])
