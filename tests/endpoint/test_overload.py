"""Past its room the gateway sheds what the greediest sends, and serves everybody else."""

import json
import resource
import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.shares import Holding, Shares
from tests.support.calls import calling
from tests.support.hosts import LEGACY, reason, said
from tests.support.outages import becomes, no_file_grows
from tests.support.world import WAIVER, await_port, eventually

LISTEN = ("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
NOFILE = resource.RLIMIT_NOFILE


@pytest.fixture
def send(world):
    """Sends a request on a connection of its own, which stays open. Nothing is read."""
    with ExitStack() as stack:

        def send(host, method, params, promised=None):
            message = host.message(method, params)
            connection = stack.enter_context(closing(HTTPConnection("127.0.0.1", world.port, 30)))
            headers = host.headers(message, {"content-length": promised})
            connection.request("POST", host.url[len(world.url) :], json.dumps(message), headers)
            return connection

        send.hang_up = stack.close
        yield send


def serve(world, servers, apps=None, *, soft, hard, **options):
    world.write_policy(servers, apps)
    world.run("pin", "--yes")
    command = [sys.executable, "-m", "gateway", "serve", "--port", str(world.port), *WAIVER]
    with (world.folder / "gateway.log").open("ab") as log:
        world.gateway = world.spawn(
            ["prlimit", f"--nofile={soft}:{hard}", *command], **{"stderr": log, **options}
        )
    await_port(world.port, world.gateway)


def is_shed(response):
    return (response.status_code, response.headers.get("retry-after")) == (503, "1")


def ping(host, **more):
    return host.post(host.message("tools/list", more))


@given(st.integers(2, 50), st.lists(st.tuples(st.sampled_from("abc"), st.booleans())))
def test_shares_add_up_and_nobody_has_all(most, moves):
    shares, held = Shares(), {party: [] for party in "abc"}
    for party, takes in moves:
        if takes:
            is_owed, holding = not held[party] and shares.total < most, Holding()
            if holding.take(shares, party, most):
                held[party].append(holding)
            else:
                assert not is_owed
        elif held[party]:
            held[party].pop().give_back()
        assert sum(map(len, held.values())) == shares.total <= most
        assert max(map(len, held.values())) < most


def test_each_kind_of_room_runs_out_for_one_caller_alone(world, send):
    """With 400 descriptors there is room for 100 requests, 75 of them calls, and 160 streams."""
    stuck, well = world.scripted("stuck", "http"), world.scripted("well")
    apps = {"main": {"tools": {"well": ["*"]}}, "stuck": {"tools": {"stuck": ["*"]}}}
    serve(world, {"stuck": stuck.entry(), "well": well.entry()}, apps, soft=128, hard=400)
    ana, bo = world.host(), world.host(subject="bo")

    def others_are_served():
        assert said(bo.call("read")) == {}
        assert bo.http.get(f"{world.url}/readyz").status_code == 200
        send.hang_up()
        eventually(lambda: ping(ana, pad="x" * 8_000_000).status_code == 200)

    for _ in range(75):
        send(ana, "tools/list", {}, promised="1000")
    eventually(lambda: is_shed(ping(ana)))
    others_are_served()

    for _ in range(24):
        send(ana, "tools/list", {}, promised=str(8 * 2**20))
    eventually(lambda: is_shed(ping(ana, pad="x" * 100_000)))
    assert ping(ana).status_code == ping(bo, pad="x" * 100_000).status_code == 200
    others_are_served()

    streams = [send(ana, *LISTEN).getresponse() for _ in range(121)]
    assert [each.status for each in streams] == [200] * 120 + [503]
    assert said(ana.call("read")) == {}
    others_are_served()
    for each in streams:
        each.close()

    callers = [world.host("stuck", name) for name in "xy"]
    for caller in callers * 28:
        send(caller, "tools/call", calling("read", do="hang"))
    eventually(lambda: len(stuck.requests()) == 56)
    assert reason(callers[0].call("read")) == "rate_limited"
    others_are_served()

    limits = Path(f"/proc/{well.requests()[0]['pid']}/limits").read_text()
    assert " 128 400 files " in " ".join(limits.split()) + " "


@pytest.mark.slow
def test_by_default_one_caller_has_500_calls_and_2000_streams(world, send):
    resource.setrlimit(NOFILE, (hard := resource.getrlimit(NOFILE)[1], hard))
    serve(world, {"one": world.scripted().entry()}, soft=1024, hard=hard)
    host = world.host()
    streams = [send(host, *LISTEN).getresponse() for _ in range(2000)]
    assert {each.status for each in streams} == {200}
    calls = [send(host, "tools/call", calling("read", seconds=2)) for _ in range(500)]
    for each in calls:
        assert b'{\\"seconds\\": 2}' in each.getresponse().read()
    assert said(world.host(subject="newcomer").call("read")) == {}
    world.stop()


@pytest.mark.slow
def test_running_out_of_descriptors_is_survived(world):
    servers = {"one": world.scripted().entry()}
    world.start(servers)
    host, newcomer = world.host(), world.host(subject="bo", revision=LEGACY)
    assert said(host.call("read")) == {}
    late = world.host(subject="cy", revision=LEGACY)
    usual = resource.prlimit(world.gateway.pid, NOFILE)
    resource.prlimit(world.gateway.pid, NOFILE, (8, usual[1]))
    with ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(socket.create_connection(("127.0.0.1", world.port)))
        assert said(host.call("read", seconds=2)) == {"seconds": 2}
        assert reason(newcomer.call("read")) in (None, "upstream_unavailable")
        assert reason(late.call("read")) == "upstream_unavailable"
    resource.prlimit(world.gateway.pid, NOFILE, usual)
    becomes(world, 200)
    eventually(lambda: reason(late.call("read")) is None)
    world.write_policy(servers, {"main": {"tools": {"one": ["read"]}}})
    eventually(lambda: host.tools() == ["read"])
    world.stop()


@pytest.mark.slow
@pytest.mark.sqlite
def test_refusals_that_wait_for_the_database_are_bounded(world):
    world.start({"one": world.scripted().entry()})
    host = world.host()
    assert said(host.call("read")) == {}
    with no_file_grows(world):
        message = host.message("tools/call", calling("read", pad="x " * 3_500_000))
        replies = [host.post(message) for _ in range(12)]
    assert reason(replies[0].json()["result"]) == "audit_unavailable"
    assert is_shed(replies[-1])
    assert replies[-1].json()["error"]["data"] == {"reason": "audit_unavailable"}
    becomes(world, 200)
    assert said(host.call("read")) == {}


@pytest.mark.slow
@pytest.mark.parametrize("log", ["unread", "closed", "full"])
def test_a_log_that_takes_no_lines_stops_nothing(world, log):
    with Path("/dev/full").open("wb") as full:
        stderr = full if log == "full" else subprocess.PIPE
        serve(world, {"one": world.scripted().entry()}, soft=1024, hard=1024, stderr=stderr)
    with world.gateway.stderr or ExitStack() as pipe:
        if log == "closed":
            pipe.close()
        host = world.host()
        # More than a pipe holds.
        noise = {"do": "stderr", "text": "word " * 700 + "\n", "times": 90}
        assert said(host.call("read", **noise)) == "written"
        assert said(host.call("read", seconds=0.5)) == {"seconds": 0.5}
        world.stop()
