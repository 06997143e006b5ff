"""No audit record, no call; and what the records of a running gateway hold."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.approvals.desk import approved, runs
from tests.audit import chain
from tests.identity.provider import knock
from tests.support.hosts import reason, said
from tests.support.outages import locked, unwritable
from tests.support.texts import HOSTILE
from tests.support.world import eventually

pytestmark = pytest.mark.shares_world("server")
SECRET = "the-servers-own-credential"


@pytest.fixture(scope="module")
def server(module_world):
    server = module_world.scripted()
    module_world.env["API_KEY"] = SECRET
    module_world.start({"one": server.entry(env={"API_KEY": "${API_KEY}"})})
    return server


@pytest.mark.sqlite
def test_the_server_hears_a_call_only_once_its_record_is_on_disk(world, server):
    host = world.host()
    host.call("read")
    with ThreadPoolExecutor(1) as pool:
        with locked(world):
            call = pool.submit(host.call, "read", tag="first", seconds=0.2)
            with pytest.raises(TimeoutError):
                call.result(0.5)
            assert not runs(server, "first")
        eventually(lambda: runs(server, "first"))
        assert world.audit(kind="call", arguments={"tag": "first", "seconds": 0.2})
        assert not reason(call.result())


@pytest.mark.sqlite
def test_a_locked_database_refuses_and_recovers(world, server):
    host = world.host()
    host.call("read")
    eventually(lambda: '"kind":"outcome"' in chain.exported(world)[-1])
    with locked(world):
        assert reason(host.call("read", tag="locked")) == "audit_unavailable"
    assert not runs(server, "locked")
    assert said(host.call("read", tag="locked")) == {"tag": "locked"}


@pytest.mark.sqlite
def test_an_unwritable_database_refuses_spends_no_approval_and_recovers(world, server):
    host = world.host()
    id_ = approved(world, host, tag="full")
    with unwritable(world):
        refused = [host.call("read", tag="full"), host.call("run_approved", id=id_)]
        assert [reason(result) for result in refused] == ["audit_unavailable"] * 2
        assert host.http.get(f"{world.url}/readyz").status_code == 503
    assert not runs(server, "full")
    assert said(host.call("run_approved", id=id_)) == {"tag": "full"}
    eventually(lambda: host.http.get(f"{world.url}/readyz").status_code == 200)
    for result in refused:
        late = result["_meta"]["gateway/decision"]["id"]
        eventually(lambda late=late: world.audit(id=late, reason="audit_unavailable"))
    world.run("audit", "verify")


def test_an_approved_write_leaves_its_whole_story(world):
    host = world.host(subject="bo")
    id_ = approved(world, host, tag="story")
    host.call("run_approved", id=id_)
    eventually(lambda: world.audit(kind="outcome", approval=id_))
    asked, decided, ran, ended = world.audit(approval=id_)
    (loaded,) = world.policy_events("loaded")
    assert (asked["decision"], asked["reason"]) == ("ask", "approval_pending")
    assert (decided["kind"], decided["decision"]) == ("approval", "approved")
    assert decided["approver"].startswith("operator:")
    expected = {
        "subject": "bo",
        "app": "main",
        "server": "one",
        "tool": "write",
        "reason": None,
        "arguments": {"tag": "story"},
        "decision": "allow",
        "approver": decided["approver"],
        "policy": loaded["policy"],
    }
    assert expected.items() <= ran.items()
    assert loaded["policy"]
    assert asked["time"] <= decided["time"] <= ran["time"] <= ended["time"]
    assert (ended["call"], ended["detail"]["status"]) == (ran["id"], "complete")


def test_a_refusal_names_its_record(world):
    refused = world.host().call("run_approved", id="nope")["_meta"]["gateway/decision"]
    (record,) = json.loads(world.run("audit", "list", "--id", refused["id"], "--json").stdout)
    assert (record["decision"], record["reason"]) == ("deny", refused["reason"])


def test_secrets_tokens_and_results_are_written_nowhere(world):
    host, password = world.host(), "the-callers-password"
    arguments = {"password": password, "nested": [{"text": f"a {SECRET} b"}], SECRET: 1}
    assert said(host.call("read", do="environment"))["API_KEY"].endswith("gateway-credential]]")
    host.call("read", do="stderr", text=SECRET)
    host.request("tools/call", {"name": SECRET, "arguments": arguments})
    host.call("run_approved", id=approved(world, host, **arguments))
    forged = host.token[:-4] + "AAAA"
    assert knock(world, forged).status_code == 401
    eventually(lambda: world.audit(kind="auth"))
    written = world.stored() + world.log().encode()
    written += b"".join(path.read_bytes() for path in world.state.iterdir() if path.is_file())
    assert b"a [redacted] b" in written
    for secret in (SECRET, password, forged.split(".")[1], forged.split(".")[2][:-4]):
        assert secret.encode() not in written


@pytest.mark.parametrize("text", [HOSTILE, "only ASCII \x7f"], ids=["mixed", "DEL"])
def test_hostile_text_stays_text(world, text):
    world.host(revision="2025-11-25").request(
        "tools/call", {"name": text, "arguments": {text: text}}
    )
    for command in (["list"], ["list", "--json"], ["export"]):
        assert world.run("audit", *command, "--tool", text).stdout.replace("\n", "").isprintable()
    assert len(world.run("audit", "list", "--tool", text).stdout.splitlines()) == 2
    assert world.audit(tool=text, arguments={text: text})
    world.run("audit", "verify")
