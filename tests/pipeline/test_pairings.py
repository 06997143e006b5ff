"""Every era of host reaches every era and transport of server, and loses nothing on the way."""

import pytest

from tests.support.eras import SERVERS
from tests.support.hosts import LEGACY, META, MODERN, said
from tests.support.world import tool

HOSTS = (MODERN, LEGACY, "2025-06-18", "2025-03-26")
READ = tool(
    "read",
    inputSchema={
        "type": "object",
        "properties": {"n": {"$ref": "#/$defs/big"}},
        "$defs": {"big": {"type": "integer", "maximum": 2**70, "x-invented": None}},
    },
    outputSchema={"type": "object"},
    annotations={"readOnlyHint": True, "invented": 1.5},
    invented={"deep": [None, {}]},
    _meta={"vendor/key": "value"},
)


@pytest.fixture(scope="module")
def servers(module_world):
    servers = {
        name: module_world.scripted(name, transport, era=era, tools=[READ])
        for name, (transport, era) in SERVERS.items()
    }
    module_world.start(
        {name: server.entry() for name, server in servers.items()},
        {name: {"tools": {name: ["*"]}} for name in servers},
    )
    return servers


@pytest.fixture(params=SERVERS)
def name(request, servers):
    return request.param


@pytest.fixture(params=HOSTS)
def host(request, module_world, name):
    return module_world.host(name, revision=request.param)


def test_definitions_requests_and_results_arrive_as_they_were_sent(host, servers, name):
    assert host.result("tools/list")["tools"] == [READ]

    result = {
        "content": [{"type": "text", "text": "line\u2028break 😀", "invented": None}],
        "structuredContent": {"big": 2**64 + 1, "null": None, "fraction": 0.1},
        "_meta": {"vendor/key": [1]},
        "invented": {"a": []},
    }
    arguments = {"do": "return", "result": result, "n": 2**69}
    sent = {"name": "read", "arguments": arguments, "invented": None, "_meta": {"vendor/trace": 1}}
    received = host.result("tools/call", sent)

    if host.revision == MODERN:
        assert received.pop("resultType") == "complete"
        assert received["_meta"].pop(META + "serverInfo")["name"] == "mcp-portcullis"
    assert received == result
    heard = servers[name].requests()[-1]["message"]["params"]
    heard["_meta"] = {k: v for k, v in heard["_meta"].items() if not k.startswith(META)}
    assert heard == sent


def test_a_servers_error_passes_whole(host):
    error = {"code": 4711, "message": "no", "data": {"why": None}, "invented": True}
    params = {"name": "read", "arguments": {"do": "fail", "error": error}}
    assert host.request("tools/call", params)["error"] == error


def test_progress_comes_under_the_hosts_own_token_and_stops_with_the_result(host):
    params = {"name": "read", "arguments": {"do": "progress"}, "_meta": {"progressToken": "mine"}}
    assert said(host.result("tools/call", params)) == "done"
    heard = [(n["params"]["progressToken"], n["params"]["progress"]) for n in host.notifications]
    assert heard == [("mine", 1), ("mine", 2), ("mine", 3)]
