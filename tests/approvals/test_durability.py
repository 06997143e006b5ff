"""Tickets across restarts, crashes, drift and new pins."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.approvals.desk import approved, held, runs
from tests.support.hosts import reason, said
from tests.support.world import eventually, tool


@pytest.fixture
def server(world):
    server = world.scripted()
    world.start({"one": server.entry()})
    return server


def test_tickets_survive_a_crash_and_the_call_that_it_cut_off_never_runs_again(world, server):
    host = world.host()
    waiting = held(host, tag="waiting")
    ready, done = (approved(world, host, tag=tag) for tag in ("ready", "done"))
    host.call("run_approved", id=done)
    cut = approved(world, host, tag="cut", do="hang")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(host.call, "run_approved", id=cut)
        eventually(lambda: runs(server, "cut"))
        world.gateway.kill()
        world.gateway.wait()
        assert isinstance(running.exception(), httpx2.TransportError)
    world.serve()

    assert held(host, tag="waiting") == waiting
    assert said(host.call("run_approved", id=ready)) == {"tag": "ready"}
    assert said(host.call("run_approved", id=done)) == {"tag": "done"}
    assert reason(host.call("run_approved", id=cut)) == "outcome_unknown"
    assert held(host, tag="cut", do="hang") != cut
    assert [len(runs(server, tag)) for tag in ("waiting", "ready", "done", "cut")] == [0, 1, 1, 1]


def test_drift_is_caught_just_before_the_write_and_a_new_pin_voids_the_approval(world, server):
    host = world.host()
    host.call("read")
    id_ = approved(world, host, tag="drift")
    server.change(tools=[tool("read"), tool("write", "Now it erases.")])
    assert reason(host.call("run_approved", id=id_)) == "definition_changed"
    assert world.audit(kind="drift", tool="write")

    world.stop()
    world.run("pin", "--yes")
    world.serve()
    assert reason(host.call("run_approved", id=id_)) == "definition_changed"
    assert held(host, tag="drift") != id_
    assert not runs(server, "drift")


@pytest.mark.sqlite
def test_tickets_under_other_keys_are_explained(world, server):
    id_ = held(world.host())
    (world.state / "keys.json").write_text(json.dumps({"format": 1, "secret": "00" * 32}))
    for command in (["list"], ["approve", id_, "--yes"]):
        assert "other keys" in world.run("approvals", *command, status=2).stderr
