"""npm's reference server works in full, over each of its transports, for each era of host."""

import base64
import gzip
import json
from pathlib import Path

import pytest

from tests.external.clients import drive
from tests.external.fixtures import whole
from tests.support.hosts import LEGACY, META, MODERN
from tests.support.world import await_port, free_port

HERE = Path(__file__).parent
PROGRAM = str(HERE / "node_modules/@modelcontextprotocol/server-everything/dist/index.js")
TRANSPORTS = {"stdio": None, "streamableHttp": "mcp", "sse": "sse"}
CAPABILITIES = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}
ANSWERS = {
    "roots/list": {"roots": [{"uri": "file:///marker-root"}]},
    "elicitation/create": {
        "action": "accept",
        "content": {"name": "marker-name", "interpretation": "historical"},
    },
    "sampling/createMessage": {
        "role": "assistant",
        "model": "m",
        "content": {"type": "text", "text": "marker-sample"},
    },
}
# Each tool's arguments, and something that its result holds.
CALLS = {
    "echo": ({"message": "marker"}, "Echo: marker"),
    "get-annotated-message": ({"messageType": "error", "includeImage": True}, '"priority"'),
    "get-env": ({}, "C.UTF-8"),
    "get-resource-links": ({"count": 2}, "resource_link"),
    "get-resource-reference": ({}, "demo://resource/dynamic/text/1"),
    "get-roots-list": ({}, "marker-root"),
    "get-structured-content": ({"location": "Chicago"}, "structuredContent"),
    "get-sum": ({"a": 2, "b": 40}, "42"),
    "get-tiny-image": ({}, "image/png"),
    "gzip-file-as-resource": ({"name": "a.gz", "data": "data:,marker"}, "a.gz"),
    "simulate-research-query": ({"topic": "python", "ambiguous": True}, "historical"),
    "toggle-simulated-logging": ({}, "Started"),
    "toggle-subscriber-updates": ({}, "Started"),
    "trigger-elicitation-request": ({}, "marker-name"),
    "trigger-long-running-operation": ({"duration": 0.3, "steps": 3}, "completed"),
    "trigger-sampling-request": ({"prompt": "hello"}, "marker-sample"),
    "trigger-url-elicitation": ({"url": "https://login.example/"}, "accept"),
}


@pytest.fixture(scope="module")
def world(module_world):
    servers = {}
    for transport, path in TRANSPORTS.items():
        launch = {"command": "node", "args": [PROGRAM, transport]}
        if path:
            port = free_port()
            module_world.env["PORT"] = str(port)
            command = ["env", "LANG=C.UTF-8", "node", "--import", HERE / "loopback.mjs", PROGRAM]
            await_port(port, module_world.spawn([*command, transport]))
            launch = {"url": f"http://127.0.0.1:{port}/{path}"}
        servers[transport] = launch | {"labels": [], "read_only": ["*"], "may_ask": [*CAPABILITIES]}
    module_world.start(servers, {name: whole(name) for name in servers})
    return module_world


@pytest.fixture(params=TRANSPORTS)
def app(request):
    return request.param


@pytest.fixture(params=[MODERN, LEGACY])
def host(request, world, app):
    options = {"capabilities": CAPABILITIES, "answer": lambda question: ANSWERS[question["method"]]}
    return world.host(app, request.node.name, request.param, **options)


def test_every_tool_works(host):
    assert host.tools() == list(CALLS)
    meta = {
        "progressToken": "p",
        **({META + "logLevel": "debug"} if host.revision == MODERN else {}),
    }
    for name, (arguments, expected) in CALLS.items():
        params = {"name": name, "arguments": arguments, "_meta": meta}
        if name == "simulate-research-query" and host.revision == LEGACY:
            assert host.request("tools/call", params)["error"]["code"] == -32601
            task = host.result("tools/call", {**params, "task": {}})["task"]
            result = host.result("tasks/result", {"taskId": task["taskId"]})
        else:
            result = host.result("tools/call", params)
        assert not result.get("isError") and expected in json.dumps(result), (name, result)
    methods = [each["method"] for each in host.notifications]
    assert methods.count("notifications/progress") == 3
    assert "notifications/message" in methods

    (made,) = (r["uri"] for r in host.result("resources/list")["resources"] if "a.gz" in r["uri"])
    blob = host.result("resources/read", {"uri": made})["contents"][0]["blob"]
    assert gzip.decompress(base64.b64decode(blob)) == b"marker"


def test_prompts_resources_completion_and_subscriptions_work(host):
    described = host.result("server/discover") if host.revision == MODERN else host.initialized
    assert "Everything Server" in described["instructions"]
    given = {
        "city": "Oslo",
        "department": "Sales",
        "name": "Eve",
        "resourceType": "Text",
        "resourceId": "1",
    }
    prompts = host.result("prompts/list")["prompts"]
    assert len(prompts) == 4
    for prompt in prompts:
        arguments = {
            a["name"]: given[a["name"]] for a in prompt.get("arguments", []) if a["required"]
        }
        assert host.result("prompts/get", {"name": prompt["name"], "arguments": arguments})[
            "messages"
        ]

    uris = [resource["uri"] for resource in host.result("resources/list")["resources"]]
    templates = host.result("resources/templates/list")["resourceTemplates"]
    assert (len(uris), len(templates)) == (7, 2)
    for uri in uris + [each["uriTemplate"].replace("{resourceId}", "3") for each in templates]:
        assert host.result("resources/read", {"uri": uri})["contents"][0]["uri"] == uri

    reference = {"type": "ref/prompt", "name": "completable-prompt"}
    completing = {"ref": reference, "argument": {"name": "department", "value": "Eng"}}
    assert host.result("completion/complete", completing)["completion"]["values"] == ["Engineering"]

    wanted = {"notifications": {"resourceSubscriptions": uris[:1]}}
    listen = host.message("subscriptions/listen", wanted) if host.revision == MODERN else None
    with host.stream(listen) as stream:
        if not listen:
            host.result("resources/subscribe", {"uri": uris[0]})
        host.call("toggle-subscriber-updates")
        updates = (each for each in stream if each["method"] == "notifications/resources/updated")
        assert next(updates)["params"]["uri"] == uris[0]


def test_a_legacy_host_runs_the_research_as_a_task(world):
    host = world.host("stdio", revision=LEGACY)
    params = {"name": "simulate-research-query", "arguments": {"topic": "marker"}, "task": {}}
    handle = {"taskId": host.result("tools/call", params)["task"]["taskId"]}
    assert host.result("tasks/get", handle)["status"] == "working"
    assert "marker" in host.result("tasks/result", handle)["content"][0]["text"]


def test_a_real_client_runs_the_research_as_a_task_or_is_told_to(world):
    job = f"{world.url}/mcp/stdio", world.token("stdio", "real"), "simulate-research-query"
    assert "marker" in drive("inspector", *job, {"topic": "marker"})["text"]
    assert world.audit(kind="call", subject="real", method="tasks/result")
    with pytest.raises(RuntimeError, match="Call this tool with `task`"):
        drive("python-sdk-1", *job, {"topic": "marker"})
