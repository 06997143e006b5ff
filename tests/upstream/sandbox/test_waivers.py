"""A server runs without the sandbox only when the operator says so, and that is recorded."""

import sys

import pytest

from tests.support.hosts import said
from tests.support.world import await_port


@pytest.fixture
def no_landlock(monkeypatch):
    monkeypatch.setattr("gateway.upstream.sandbox.cell.abi", lambda: 0)
    monkeypatch.setattr("tests.support.world.WAIVER", ())


@pytest.mark.usefixtures("no_landlock")
def test_where_there_is_no_sandbox_a_server_starts_only_with_a_waiver(world):
    server = world.scripted()
    world.write_policy({"one": server.entry()})
    assert "--no-sandbox" in world.run("pin", "--yes", status=2).stderr
    assert server.heard() == []
    world.run("pin", "--yes", "--no-sandbox")
    world.write_policy({"one": server.entry(sandbox=False)})
    world.run("pin", "--check")


def test_each_waiver_is_in_the_audit_trail(world):
    servers = {
        "one": world.scripted("one").entry(),
        "two": world.scripted("two").entry(sandbox=False),
    }
    servers["two"]["prefix"] = "two_"
    world.write_policy(servers)
    world.run("pin", "--yes")
    serve = [sys.executable, "-m", "gateway", "serve", "--no-sandbox", "--port", str(world.port)]
    await_port(world.port, world.spawn(serve))
    assert said(world.host().call("read")) == {}
    [loaded] = [r["detail"] for r in world.policy_events("loaded")]
    assert loaded["unsandboxed"] == {"one": "--no-sandbox", "two": "sandbox: false"}


def test_the_option_is_for_loopback_only(world):
    refused = world.run("serve", "--no-sandbox", "--host", "0.0.0.0", status=2)
    assert "loopback" in refused.stderr
