"""Whatever ends in the middle of a request, the request gets its one reply and leaves nothing."""

import os
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx2
import pytest

from tests.support.calls import CAN_ANSWER, FORM, YES, calling
from tests.support.hosts import LEGACY, reason, said
from tests.support.world import eventually, tool


def test_a_call_ends_when_its_server_dies_while_a_legacy_host_is_asked(world):
    server = world.scripted(era=LEGACY)
    world.start({"one": server.entry(timeout="2s")})
    host = world.host(revision=LEGACY, capabilities=CAN_ANSWER)
    host.http.timeout = httpx2.Timeout(5)
    message = host.message("tools/call", calling("read", do="ask", question=FORM))
    with host.stream(message) as incoming:
        assert next(incoming)["method"] == "elicitation/create"
        os.kill(server.requests()[0]["pid"], signal.SIGKILL)
        reply = next(each for each in incoming if "method" not in each)
    assert reason(reply["result"]) == "outcome_unknown"


def test_a_subscription_that_races_the_end_of_its_stream_is_ended(world):
    server = world.scripted(era=LEGACY, resources=[{"uri": "note://a", "name": "a"}])
    world.start({"one": server.entry()}, {"main": {"resources": {"one": ["note://*"]}}})
    host = world.host(revision=LEGACY)
    file = world.state / "gateway.db"
    with ThreadPoolExecutor() as pool, closing(sqlite3.connect(file)) as database:
        with host.stream():
            database.execute("BEGIN IMMEDIATE")  # A slow disk.
            asked = pool.submit(host.request, "resources/subscribe", {"uri": "note://a"})
            time.sleep(0.4)
        time.sleep(0.4)
        database.rollback()
        asked.result()
    host.http.delete(host.url, headers=host.headers())
    time.sleep(1.5)
    assert len(server.requests("resources/unsubscribe")) == len(
        server.requests("resources/subscribe")
    )


@pytest.mark.slow
def test_a_session_in_use_outlives_a_thousand_abandoned_ones(world):
    server = world.scripted()
    world.start({"one": server.entry()})
    steady = world.host(revision=LEGACY)
    hello = steady.message("initialize", {"protocolVersion": LEGACY, "capabilities": {}})
    for number in range(1000):
        steady.post(hello, {"mcp-session-id": None})
        if number % 50 == 0:
            steady.call("read")
    assert steady.post(steady.message("ping")).status_code == 200


@pytest.mark.slow
def test_a_call_that_outlasts_the_drain_still_gets_its_reply(world):
    server = world.scripted()
    world.start({"one": server.entry()})
    host = world.host()
    with ThreadPoolExecutor() as pool:
        message = host.message("tools/call", calling("read", do="hang"))
        asked = pool.submit(host.post, message, {"accept": "application/json"})
        eventually(server.requests)
        world.stop()
    assert "outcome_unknown" in asked.result().text


@pytest.mark.slow
def test_a_store_failure_is_answered_under_the_requests_id(world):
    server = world.scripted()
    world.start({"one": server.entry()})
    host = world.host(revision=LEGACY)
    file = world.state / "gateway.db"
    message = host.message("logging/setLevel", {"level": "debug"})
    time.sleep(0.2)
    with closing(sqlite3.connect(file)) as database:
        database.execute("BEGIN IMMEDIATE")
        assert host.post(message).json().get("id") == message["id"]


def test_a_tasks_question_waits_for_a_host_that_asks_for_the_result_again(world):
    tools = [tool("read", execution={"taskSupport": "optional"})]
    server = world.scripted(era=LEGACY, tools=tools)
    world.start({"one": server.entry()})
    host = world.host(revision=LEGACY, capabilities=CAN_ANSWER, answer=lambda _: YES)
    params = {**calling("read", do="ask", question=FORM, seconds=1), "task": {}}
    handle = {"taskId": host.result("tools/call", params)["task"]["taskId"]}
    with host.abandoned(host.message("tasks/result", handle)):
        time.sleep(0.3)
    time.sleep(1.5)
    assert said(host.result("tasks/result", handle)) == [YES]
