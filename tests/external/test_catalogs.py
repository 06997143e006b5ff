"""Real catalogues arrive as they were sent, and what the gateway emits fits each revision."""

import json

import jsonschema_rs
import pytest

from tests.support.hosts import LEGACY, META, MODERN
from tests.support.world import tool

HOSTS = (MODERN, LEGACY, "2025-06-18", "2025-03-26")
ERAS = {"modern": MODERN, "legacy": LEGACY}
LISTS = {
    "tools/list": ("tools", "name", "ListToolsResult"),
    "prompts/list": ("prompts", "name", "ListPromptsResult"),
    "resources/list": ("resources", "uri", "ListResourcesResult"),
    "resources/templates/list": ("resourceTemplates", "uriTemplate", "ListResourceTemplatesResult"),
}
QUESTIONS = [
    {"method": "roots/list", "params": {}},
    {"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 1}},
]
FORM = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}
URL = {"message": "Sign in", "mode": "url", "url": "https://login.example/"}
ELICITATIONS = {MODERN: [FORM, URL], LEGACY: [FORM, URL], "2025-06-18": [FORM], "2025-03-26": []}


def is_hinted(tool):
    return tool["name"] == "read" or tool.get("annotations", {}).get("readOnlyHint")


@pytest.fixture(scope="module")
def catalogs(data):
    return {path.stem: json.loads(path.read_bytes()) for path in (data / "catalogs").glob("*.json")}


@pytest.fixture(scope="module")
def world(module_world, catalogs):
    servers, apps = {}, {}
    own = {
        "tools": [tool("read"), tool("write")],
        "prompts": [{"name": "triage"}],
        "resources": [{"uri": "note://1", "name": "one"}],
    }
    for name, catalog in {**catalogs, "own": own}.items():
        script = {member: catalog.get(member, []) for member, _, _ in LISTS.values()}
        for label, era in ERAS.items():
            key = f"{label}-{name}"
            entry = module_world.scripted(key, era=era, page_size=40, **script).entry(shared=True)
            # Where the policy agrees with a server's hints, they are not rewritten either.
            entry["read_only"] = [each["name"] for each in script["tools"] if is_hinted(each)]
            servers[key] = entry | {"may_ask": ["elicitation", "sampling", "roots"]}
            apps[key] = {kind: {key: ["*"]} for kind in ("tools", "prompts", "resources")}
    module_world.start(servers, apps)
    return module_world


@pytest.fixture(scope="module", params=HOSTS)
def revision(request):
    return request.param


@pytest.fixture(scope="module")
def conform(data, revision):
    schema = json.loads((data / "schemas" / f"{revision}.json").read_bytes())
    folder = "$defs" if "$defs" in schema else "definitions"

    def conform(value, name):
        jsonschema_rs.validate({**schema, "$ref": f"#/{folder}/{name}"}, value, offline=True)
        return value

    return conform


@pytest.mark.parametrize("era", ERAS)
def test_every_definition_arrives_as_it_was_sent(world, catalogs, conform, revision, era):
    assert sum(len(catalog["tools"]) for catalog in catalogs.values()) > 400
    for name, catalog in catalogs.items():
        host = world.host(f"{era}-{name}", revision=revision)
        for method, (member, key, definition) in LISTS.items():
            served = conform(host.result(method), definition)[member]
            theirs = [entry for entry in served if entry[key] != "run_approved"]
            assert theirs == sorted(catalog[member], key=lambda entry: entry[key]), name


@pytest.mark.parametrize("era", ERAS)
def test_every_kind_of_message_fits_the_hosts_revision(world, conform, revision, era):
    asked = []

    def answer(question):
        asked.append(conform(question, "InputRequest" if revision == MODERN else "ServerRequest"))
        return {"action": "cancel"}

    capabilities = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}
    host = world.host(f"{era}-own", revision=revision, capabilities=capabilities, answer=answer)

    def check(method, params, definition):
        reply = conform(host.request(method, params), "JSONRPCMessage")
        return conform(reply["result"], definition) if definition else reply["error"]

    def call(name="read", **arguments):
        meta = {"progressToken": 1, **({META + "logLevel": "info"} if revision == MODERN else {})}
        check("tools/call", {"name": name, "arguments": arguments, "_meta": meta}, "CallToolResult")

    if revision == MODERN:
        check("server/discover", {}, "DiscoverResult")
        wanted = {
            "notifications": {"toolsListChanged": True, "resourceSubscriptions": ["note://1"]}
        }
        with host.stream(host.message("subscriptions/listen", wanted)) as stream:
            conform(next(stream), "SubscriptionsAcknowledgedNotification")
        waiting = {"name": "read", "arguments": {"do": "ask", "question": QUESTIONS[0]}}
        conform(
            host.post(host.message("tools/call", waiting)).json()["result"], "InputRequiredResult"
        )
    else:
        conform(host.initialized, "InitializeResult")
    link = {"type": "resource_link", "uri": "note://1", "name": "one"}
    call(do="return", result={"content": [link], "structuredContent": [1]})
    call(do="progress")
    call(do="log")
    call("write")
    elicitations = [{"method": "elicitation/create", "params": p} for p in ELICITATIONS[revision]]
    for question in QUESTIONS + elicitations:
        call(do="ask", question=question)
    check("prompts/get", {"name": "triage"}, "GetPromptResult")
    check("resources/read", {"uri": "note://1"}, "ReadResourceResult")
    completing = {
        "ref": {"type": "ref/prompt", "name": "triage"},
        "argument": {"name": "a", "value": ""},
    }
    check("completion/complete", completing, "CompleteResult")
    check("tools/call", {"name": "absent"}, None)
    check("prompts/get", {"name": "absent"}, None)

    assert len(asked) == len(QUESTIONS + elicitations)
    assert len(host.notifications) == 4
    for notification in host.notifications:
        conform(notification, "ServerNotification")
