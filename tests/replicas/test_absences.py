"""A replica or the database is away for a while, a caller floods, or a policy changes."""

import itertools
import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from tests.replicas.pair import ACCEPT, ASK, TOOLS, Pair, retry_of
from tests.support.hosts import LEGACY, META, MODERN, reason, said, ticket
from tests.support.world import eventually, tool

pytestmark = pytest.mark.slow
TASKS = {"extensions": {META + "tasks": {}}}
FORM = {"type": "object", "properties": {}}
CREATED = {"resultType": "task", "taskId": "theirs", "status": "working"}


@pytest.fixture
def world(postgres_world):
    """A process that is frozen could otherwise be holding SQLite's lock."""
    return postgres_world


@pytest.fixture
def pair(world):
    pair = Pair(world)
    eventually(lambda: len(world.sql("SELECT id FROM replicas WHERE beat > 0")) == 2)
    return pair


def test_a_relayed_stream_keeps_no_old_policy_alive_and_follows_only_its_holders_tasks(pair, world):
    here, there = pair.hosts("new", capabilities=TASKS)
    handles = [host.call("read", do="return", result=CREATED)["taskId"] for host in (here, there)]
    listen = there.message("subscriptions/listen", {"notifications": {"taskIds": handles}})
    with there.stream(listen) as heard:
        granted = next(heard)["params"]["notifications"]
        pair.second.gateway.send_signal(signal.SIGHUP)
        eventually(lambda: [r for r in world.audit() if r["detail"] == {"event": "retired"}])
    assert granted == {"taskIds": handles[:1]}


@pytest.mark.anyio
async def test_the_official_client_is_served_by_two_replicas_in_turn(pair, world):
    ports = itertools.cycle([pair.first.port, pair.second.port])

    async def balance(request):
        request.url = request.url.copy_with(port=next(ports))

    async def accept(*_):
        return types.ElicitResult(**ACCEPT)

    for app, mode in itertools.product(["old", "new", "web"], ["legacy", MODERN]):
        options = {"trust_env": False, "timeout": 30, "event_hooks": {"request": [balance]}}
        headers = {"Authorization": f"Bearer {world.token(app)}"}
        async with httpx2.AsyncClient(headers=headers, **options) as http:
            transport = streamable_http_client(f"{world.url}/mcp/{app}", http_client=http)
            async with Client(transport, mode=mode, elicitation_callback=accept) as client:
                question = {**ASK["arguments"]["question"]}
                question["params"] = {"message": "Sure?", "requestedSchema": FORM}
                result = await client.call_tool(
                    "read", {"do": "ask", "question": question, "rounds": 3}
                )
                assert json.loads(result.content[0].text) == [ACCEPT] * 3


def test_one_caller_cannot_fill_the_table_with_letters_that_nobody_reads(pair, world):
    (here, there), (_, bystander) = (
        pair.hosts(revision="2025-03-26"),
        pair.hosts("old", "bo", LEGACY),
    )
    params = {"requestId": "x" * 3_000_000}
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}
    pair.first.gateway.send_signal(signal.SIGSTOP)
    statuses = [there.post(cancel).status_code for _ in range(6)]
    assert bystander.post(cancel).status_code == 202
    in_batch = there.post([{**cancel, "params": {"requestId": 1}}, there.message("ping")]).json()
    pair.first.gateway.send_signal(signal.SIGCONT)
    assert statuses == [202] * 3 + [503] * 3
    assert ["result" in each for each in in_batch] == [False, True]
    eventually(lambda: there.post(cancel).status_code == 202)
    eventually(lambda: not world.sql("SELECT number FROM letters"))
    assert here.tools()


def test_a_frozen_replica_is_given_up_and_comes_back_with_its_holds(pair):
    (here, there), (web, web_there) = pair.hosts(), pair.hosts("web")
    assert said(web.call("read")) == said(web_there.call("read")) == {}
    parked = there.result("tools/call", ASK)
    with (session := pair.hosts(revision=LEGACY))[1].stream() as heard:
        pair.second.gateway.send_signal(signal.SIGSTOP)
        lost = here.request("tools/call", retry_of(parked))
        assert lost["error"]["data"] == {"reason": "outcome_unknown"}
        pair.web.change(tools=[tool("read", "Changed."), TOOLS[1]])
        pair.first.run("approvals", "approve", ticket(web.call("write")), "--yes")
        web.call("write")
        pair.second.gateway.send_signal(signal.SIGCONT)
        assert list(heard) == []
    eventually(lambda: reason(web_there.call("read")) == "definition_changed")
    assert session[1].tools()
    assert len(pair.old.requests()) == 1
    assert said(here.result("tools/call", retry_of(there.result("tools/call", ASK)))) == [ACCEPT]


@pytest.mark.parametrize("seconds", [1, 10])
def test_the_relay_and_a_reload_outlast_a_crash_of_the_database(pair, world, seconds):
    here, there = pair.hosts()
    parked = there.result("tools/call", ASK)
    web, policy = pair.hosts("web")[0], world.policies / "policy.yaml"
    world.cluster.kill()
    policy.write_text(
        policy.read_text().replace("\n  web:\n    callers", "\n  moved:\n    callers")
    )
    with ThreadPoolExecutor() as threads:
        meanwhile = threads.submit(here.request, "tools/call", retry_of(parked))
        time.sleep(seconds)
        world.cluster.start()
        eventually(lambda: web.post(web.message("tools/list")).status_code == 404, 4)
        assert meanwhile.result()

    def is_relayed():
        asked = there.request("tools/call", ASK).get("result", {})
        reply = "requestState" in asked and here.request("tools/call", retry_of(asked))
        return reply and "only-in-the-answer" in str(reply)

    eventually(is_relayed)
    eventually(lambda: not world.sql("SELECT number FROM letters"))
