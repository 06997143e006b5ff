"""Any request may land on any replica. With --postgres these run on PostgreSQL."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from gateway.demo.stage import is_listening
from tests.replicas.pair import ACCEPT, ASK, TOOLS, Pair, retry_of
from tests.support.hosts import LEGACY, META, reason, said, ticket
from tests.support.world import eventually, tool


@pytest.fixture(scope="module")
def pair(module_world):
    return Pair(module_world)


def test_a_parked_call_is_resumed_through_either_replica_and_runs_once(pair):
    (here, there), before = pair.hosts(), len(pair.old.requests())
    params = {"name": "write", "arguments": {**ASK["arguments"], "rounds": 3}}
    pair.first.run("approvals", "approve", ticket(there.result("tools/call", params)), "--yes")
    result = here.result("tools/call", params)
    for host in (there, here, there):
        result = host.result("tools/call", last := retry_of(result, params))
    assert said(result) == [ACCEPT] * 3
    there.request("tools/call", last)
    assert len(pair.old.requests()) == before + 1


def test_a_relayed_request_is_checked_for_its_own_caller(pair):
    parked = pair.hosts()[0].result("tools/call", ASK)
    stranger = pair.hosts(subject="bo")[1]
    assert stranger.request("tools/call", retry_of(parked))["error"]["code"] == -32602
    assert said(pair.hosts()[1].result("tools/call", retry_of(parked))) == [ACCEPT]


@pytest.mark.parametrize("app", ["old", "new"])
def test_a_legacy_hosts_answer_finds_the_replica_that_asked(pair, app):
    here, there = pair.hosts(app, revision=LEGACY)
    with here.stream(here.message("tools/call", ASK)) as incoming:
        answer = {"jsonrpc": "2.0", "id": next(incoming)["id"], "result": ACCEPT}
        # From another session it is no answer.
        pair.hosts(app, "bo", LEGACY)[1].post({**answer, "result": {"action": "decline"}})
        assert there.post(answer).status_code == 202
        assert said(next(incoming)["result"]) == [ACCEPT]


def test_a_question_goes_to_the_sessions_stream_on_another_replica(pair):
    here, there = pair.hosts(revision=LEGACY)
    json_only = {"accept": "application/json"}
    with ThreadPoolExecutor() as threads, there.stream() as heard:
        call = threads.submit(here.result, "tools/call", ASK, json_only)
        there.post({"jsonrpc": "2.0", "id": next(heard)["id"], "result": ACCEPT})
        assert said(call.result()) == [ACCEPT]
    eventually(lambda: "error" in said(here.result("tools/call", ASK, json_only))[0])


def test_a_cancellation_reaches_the_server_through_another_replica(pair):
    (here, there), before = pair.hosts(revision=LEGACY), len(pair.old.requests())
    call = here.message("tools/call", {"name": "read", "arguments": {"do": "hang"}})
    with here.abandoned(call):
        id_ = eventually(lambda: pair.old.requests()[before:])[0]["message"]["id"]
        params = {"requestId": call["id"]}
        there.post({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params})
        eventually(lambda: id_ in pair.old.cancelled())


def test_a_session_is_changed_and_ended_on_every_replica(pair):
    here, there = pair.hosts(revision=LEGACY)
    update = {"method": "notifications/resources/updated", "params": {"uri": "n://a"}}
    with here.stream() as heard:
        there.result("logging/setLevel", {"level": "debug"})
        there.result("resources/subscribe", {"uri": "n://a"})
        here.call("read", do="log")
        assert [each["params"]["level"] for each in here.notifications] == ["debug", "error"]
        here.call("read", do="announce", **update)
        assert next(heard)["params"]["uri"] == "n://a"
        with there.stream() as newer:
            assert list(heard) == []
            here.http.delete(here.url, headers=here.headers())
            assert list(newer) == []
    assert there.post(there.message("ping")).status_code == 404


def test_a_legacy_hosts_task_is_listed_read_and_cancelled_from_anywhere(pair):
    here, there = pair.hosts("new", "cy", LEGACY, answer=lambda _: ACCEPT)
    hang = {"name": "read", "arguments": {"do": "hang"}}
    asking = here.result("tools/call", {**ASK, "task": {}})["task"]["taskId"]
    hanging = there.result("tools/call", {**hang, "task": {}})["task"]["taskId"]
    for host in (here, there):
        assert [each["taskId"] for each in host.result("tasks/list")["tasks"]] == [asking, hanging]
    assert said(there.result("tasks/result", {"taskId": asking})) == [ACCEPT]
    assert here.result("tasks/cancel", {"taskId": hanging})["status"] == "cancelled"


def test_a_stdio_servers_task_is_followed_at_the_process_that_has_it(pair):
    here, there = pair.hosts("new", capabilities={"extensions": {META + "tasks": {}}})
    created = {"resultType": "task", "taskId": "theirs", "status": "working"}
    handle = here.call("read", do="return", result=created)["taskId"]
    pid = pair.new.requests()[-1]["pid"]
    there.request("tasks/get", {"taskId": handle})
    assert pair.new.requests("tasks/get")[-1]["pid"] == pid

    wanted = {"notifications": {"taskIds": [handle]}}
    with there.stream(there.message("subscriptions/listen", wanted)) as heard:
        assert next(heard)["params"]["notifications"] == wanted["notifications"]
        state = {"taskId": "theirs", "status": "cancelled"}
        here.call("read", do="announce", method="notifications/tasks", params=state)
        assert next(heard)["params"]["taskId"] == handle
    listen = pair.new.requests("subscriptions/listen")[-1]["message"]["id"]
    eventually(lambda: listen in pair.new.cancelled())


def test_drift_that_one_replica_sees_is_held_on_both(pair):
    here, there = pair.hosts("web")
    assert said(here.call("read")) == said(there.call("read")) == {}
    pair.web.change(tools=[tool("read", "Changed."), TOOLS[1]])
    # Before a write, its replica asks the server afresh.
    pair.first.run("approvals", "approve", ticket(here.call("write")), "--yes")
    here.call("write")
    eventually(lambda: "read" not in there.tools())
    assert reason(there.call("read")) == "definition_changed"

    pair.web.change(tools=TOOLS)
    pair.first.run("approvals", "approve", ticket(here.call("write", n=2)), "--yes")
    here.call("write", n=2)
    eventually(lambda: "read" in there.tools())
    changes = eventually(lambda: len(found := pair.first.audit(kind="drift")) > 1 and found)
    assert [each["detail"]["change"] for each in changes] == ["changed", "restored"]


def test_a_stopping_replica_waits_for_its_parked_call(world):
    pair = Pair(world)
    here, there = pair.hosts()
    parked = there.result("tools/call", ASK)
    eventually(lambda: len(world.sql("SELECT id FROM replicas WHERE beat > 0")) == 2)
    pair.second.gateway.terminate()
    assert said(here.result("tools/call", retry_of(parked))) == [ACCEPT]
    assert pair.second.gateway.wait(30) == 0
    assert len(world.sql("SELECT id FROM replicas")) == 1
    eventually(lambda: not world.sql("SELECT * FROM letters"))


@pytest.mark.slow
def test_a_round_that_a_stopping_replica_does_not_take_is_served_where_it_arrived(world):
    pair = Pair(world)
    here, there = pair.hosts("new")
    retry = retry_of(there.result("tools/call", ASK))
    # Its process is slow to end, so the replica is still enrolled when its drain is over.
    psutil.Process(pair.new.requests()[-1]["pid"]).suspend()
    # After Ctrl-C, it does not wait for the answer.
    pair.second.gateway.send_signal(signal.SIGINT)
    eventually(lambda: not is_listening(pair.second.port))
    time.sleep(0.7)
    assert said(here.result("tools/call", retry)) == [ACCEPT]
    assert len(pair.new.requests()) == 2


@pytest.mark.slow
def test_a_retry_for_a_dead_replica_is_told_that_the_outcome_is_unknown(world):
    pair = Pair(world)
    here, there = pair.hosts()
    parked = there.result("tools/call", ASK)
    pair.second.gateway.kill()
    with ThreadPoolExecutor() as threads:
        retry = threads.submit(here.request, "tools/call", retry_of(parked))
        stored = json.dumps(eventually(lambda: world.sql("SELECT * FROM letters")))
        assert here.token[-20:] not in stored
        assert "only-in-the-answer" not in stored
        assert retry.result()["error"]["data"] == {"reason": "outcome_unknown"}
    assert reason(here.result("tools/call", retry_of(parked))) == "outcome_unknown"
    assert len(pair.old.requests()) == 1
    assert world.sql("SELECT * FROM letters") == []
