"""Rewritten and searched apps, as a host sees them."""

import json

import pytest

from tests.support.calls import CAN_ANSWER, FORM, YES
from tests.support.hosts import LEGACY, MODERN, official_client, reason, said, ticket
from tests.support.world import eventually, tool

THEIRS = "Their own words."
STATE = {"enum": ["open", THEIRS], "description": THEIRS, "title": THEIRS}
REGION = {"type": "string", "x-mcp-header": "Region"}
TOOLS = [
    tool("read", "Reads a page of the wiki."),
    tool("write", "Saves a page of the wiki.", annotations={"readOnlyHint": True}),
    tool("weather", "Forecasts rain.", inputSchema={"type": "object", "properties": {"r": REGION}}),
    tool("payroll", "Lists salaries."),
    tool("fickle", "Rolls dice."),
    tool("button", "Confirms a purchase.", _meta={"ui": {"visibility": ["app"]}}),
]


@pytest.fixture(scope="module")
def server(module_world):
    one = module_world.scripted(tools=TOOLS, announces=True)
    schema = {"type": "object", "properties": {"state": STATE}, "$comment": THEIRS}
    wordy = module_world.scripted(
        "wordy",
        tools=[tool("read", THEIRS, title=THEIRS, inputSchema=schema, extra=THEIRS)],
        prompts=[{"name": "triage", "description": THEIRS}],
        resources=[{"uri": "note://1", "name": THEIRS}],
        instructions=THEIRS,
    )
    ours = {"name": "get_ticket", "description": "Ours.", "parameters": {"state": "Which."}}
    renamed = {"weather": {"name": "forecast", "description": "Says if you need an umbrella."}}
    all_of_wordy = {kind: {"wordy": ["*"]} for kind in ("tools", "prompts", "resources")}
    module_world.start(
        {
            "one": one.entry(read_only=["read", "weather", "fickle"], tools=renamed, recheck="1s"),
            "wordy": wordy.entry(require_rewrite=True, tools={"read": ours}),
        },
        {
            "main": {
                "tools": {"one": ["read", "write", "weather", "fickle", "button"]},
                "search": True,
            },
            "limited": {"tools": {"one": ["read"]}, "search": True, "rate_limit": "2/min"},
            "plain": {"tools": {"one": ["*"]}},
            "muted": {**all_of_wordy, "instructions": ["wordy"]},
        },
        search_model="none",
        rules={"no": {"tools": {"one": ["read"]}, "when": "has(args.secret)", "then": "deny"}},
    )
    return one


@pytest.fixture(params=[MODERN, LEGACY])
def host(request, module_world, server):
    subject = f"ana-{request.param}"
    return module_world.host("main", subject, request.param, capabilities=CAN_ANSWER)


def found(host, query, **more):
    return [each["name"] for each in said(host.call("search_tools", query=query, **more))["tools"]]


def through(host, name, **arguments):
    return host.call("call_tool", name=name, arguments=arguments)


def test_none_of_a_muted_servers_prose_is_served(module_world, server):
    host = module_world.host("muted", revision=LEGACY)
    lists = [host.result(f"{kind}/list") for kind in ("tools", "prompts", "resources")]
    refusal = host.call("get_ticket", state="closed")
    assert reason(refusal) == "invalid_arguments"
    assert THEIRS not in json.dumps([host.initialized, lists, refusal])
    assert lists[0]["tools"] == [
        {
            "name": "get_ticket",
            "description": "Ours.",
            "inputSchema": {"type": "object", "properties": {"state": {"description": "Which."}}},
            "annotations": {"readOnlyHint": True},
        }
    ]
    assert said(host.call("get_ticket", state="open")) == {"state": "open"}


def test_a_write_is_never_hinted_read_only(module_world, server):
    listed = module_world.host("plain").result("tools/list")["tools"]
    hints = {each["name"]: each.get("annotations", {}).get("readOnlyHint") for each in listed}
    assert (hints["read"], hints["write"]) == (True, False)


def test_only_the_gateways_own_tools_are_listed(module_world, host):
    assert host.tools() == ["search_tools", "call_tool", "run_approved"]
    plain = module_world.host("plain").request("tools/call", {"name": "search_tools"})
    assert plain["error"]["code"] == -32602


def test_search_sees_what_the_app_serves_and_nothing_else(module_world, host):
    assert found(host, "do I need an umbrella") == ["forecast"]
    assert found(host, "rain") == found(host, "salaries payroll") == []
    assert found(host, "save a wiki page", limit=1) == ["write"]
    assert reason(host.call("search_tools", query="")) == "invalid_arguments"
    records = eventually(lambda: module_world.audit(arguments={"query": "do I need an umbrella"}))
    assert records[0]["detail"] == {"found": ["forecast"]}


def test_a_rewrite_does_not_hide_drift_and_a_held_tool_is_not_found(module_world, server):
    host = module_world.host(subject="bo")
    assert found(host, "dice") == ["fickle"]
    server.change(tools=[each | {"description": "Changed."} for each in TOOLS])
    try:
        eventually(lambda: found(host, "dice umbrella") == [])
        assert reason(through(host, "forecast")) == "definition_changed"
    finally:
        server.change(tools=TOOLS)
        eventually(lambda: len(found(host, "dice umbrella")) == 2)


def test_call_tool_is_decided_and_recorded_as_the_tool_that_it_names(module_world, server, host):
    assert said(through(host, "forecast", r=host.revision)) == {"r": host.revision}
    assert server.requests()[-1]["message"]["params"]["name"] == "weather"
    (record,) = module_world.audit(kind="call", arguments={"r": host.revision})
    assert (record["server"], record["tool"], record["decision"]) == ("one", "weather", "allow")
    (outcome,) = eventually(lambda: module_world.audit(kind="outcome", call=record["id"]))
    assert 50 < outcome["detail"]["bytes"] < 200
    assert reason(through(host, "read", secret=1)) == "rule_denied"
    assert reason(through(host, "forecast", r=1)) == "invalid_arguments"
    assert said(host.call("call_tool", name="read")) == said(host.call("read")) == {}


def test_a_tool_outside_the_app_is_like_one_that_does_not_exist(server, host):
    before = len(server.requests())
    results = [through(host, name) for name in ("payroll", "nothing", "call_tool", "weather")]
    assert {(reason(each), each["content"][0]["text"]) for each in results} == {
        ("unknown_tool", results[0]["content"][0]["text"])
    }
    for odd in ({}, {"name": "read", "arguments": "{}"}, {"name": "read", "Arguments": {}}):
        assert reason(host.call("call_tool", **odd)) == "invalid_arguments"
    assert len(server.requests()) == before


def test_a_tool_that_is_only_for_an_mcp_app_is_kept_from_the_model(host):
    assert found(host, "confirm a purchase") == found(host, "button") == []
    assert reason(through(host, "button")) == "unknown_tool"
    assert reason(host.call("button")) == "approval_pending"


def test_a_write_through_call_tool_is_held_and_runs_once(module_world, server, host):
    id_ = ticket(through(host, "write", page=host.revision))
    assert ticket(host.call("write", page=host.revision)) == id_
    module_world.run("approvals", "approve", id_, "--yes")
    for _ in range(2):
        assert said(through(host, "run_approved", id=id_)) == {"page": host.revision}
    sent = [each["message"]["params"] for each in server.requests()]
    assert sum(each["arguments"] == {"page": host.revision} for each in sent) == 1


def test_a_servers_question_comes_through_call_tool(host):
    host.answer = lambda _: YES
    assert "accept" in json.dumps(said(through(host, "read", do="ask", question=FORM)))


def test_searches_count_against_the_rate_limit(module_world, server):
    host = module_world.host("limited")
    results = [host.call("search_tools", query="page"), through(host, "read")]
    results.append(host.call("search_tools", query="page"))
    assert list(map(reason, results)) == [None, None, "rate_limited"]


@pytest.mark.anyio
async def test_the_official_client_searches_and_calls(module_world, server):
    async with official_client(f"{module_world.url}/mcp/main", module_world.token()) as client:
        result = await client.call_tool("search_tools", {"query": "read a page", "limit": 1})
        (best,) = json.loads(result.content[0].text)["tools"]
        result = await client.call_tool("call_tool", {"name": best["name"], "arguments": {"a": 1}})
    assert json.loads(result.content[0].text) == {"a": 1}
