"""Rounds of one approved call need no second approval, and cannot be replayed into a second run."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from tests.approvals.desk import approved, held, runs, words
from tests.support.hosts import LEGACY, MODERN, said
from tests.support.world import eventually

SERVERS = {"modern": MODERN, "legacy": LEGACY}
QUESTION = {
    "method": "elicitation/create",
    "params": {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}},
}
YES = {"action": "accept", "content": {}}
CAN_ANSWER = {"elicitation": {"form": {}}}


@pytest.fixture(scope="module")
def servers(module_world):
    servers = {name: module_world.scripted(name, era=era) for name, era in SERVERS.items()}
    module_world.start(
        {name: server.entry() for name, server in servers.items()},
        {name: {"tools": {name: ["*"]}} for name in servers},
    )
    return servers


@pytest.fixture(params=SERVERS)
def app(request, servers):
    return request.param


@pytest.fixture
def arguments(request):
    return {"tag": request.node.name, "do": "ask", "question": QUESTION, "rounds": 2}


def finishes(server, arguments):
    return sum(entry.get("finished") == arguments for entry in server.heard())


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize("revision", [MODERN, LEGACY])
def test_one_approval_covers_every_round(module_world, servers, app, arguments, revision, by_id):
    host = module_world.host(app, revision=revision, capabilities=CAN_ANSWER, answer=lambda _: YES)
    id_ = approved(module_world, host, **arguments)
    result = host.call("run_approved", id=id_) if by_id else host.call("write", **arguments)
    assert said(result) == said(host.call("run_approved", id=id_)) == [YES, YES]
    assert held(host, **arguments) != id_
    assert finishes(servers[app], arguments) == 1


def test_a_round_is_answered_once(module_world, servers, app, arguments):
    host = module_world.host(app, capabilities=CAN_ANSWER)

    def answer(asked):
        given = {"inputResponses": dict.fromkeys(asked["inputRequests"], YES)}
        params = {"name": "write", "arguments": arguments, "requestState": asked["requestState"]}
        return host.request("tools/call", params | given)

    approved(module_world, host, **arguments)
    first = host.call("write", **arguments)
    assert "waits for the user" in words(host.call("write", **arguments))
    second = answer(first)["result"]
    assert "error" in answer(first)
    with ThreadPoolExecutor(10) as pool:
        replies = list(pool.map(answer, [second] * 10))
    assert [said(reply["result"]) for reply in replies if "result" in reply] == [[YES, YES]]

    heard = len(runs(servers[app], arguments["tag"]))
    approved(module_world, host, **arguments)
    assert "error" in answer(first)
    assert "error" in answer(second)
    assert len(runs(servers[app], arguments["tag"])) == heard
    assert finishes(servers[app], arguments) == 1


def test_an_answer_may_come_before_the_pause_is_stored(module_world, servers, arguments):
    host, arguments = (
        module_world.host("modern", capabilities=CAN_ANSWER),
        arguments | {"rounds": 1},
    )
    id_ = approved(module_world, host, **arguments)
    asked = host.call("write", **arguments)
    params = {"name": "write", "arguments": arguments, "requestState": asked["requestState"]}
    params["inputResponses"] = dict.fromkeys(asked["inputRequests"], YES)

    def move(before, after):
        update = "UPDATE tickets SET status = :new WHERE id = :id AND status = :old RETURNING id"
        return module_world.sql(update, id=id_, old=before, new=after)

    # As another replica finds the ticket, until the one that asked has committed.
    eventually(lambda: move("asking", "running"))
    with ThreadPoolExecutor(1) as pool:
        answering = pool.submit(host.result, "tools/call", params)
        wait([answering], timeout=0.3)
        assert move("running", "asking")
        assert said(answering.result()) == [YES]
    assert finishes(servers["modern"], arguments) == 1


def test_answers_that_the_approver_never_saw_do_not_go_along(module_world, servers, arguments):
    host = module_world.host("modern", capabilities=CAN_ANSWER)
    approved(module_world, host, **arguments)
    smuggled = {"inputResponses": {"a": YES, "b": YES}}
    result = host.result("tools/call", {"name": "write", "arguments": arguments, **smuggled})
    assert result["resultType"] == "input_required"
    assert not finishes(servers["modern"], arguments)
