"""Each server's era is found out, however it meets a request that it does not know."""

import json

import pytest

from tests.support.hosts import LEGACY, MODERN, reason, said
from tests.support.world import eventually, tool

ERROR = json.dumps({"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": "No"}})


def pinned_tools(world):
    return list(json.loads((world.policies / "pins/one.json").read_text())["tools"])


@pytest.mark.parametrize(
    ("transport", "script"),
    [
        ("http", {"http": {"server/discover": {"status": 400, "body": ERROR}}}),
        ("http", {"http": {"server/discover": {"status": 404}}}),
        ("http", {"http": {"server/discover": {"status": 500}}}),
        ("stdio", {"exits_on_probe": True}),
        ("stdio", {"ignores": ["server/discover"]}),
        ("stdio", {"era": MODERN, "start_seconds": 0.5}),
    ],
)
def test_the_era_is_detected(world, monkeypatch, transport, script):
    monkeypatch.setattr("gateway.upstream.dialer._PATIENCE_SECONDS", 0.3)
    world.write_policy(
        {"one": world.scripted("one", transport, **{"era": LEGACY, **script}).entry()}
    )
    world.run("pin", "--yes")
    assert pinned_tools(world) == ["read", "write"]


@pytest.mark.parametrize("script", [{}, {"last_cursor": "2"}, {"last_cursor": ""}])
def test_every_page_is_read_once_even_when_the_cursor_loops(world, script):
    names = ["a", "b", "c", "d", "e"]
    server = world.scripted(tools=[tool(name) for name in names], page_size=2, **script)
    world.write_policy({"one": server.entry()})
    world.run("pin", "--yes")
    assert pinned_tools(world) == names


def test_credentials_do_not_follow_an_endpoint_to_another_origin(world):
    other = world.scripted("other", "http")
    server = world.scripted("one", "sse", era="2024-11-05", endpoint=other.launch["url"])
    world.write_policy({"one": server.entry()})
    assert "elsewhere" in world.run("pin", "--yes", status=2).stderr
    assert other.heard() == []


def test_an_endpoint_without_a_host_is_refused_in_words(world):
    server = world.scripted("one", "sse", era="2024-11-05", endpoint="http://[::1]@")
    world.write_policy({"one": server.entry()})
    assert "elsewhere" in world.run("pin", "--yes", status=2).stderr


def test_a_server_that_changes_era_is_probed_again(world):
    server = world.scripted(transport="http")
    world.start({"one": server.entry()})
    host = world.host()
    assert said(host.call("read")) == {}
    server.change(era=LEGACY, http={"tools/call": {"status": 400}})
    assert reason(host.call("read")) == "outcome_unknown"
    server.change(http={})
    eventually(lambda: server.requests("initialize"))
    assert said(host.call("read")) == {}
