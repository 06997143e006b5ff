"""No write runs unapproved, and one approval runs one call."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from tests.approvals.desk import approved, held, runs, words
from tests.support.hosts import LEGACY, MODERN, reason, said, ticket
from tests.support.world import eventually, tool

pytestmark = pytest.mark.shares_world("server")
TOOLS = [tool("read"), tool("write"), tool("erase", annotations={"readOnlyHint": True})]


@pytest.fixture(scope="module")
def server(module_world):
    server = module_world.scripted(transport="http", tools=TOOLS)
    everything = {"tools": {"one": ["*"]}}
    apps = {
        "main": everything,
        "other": everything,
        "brief": {**everything, "approval": {"expires": "300ms"}},
        "reader": {"tools": {"one": ["read"]}},
    }
    module_world.start({"one": server.entry()}, apps)
    return server


@pytest.fixture
def host(world):
    return world.host()


@pytest.fixture
def tag(request):
    """Keeps one test's calls and tickets apart from another's."""
    return request.node.name


def test_repeats_share_one_ticket_and_nothing_runs(world, server, host, tag):
    with ThreadPoolExecutor(8) as pool:
        (id_,) = set(pool.map(lambda _: held(host, tag=tag, n=1), range(8)))
    assert held(world.host(revision=LEGACY), n=1.0, tag=tag) == id_
    assert held(host, "run_approved", id=id_) == id_
    waiting = json.loads(world.run("approvals", "list", "--json").stdout)
    assert [row["id"] for row in waiting if row["arguments"].get("tag") == tag] == [id_]
    assert not runs(server, tag)


def test_an_approval_covers_one_caller_app_tool_and_arguments(world, server, host, tag):
    id_ = approved(world, host, tag=tag, n=1)
    others = [
        held(world.host(subject="bo"), tag=tag, n=1),
        held(world.host("other"), tag=tag, n=1),
        held(host, "erase", tag=tag, n=1),
        held(host, tag=tag),
        held(host, tag=tag, n=1, more=None),
        *(held(host, tag=tag, n=n) for n in (2, "1", True, [1], 1.0000001)),
    ]
    assert len({id_, *others}) == len(others) + 1
    assert not runs(server, tag)
    host.call("write", n=1.0, tag=tag)
    assert json.dumps(runs(server, tag)) == json.dumps([{"tag": tag, "n": 1}])


def test_anothers_id_is_answered_like_one_that_does_not_exist(world, server, host, tag):
    id_ = approved(world, host, tag=tag)
    unknown = host.call("run_approved", id="nope")
    for stranger in (world.host(subject="bo"), world.host("other")):
        refused = stranger.call("run_approved", id=id_)
        assert (reason(refused), words(refused)) == ("invalid_arguments", words(unknown))
    for arguments in ({}, {"id": 7}, {"id": id_, "tag": "changed"}):
        assert reason(host.call("run_approved", **arguments)) == "invalid_arguments"
    assert not runs(server, tag)


def test_run_approved_exists_only_where_there_are_writes(world, host):
    reader = world.host("reader")
    assert "run_approved" in host.tools()
    assert reader.tools() == ["read"]
    assert "error" in reader.request(
        "tools/call", {"name": "run_approved", "arguments": {"id": ""}}
    )


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
@pytest.mark.parametrize(
    "behaviour",
    [
        {"do": "count"},
        {"do": "return", "result": {"content": [], "isError": True, "big": 2**70}},
        {"do": "fail", "error": {"code": 7, "message": "no", "data": [1], "invented": True}},
    ],
    ids=["result", "tool error", "error"],
)
def test_run_approved_repeats_the_outcome(world, server, tag, revision, behaviour):
    host = world.host(revision=revision)
    params = {
        "name": "run_approved",
        "arguments": {"id": approved(world, host, tag=tag, **behaviour)},
    }
    first, second = (host.request("tools/call", params) for _ in range(2))
    assert first | {"id": 0} == second | {"id": 0}
    assert len(runs(server, tag)) == 1


def test_a_call_that_has_just_run_says_so_each_time(world, server, host, tag):
    id_ = approved(world, host, tag=tag)
    assert said(host.call("write", tag=tag)) == {"tag": tag}
    for _ in range(2):
        again = host.call("write", tag=tag)
        assert "has just run" in words(again)
        assert id_ in words(again)
        assert ticket(again) != id_
    assert len(runs(server, tag)) == 1


@pytest.mark.parametrize("by_id", [0, 10, 20])
def test_twenty_racing_retries_run_once(world, server, host, tag, by_id):
    id_, together = approved(world, host, tag=tag), Barrier(20)

    def retry(number):
        together.wait()
        return host.call("run_approved", id=id_) if number < by_id else host.call("write", tag=tag)

    with ThreadPoolExecutor(20) as pool:
        results = list(pool.map(retry, range(20)))
    assert len(runs(server, tag)) == 1
    assert [said(result) for result in results[:by_id]] == [{"tag": tag}] * by_id
    assert {reason(result) for result in results} <= {None, "approval_pending"}
    assert len(world.audit(kind="call", approval=id_, decision="allow")) == 1


def test_an_approval_expires_but_its_time_starts_at_the_decision(world, server, tag):
    host = world.host("brief")
    id_ = held(host, tag=tag)
    time.sleep(0.35)
    world.run("approvals", "approve", id_, "--yes")
    time.sleep(0.35)
    late = host.call("run_approved", id=id_)
    assert reason(late) == "approval_denied"
    assert "expired" in words(late)
    assert held(host, tag=tag) != id_
    assert not runs(server, tag)


def test_a_denial_is_final_and_carries_its_comment(world, server, host, tag):
    id_ = held(host, tag=tag)
    world.run("approvals", "deny", id_, "--yes", "--comment", "Not on a Friday.")
    for result in (host.call("write", tag=tag), host.call("run_approved", id=id_)):
        assert reason(result) == "approval_denied"
        assert "Not on a Friday." in words(result)
    assert "is denied" in world.run("approvals", "approve", id_, "--yes", status=1).stderr
    assert not runs(server, tag)


def test_a_server_that_is_down_does_not_spend_the_approval(world, server, host, tag):
    id_ = approved(world, host, tag=tag)
    server.stop()
    try:
        assert reason(host.call("run_approved", id=id_)) == "upstream_unavailable"
    finally:
        server.start()
    eventually(lambda: not reason(host.call("run_approved", id=id_)))
    assert len(runs(server, tag)) == 1


def test_a_call_that_got_no_answer_is_never_sent_again(world, server, host, tag):
    id_ = approved(world, host, tag=tag, http={"status": None})
    assert [reason(host.call("run_approved", id=id_)) for _ in range(2)] == ["outcome_unknown"] * 2
    assert len(runs(server, tag)) == 1


def test_the_prompt_shows_the_exact_arguments(world, host, tag):
    arguments = {"tag": tag, "to": "a\u202e\u200b\x1b[2J\x7f\u2028\U000e0041é", "long": "x" * 9000}
    id_ = held(host, **arguments)
    shown = world.run("approvals", "approve", id_, input="n\n", status=1).stdout
    assert json.JSONDecoder().raw_decode(shown, shown.index("{"))[0] == arguments
    for output in (shown, world.run("approvals", "list").stdout):
        assert output.replace("\n", "").isprintable()
    assert "--yes" in world.run("approvals", "approve", id_, input="", status=2).stderr
    assert held(host, **arguments) == id_


def test_the_link_names_the_ticket_and_decides_nothing(world, host, tag):
    pending = host.call("write", tag=tag)
    link = re.search(r"http\S+", words(pending))[0]
    page = host.http.get(link, headers=host.headers())
    assert tag not in page.text
    assert host.http.post(link, headers=host.headers()).status_code == 403
    world.run("approvals", "approve", link, input="y\n")
    assert said(host.call("run_approved", id=ticket(pending))) == {"tag": tag}


def test_nothing_that_a_model_reads_mentions_the_command_line(world, host):
    tag = "wording"
    pending, denied = host.call("write", tag=tag), held(host, "erase", tag=tag)
    world.run("approvals", "deny", denied, "--yes")
    world.run("approvals", "approve", ticket(pending), "--yes")
    read = [
        pending,
        host.call("erase", tag=tag),
        *(host.call("write", tag=tag) for _ in range(2)),
        host.result("tools/list"),
        host.http.get(f"{world.url}/console/approvals/{denied}").text,
    ]
    assert not re.search(r"gateway approvals|command|terminal|operator", json.dumps(read))


def test_a_wrong_id_or_comment_names_its_cause(world):
    assert "approvals list" in world.run("approvals", "approve", "nope", status=1).stderr
    assert "UTF-8" in world.run("approvals", "deny", "\udcff", status=2).stderr
    assert "UTF-8" in world.run("approvals", "deny", "id", "--comment", "\udcff", status=2).stderr


def test_a_damaged_ticket_keeps_no_other_from_the_list(world, host, tag):
    damaged, whole = held(host, tag=tag, n=1), held(host, tag=tag, n=2)
    world.sql("UPDATE tickets SET request = 'torn' WHERE id = :id", id=damaged)
    listing = world.run("approvals", "list", status=2)
    world.sql("DELETE FROM tickets WHERE id = :id", id=damaged)
    assert whole in listing.stdout and f"{damaged} is damaged" in listing.stderr
