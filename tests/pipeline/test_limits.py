"""Rate limits and the cap on concurrent calls."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import yaml

from tests.approvals.desk import approved, runs
from tests.support.calls import CAN_ANSWER, FORM, YES, calling
from tests.support.hosts import LEGACY, MODERN, reason, said
from tests.support.manual import blocks
from tests.support.world import eventually

LIMITED = "rate_limited"


@pytest.fixture(scope="module")
def server(module_world):
    server = module_world.scripted(transport="http", prompts=[{"name": "hint"}])
    entries = {
        "one": server.entry(),
        "slow": server.entry(tools={"read": {"rate_limit": "1/min"}}),
        "narrow": server.entry(max_concurrent=1),
    }
    one = {"tools": {"one": ["*"]}, "prompts": {"one": ["*"]}}
    apps = {
        "main": one,
        "each": {**one, "rate_limit": "2/min", "approval": {"by": "caller"}},
        "total": {**one, "total_rate_limit": "2/min"},
        "quick": {**one, "rate_limit": "1/s"},
        "slow": {"tools": {"slow": ["*"]}},
        "slow-too": {"tools": {"slow": ["*"]}},
        "narrow": {"tools": {"narrow": ["*"]}},
    }
    module_world.start(entries, apps, limits={"rate": "6/min"})
    return server


pytestmark = pytest.mark.usefixtures("server")


def reasons(*hosts):
    return [reason(host.call("read")) for host in hosts]


def wait_of(result):
    assert reason(result) == LIMITED
    return result["_meta"]["gateway/decision"]["retry_after"]


def test_each_limit_counts_what_it_names(module_world):
    host = module_world.host
    assert reasons(*[host("each", "a")] * 3, host("each", "b")) == [None, None, LIMITED, None]
    assert reasons(*(host("total", who) for who in "cde")) == [None, None, LIMITED]
    assert reasons(host("slow", "a"), host("slow-too", "a"), host("slow", "b"))[1:] == [
        LIMITED,
        None,
    ]
    # Three of this caller's calls have counted, and the two that were refused have not.
    assert reasons(*[host("main", "a", LEGACY)] * 4) == [None, None, None, LIMITED]
    error = host("main", "a").request("prompts/get", {"name": "hint"})["error"]
    assert 1 <= error["data"]["retry_after"] <= 60
    assert len(module_world.audit(subject="a", reason=LIMITED)) == 4


def test_a_refused_call_runs_at_the_time_given(module_world, server):
    host = module_world.host("quick", "f")
    while reason(refusal := host.call("read")) is None:
        pass
    time.sleep(wait_of(refusal))
    assert said(host.call("read", tag="later")) == {"tag": "later"}


@pytest.mark.parametrize("by_id", [True, False])
def test_an_approved_call_runs_once_though_holding_it_used_up_the_rate(module_world, server, by_id):
    host, tag = module_world.host("each", f"g{by_id}"), f"kept{by_id}"
    id_ = approved(module_world, host, tag=tag)
    assert reasons(host, host) == [None, LIMITED]
    run = (
        partial(host.call, "run_approved", id=id_)
        if by_id
        else partial(host.call, "write", tag=tag)
    )
    assert [reason(run()), reason(run())] == [None, LIMITED]
    assert len(runs(server, tag)) == 1


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
def test_a_call_counts_once_however_many_questions_it_takes(module_world, revision):
    host = module_world.host(
        "each", revision, revision, capabilities=CAN_ANSWER, answer=lambda _: YES
    )
    for name in ("read", "write"):
        assert said(host.call(name, do="ask", question=FORM, rounds=3)) == [YES] * 3
    assert reasons(host) == [LIMITED]


def test_a_replayed_answer_is_a_call_of_its_own(module_world):
    host = module_world.host("slow", "h", capabilities=CAN_ANSWER)
    params = calling("read", do="ask", question=FORM, rounds=2)
    state = host.result("tools/call", params)["requestState"]
    retry = {**params, "requestState": state, "inputResponses": {"key": YES}}
    assert [reason(host.result("tools/call", retry)) for _ in range(2)] == [None, LIMITED]


def test_the_state_of_an_approval_pays_for_no_other_call(module_world):
    host = module_world.host("each", "i", capabilities=CAN_ANSWER)
    state = host.call("write")["requestState"]
    other = {**calling("read"), "requestState": state}
    assert host.request("tools/call", other)["error"]["code"] == -32602
    assert reasons(host, host) == [None, LIMITED]


def test_a_busy_server_refuses_and_spends_no_approval(module_world, server):
    first, second = (module_world.host("narrow", who) for who in "jk")
    id_, pause = approved(module_world, second, tag="busy"), server.folder / "pause"
    pause.touch()
    with ThreadPoolExecutor() as pool:
        pool.submit(first.call, "read", do="progress", tag="holds")
        try:
            eventually(lambda: runs(server, "holds"))
            assert wait_of(second.call("run_approved", id=id_)) == 1
        finally:
            pause.unlink()
    assert reason(second.call("read", do="return", result={"content": 1})) == "outcome_unknown"
    assert said(second.call("run_approved", id=id_)) == {"tag": "busy"}


def test_the_manuals_policy_loads(world, server):
    policy = yaml.safe_load(blocks("limits", "yaml")[0])
    policy["servers"]["wiki"] |= server.launch
    world.write_policy(**policy)
    world.run("pin", "--yes")
    world.run("check")
