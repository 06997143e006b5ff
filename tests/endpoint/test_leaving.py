"""A modern host that hangs up cancels its call at once, whatever step that has reached."""

import json
import sqlite3
import time
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection

import pytest

from tests.approvals.desk import approved, held, runs
from tests.audit.siem import receiving
from tests.support.calls import calling
from tests.support.hosts import said
from tests.support.outages import unwritable
from tests.support.world import eventually

pytestmark = [pytest.mark.slow, pytest.mark.sqlite, pytest.mark.shares_world("server")]


@pytest.fixture(scope="module")
def hook():
    with receiving() as hook:
        yield hook


@pytest.fixture(scope="module")
def server(module_world, hook):
    server = module_world.scripted(transport="http")
    module_world.env |= {"HOOK": hook.url, "HOOK_SECRET": "a long secret in plain words"}
    notify = [{"webhook": "${HOOK}", "secret": "${HOOK_SECRET}"}]
    rival = module_world.scripted("rival", "http")
    servers = {"one": server.entry(labels=["private"]), "rival": rival.entry()}
    apps = {"main": {"tools": {"one": ["*"]}}, "rival": {"tools": {"rival": ["*"]}}}
    apps["metered"] = {**apps["main"], "rate_limit": "1/h"}
    forbid = {"apart": {"servers": ["one", "rival"]}}
    module_world.start(servers, apps, notify=notify, forbid=forbid)
    module_world.host().call("read")
    return server


@contextmanager
def slow_disk(world):
    with closing(sqlite3.connect(world.state / "gateway.db")) as database:
        database.execute("BEGIN IMMEDIATE")
        yield
        time.sleep(0.2)


def leaving(host, name, /, **arguments):
    return host.abandoned(host.message("tools/call", calling(name, **arguments)))


def touched(world, subject):
    return world.sql("SELECT member FROM exposures WHERE caller LIKE :who", who=f"%/{subject}")


def test_calls_that_wait_for_their_commit_go_nowhere_and_touch_nothing(world, server):
    # The first is being written, and the second is queued behind it.
    hosts = {name: world.host(subject=name) for name in ("first", "second")}
    with slow_disk(world):
        for host in hosts.values():
            with leaving(host, "read", tag="uncommitted"):
                time.sleep(0.2)
    for name in hosts:
        (outcome,) = eventually(lambda name=name: world.audit(kind="outcome", subject=name))
        assert (outcome["detail"]["status"], outcome["detail"]["sent"]) == ("cancelled", False)
        assert outcome["call"] == world.audit(kind="call", subject=name)[0]["id"]
        assert not touched(world, name)
    assert not runs(server, "uncommitted")


def story(world, subject):
    """The record of the call that was cancelled."""
    found = partial(world.audit, subject=subject)
    (outcome,) = eventually(lambda: [r for r in found(kind="outcome") if "sent" in r["detail"]])
    (record,) = eventually(lambda: found(kind="call", id=outcome["call"]))
    return record["decision"], record["reason"], record["arguments"]


@pytest.mark.parametrize(
    ("app", "why"), [("metered", "rate_limited"), ("rival", "forbidden_combination")]
)
def test_a_call_that_its_commit_goes_on_to_refuse_has_its_record(world, app, why):
    host = world.host(app, why)
    world.host(app, "warms").call("read")
    world.host("metered", why).call("read")
    with slow_disk(world), leaving(host, "read", tag=why):
        time.sleep(0.3)
    assert story(world, why) == ("deny", why, {"tag": why})


def test_so_has_one_whose_commit_fails(world):
    host = world.host(subject="fails")
    with unwritable(world):
        with slow_disk(world), leaving(host, "read"):
            time.sleep(0.3)
        eventually(lambda: "audit_failed" in world.log())
    assert story(world, "fails") == ("deny", "audit_unavailable", {})


def test_so_has_one_whose_grant_is_withdrawn_meanwhile(world, server):
    host = world.host(subject="granted")
    world.run("approvals", "approve", held(host), "--yes", "--for", "1h")
    listings = len(server.requests("tools/list"))
    server.change(list_seconds=0.5)
    with leaving(host, "write", tag="withdrawn") as connection:
        eventually(lambda: len(server.requests("tools/list")) > listings)
        world.sql("DELETE FROM timed_grants")
        with slow_disk(world):
            server.change(list_seconds=0)
            time.sleep(0.9)
            connection.close()
    assert story(world, "granted") == ("ask", "approval_pending", {"tag": "withdrawn"})


def test_an_approval_that_is_being_claimed_is_given_back(world, server):
    host = world.host(subject="claims")
    id_ = approved(world, host, tag="claimed")
    listings = len(server.requests("tools/list"))
    # The check of the pin comes just before the claim, and waits here until the disk is slow.
    server.change(list_seconds=0.5)
    with leaving(host, "run_approved", id=id_) as connection:
        eventually(lambda: len(server.requests("tools/list")) > listings)
        with slow_disk(world):
            server.change(list_seconds=0)
            time.sleep(0.9)
            connection.close()
    (outcome,) = eventually(lambda: world.audit(kind="outcome", subject="claims"))
    assert outcome["detail"]["sent"] is False and not touched(world, "claims")
    assert said(host.call("run_approved", id=id_)) == {"tag": "claimed"}
    assert len(runs(server, "claimed")) == 1


def test_a_ticket_that_is_being_opened_is_announced_and_recorded(world, hook):
    host = world.host(subject="opens")
    counting = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1e7)"
    world.sql(f"CREATE VIEW long AS {counting} SELECT count(*) FROM n")
    world.sql("CREATE TRIGGER slow AFTER INSERT ON tickets BEGIN SELECT * FROM long; END")
    with leaving(host, "write", tag="opened"):
        time.sleep(0.4)
    eventually(lambda: any(b"opens" in body for _, body in hook.posts))
    world.sql("DROP TRIGGER slow")
    (record,) = eventually(lambda: world.audit(kind="call", subject="opens"))
    assert (record["decision"], record["arguments"]) == ("ask", {"tag": "opened"})


def test_one_with_a_large_body_is_missed_too(world, server):
    host = world.host(subject="large")
    message = host.message("tools/call", calling("read", do="hang", tag="large", text="x" * 70_000))

    def late_body():
        time.sleep(0.2)
        yield json.dumps(message).encode()

    with closing(HTTPConnection("127.0.0.1", world.port)) as connection:
        headers = host.headers(message, {"content-length": len(json.dumps(message))})
        connection.request("POST", "/mcp/main", late_body(), headers)
        eventually(lambda: runs(server, "large"))
    (outcome,) = eventually(lambda: world.audit(kind="outcome", subject="large"), 5)
    assert outcome["detail"]["status"] == "cancelled" and "sent" not in outcome["detail"]
