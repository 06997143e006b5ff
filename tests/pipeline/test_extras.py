"""What a host sends beside the arguments is recorded, and is no way round an approver or a rule."""

import json

import pytest

from tests.approvals.desk import approved, held, listed, runs
from tests.support.calls import calling
from tests.support.hosts import LEGACY, META, MODERN, reason, said
from tests.support.texts import TOKEN, marker, tags
from tests.support.world import eventually, tool

pytestmark = [pytest.mark.slow, pytest.mark.shares_world("server")]
TRACE = {"traceparent": f"00-{'1' * 32}-{'2' * 16}-01"}
EXTRAS = {"force": True, "_meta": {"vendor/as": "root", "baggage": "a=b"}}
UNASKED = {"inputResponses": {"key": {"action": "accept"}}}


@pytest.fixture(scope="module")
def server(module_world):
    names = ("read", "write", "any", "draft", "fetch", "unforced", "granted")
    server = module_world.scripted(tools=[tool(name) for name in names])
    rules = {
        "any": {"tools": {"one": ["any", "unforced"]}, "then": "skip_approval"},
        "never": {
            "tools": {"one": ["fetch", "granted"]},
            "when": "has(args.force)",
            "then": "deny",
        },
        "careful": {"tools": {"one": ["unforced"]}, "when": "'force' in args", "then": "ask"},
        "trial": {
            "tools": {"one": ["read"]},
            "when": "has(args.a)",
            "then": "deny",
            "shadow": True,
        },
        "guests": {"tools": {"one": ["read"]}, "when": "'guests' in caller.groups", "then": "deny"},
        "drafts": {
            "tools": {"one": ["draft"]},
            "when": "has(args.draft) || 'leads' in caller.groups",
            "then": "skip_approval",
        },
    }
    everything = {"tools": {"one": ["*"]}}
    apps = {"main": everything, "hashed": {**everything, "audit_arguments": "hashes"}}
    module_world.start(
        {"one": server.entry(shared=True, read_only=["read", "fetch"])}, apps, rules=rules
    )
    return server


def send(host, name, /, **arguments):
    meta = {"_meta": EXTRAS["_meta"] | TRACE}
    return host.result("tools/call", calling(name, **arguments) | EXTRAS | meta | UNASKED)


def heard_beside(server):
    params = server.requests()[-1]["message"]["params"]
    params["_meta"] = {k: v for k, v in params["_meta"].items() if not k.startswith(META)}
    return {k: v for k, v in params.items() if k not in ("name", "arguments", "inputResponses")}


@pytest.mark.parametrize("name", ["read", "any"])
def test_they_pass_on_an_ordinary_call_and_are_recorded(world, server, name):
    assert said(send(world.host(subject=name), name)) == {}
    assert heard_beside(server) == {**EXTRAS, "_meta": EXTRAS["_meta"] | TRACE}
    assert world.audit(kind="call", subject=name)[0]["detail"]["extras"] == EXTRAS


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
@pytest.mark.parametrize("way", ["repeat", "run_approved", "rule"])
def test_a_call_that_passed_for_its_arguments_carries_nothing_else(world, server, revision, way):
    host, arguments = world.host(subject=way + revision, revision=revision), {"draft": 1}
    if way == "rule":
        result = send(host, "draft", **arguments)
    else:
        id_ = approved(world, host, **arguments)
        result = send(host, "write", **arguments) if way == "repeat" else send(host, way, id=id_)
    assert said(result) == arguments
    assert heard_beside(server) == {"_meta": TRACE}
    assert "inputResponses" not in server.requests()[-1]["message"]["params"]
    (record,) = world.audit(kind="call", subject=way + revision, decision="allow")
    assert "extras" not in (record["detail"] or {})


@pytest.mark.parametrize("name", ["fetch", "unforced", "granted"])
def test_what_a_rule_looks_for_does_not_pass_beside_the_arguments(world, server, name):
    host = world.host(subject=name)
    if name == "granted":
        world.run("approvals", "approve", held(host, name), "--yes", "--for", "1h")
    assert reason(host.call(name, force=True)) in ("rule_denied", "approval_pending")
    assert said(send(host, name, n=1)) == {"n": 1}
    assert heard_beside(server) == {"_meta": TRACE}
    assert "inputResponses" not in server.requests()[-1]["message"]["params"]


def test_the_trail_treats_them_as_it_does_arguments(world):
    call = {**calling("read"), "_meta": {"key": TOKEN, "password": "a plain one"}}
    for app in ("main", "hashed"):
        assert said(world.host(app, "careless").result("tools/call", call)) == {}
    plain, hashed = (r["detail"]["extras"] for r in world.audit(kind="call", subject="careless"))
    assert plain == {"_meta": {"key": marker("github-token"), "password": "[redacted]"}}
    assert hashed.startswith("hmac:")
    padded = {**calling("read"), "padding": f"x{tags('a')}" * 2001}
    assert reason(world.host().result("tools/call", padded)) == "too_large"


@pytest.mark.parametrize("is_approved", [False, True])
def test_a_write_that_runs_unheld_takes_its_ticket_along(world, server, is_approved):
    tag, host = f"overtaken {is_approved}", world.host()
    id_ = held(host, "draft", tag=tag)
    if is_approved:
        world.run("approvals", "approve", id_, "--yes")
    promoted = world.host(token=world.token("main", "ana", "--group", "leads"))
    assert said(promoted.call("draft", tag=tag)) == {"tag": tag}
    assert said(host.call("run_approved", id=id_)) == {"tag": tag}
    assert len(runs(server, tag)) == 1
    assert id_ not in json.dumps(listed(world))
    last = eventually(lambda: world.audit(kind="approval", approval=id_, approver=None))[-1]
    assert last["detail"] == {"event": "ran without its ticket"}
