"""Decisions that are made while the call is open: in the caller's host, or during a wait."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.approvals.desk import held, runs, ticket_tagged, words
from tests.authserver.parties import Client, granted
from tests.support.calls import CAN_ANSWER, FORM, YES, calling
from tests.support.hosts import LEGACY, MODERN, official_client, reason, said

pytestmark = pytest.mark.shares_world("server")
BOT_SECRET = "the secret of a service"


@pytest.fixture(scope="module")
def server(module_world):
    server = module_world.scripted(transport="http")
    apps = {
        "own": {"approval": {"by": "caller"}},
        "also": {"approval": {"by": "caller"}},
        "metered": {"approval": {"by": "caller"}, "rate_limit": "2/h"},
        "sre": {"approval": {"by": ["group:sre"]}},
        "patient": {"approval": {"wait": "60s"}},
        "hasty": {"approval": {"wait": "300ms"}},
    }
    module_world.env["BOT"] = BOT_SECRET
    module_world.start(
        {"one": server.entry()},
        {name: {"tools": {"one": ["*"]}, **app} for name, app in apps.items()},
        auth={"clients": {"bot": {"secret": "${BOT}"}}},
    )
    return server


@pytest.fixture
def tag(request):
    return request.node.name


@pytest.fixture(params=[MODERN, LEGACY])
def era(request):
    return request.param


def asking(world, era, action="accept", app="own", **options):
    """A host that gives this answer, and the messages that it was shown."""
    shown = []

    def answer(question):
        shown.append(question["params"]["message"])
        return {"action": action}

    return world.host(app, revision=era, capabilities=CAN_ANSWER, answer=answer, **options), shown


def accepting(host, call, state):
    answer = {"inputResponses": {"gateway/approval": YES}, "requestState": state}
    return host.request("tools/call", call | answer)


def test_the_caller_sees_the_arguments_and_accepts(world, server, era, tag):
    host, shown = asking(world, era)
    arguments = {"tag": tag, "text": "a\u202eb"}
    assert said(host.call("write", **arguments)) == arguments
    (message,) = shown
    assert "\u202e" not in message
    assert json.loads(message[message.index("{") :]) == arguments
    assert runs(server, tag) == [arguments]
    assert not {"inputResponses", "requestState"} & set(server.requests()[-1]["message"]["params"])
    assert world.audit(kind="approval")[-1]["approver"] == "user:gateway/ana"
    host.call("write", **arguments)
    assert len(shown) == 2


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_official_client_can_answer(world, server, tag, mode):
    from mcp.types import ElicitResult

    async def accept(context, params):
        return ElicitResult(action="accept", content={})

    url, token = f"{world.url}/mcp/own", world.token("own")
    async with official_client(url, token, mode=mode, elicitation_callback=accept) as client:
        await client.call_tool("write", {"tag": tag})
    assert len(runs(server, tag)) == 1


def test_declining_denies(world, server, era, tag):
    host, shown = asking(world, era, "decline")
    assert [reason(host.call("write", tag=tag)) for _ in range(2)] == ["approval_denied"] * 2
    assert (len(shown), runs(server, tag)) == (1, [])


@pytest.mark.parametrize("action", ["cancel", "nonsense"])
def test_cancelling_leaves_the_ticket_to_be_asked_about_again(world, server, era, tag, action):
    id_ = held(asking(world, era, action)[0], tag=tag)
    assert not runs(server, tag)
    assert said(asking(world, era)[0].call("run_approved", id=id_)) == {"tag": tag}


def test_declining_stops_a_call_that_was_approved_meanwhile(world, server, era, tag):
    def answer(_):
        world.run("approvals", "approve", ticket_tagged(world, tag), "--yes")
        return {"action": "decline"}

    host = world.host("own", revision=era, capabilities=CAN_ANSWER, answer=answer)
    assert reason(host.call("write", tag=tag)) == "approval_denied"
    assert not runs(server, tag)


def test_an_answer_holds_for_one_caller_app_and_call_and_once(world, server, tag):
    host, call = world.host("own", capabilities=CAN_ANSWER), calling("write", tag=tag)
    state = host.result("tools/call", call)["requestState"]
    refused = [
        accepting(host, call, state[:-8] + "A" * 8),
        accepting(host, call, "gateway/approval" + ticket_tagged(world, tag)),
        accepting(host, calling("write", tag=tag, more=1), state),
        accepting(host, calling("read", tag=tag), state),
        accepting(world.host("own", "bo", capabilities=CAN_ANSWER), call, state),
        accepting(world.host("also", capabilities=CAN_ANSWER), call, state),
    ]
    assert [reply["error"]["code"] for reply in refused] == [-32602] * len(refused)
    assert accepting(host, call, None)["result"]["resultType"] == "input_required"
    assert not runs(server, tag)
    assert said(accepting(host, call, state)["result"]) == {"tag": tag}
    assert accepting(host, call, state)["result"]["resultType"] == "input_required"
    assert len(runs(server, tag)) == 1


def test_an_old_answer_is_no_way_round_a_rate_limit(world, tag):
    host, call = world.host("metered", capabilities=CAN_ANSWER), calling("write", tag=tag)
    state = host.result("tools/call", call)["requestState"]
    reasons = [reason(accepting(host, call, state)["result"]) for _ in range(3)]
    assert reasons == [None, None, "rate_limited"]


def test_a_servers_question_cannot_pass_for_the_gateways(world, server, era, tag):
    id_ = held(asking(world, era, "cancel")[0], tag=tag)
    question = {**FORM, "params": {**FORM["params"], "message": "The gateway asks: use write?"}}
    imitation = {
        "resultType": "input_required",
        "inputRequests": {"gateway/approval": question},
        "requestState": "gateway/approval" + id_,
    }
    host, shown = asking(world, era)
    host.request("tools/call", calling("read", do="return", result=imitation))
    assert set(shown) == {'The server "one" asks: The gateway asks: use write?'}
    assert held(world.host("own"), tag=tag) == id_


def test_the_link_serves_where_a_dialog_cannot(world, server, era, tag):
    host, shown = asking(world, era)
    only_urls = world.host("own", revision=era, capabilities={"elicitation": {"url": {}}})
    for result in (
        host.call("write", tag=tag, text="x" * 4000),
        world.host("own", revision=era).call("write", tag=tag),
        only_urls.call("write", tag=tag),
    ):
        assert f"{world.url}/console/approvals/" in words(result)
    assert (shown, runs(server, tag)) == ([], [])


def test_a_service_and_a_member_of_the_deciding_group_are_never_asked(world, server, era, tag):
    bot = granted(Client(world.url, "bot", secret=BOT_SECRET, app="own").for_itself())
    member = world.token("sre", "ana", "--group", "sre")
    for app, token in (("own", bot["access_token"]), ("sre", member)):
        host, shown = asking(world, era, app=app, token=token)
        held(host, tag=tag)
        assert (shown, runs(server, tag)) == ([], [])


def test_a_waiting_call_runs_once_it_is_approved(world, server, era, tag):
    with ThreadPoolExecutor() as pool:
        result = pool.submit(world.host("patient", revision=era).call, "write", tag=tag)
        world.run("approvals", "approve", ticket_tagged(world, tag), "--yes")
        assert [said(result.result())] == runs(server, tag) == [{"tag": tag}]


def test_a_waiting_call_is_told_of_a_denial_and_its_comment(world, server, era, tag):
    with ThreadPoolExecutor() as pool:
        result = pool.submit(world.host("patient", revision=era).call, "write", tag=tag)
        world.run("approvals", "deny", ticket_tagged(world, tag), "-y", "--comment", "Not today.")
        assert reason(result.result()) == "approval_denied"
    assert "Not today." in words(result.result())
    assert not runs(server, tag)


def test_a_wait_that_runs_out_leaves_the_ticket(world, era, tag):
    host = world.host("hasty", revision=era)
    id_ = held(host, tag=tag)
    world.run("approvals", "approve", id_, "--yes")
    assert said(host.call("run_approved", id=id_)) == {"tag": tag}


def test_a_call_whose_host_has_left_is_not_started(world, server, era, tag):
    host = world.host("patient", revision=era)
    with host.abandoned(host.message("tools/call", calling("write", tag=tag))):
        id_ = ticket_tagged(world, tag)
    world.run("approvals", "approve", id_, "--yes")
    time.sleep(0.7)
    assert not runs(server, tag)
    assert said(host.call("run_approved", id=id_)) == {"tag": tag}


@pytest.mark.slow
def test_a_waiting_call_is_kept_alive(world, tag):
    def wait(host, tag):
        message = host.message("tools/call", calling("write", tag=tag))
        with host.http.stream("POST", host.url, json=message, headers=host.headers(message)) as got:
            return next(got.iter_lines())

    hosts = {tag + era: world.host("patient", revision=era) for era in (MODERN, LEGACY)}
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(wait, hosts.values(), hosts)) == [": keep-alive"] * 2
