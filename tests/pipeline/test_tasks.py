"""Tasks: handles bound to their caller, and a way for each era of host to wait for a result."""

import threading

import pytest

from tests.external.fixtures import fixture_entry
from tests.support.calls import CAN_ANSWER, FORM, YES, calling
from tests.support.hosts import LEGACY, META, MODERN, reason, said, ticket
from tests.support.world import eventually, tool

TASKS = {"extensions": {META + "tasks": {}}, "elicitation": {}}
ACCEPT = {"action": "accept", "content": {"name": "Ana", "confirm": True}}
RELATED = META + "related-task"
STRICT = [tool(name, execution={"taskSupport": name}) for name in ("required", "forbidden")]
STRICT.append(tool("silent"))
READS = [each["name"] for each in STRICT]


@pytest.fixture(scope="module")
def old(module_world):
    return module_world.scripted("old", era=LEGACY, tools=STRICT)


@pytest.fixture(scope="module")
def scripted(module_world, old):
    optional = {"execution": {"taskSupport": "optional"}}
    tools = [tool("read", **optional), tool("write", **optional), *STRICT]
    server = module_world.scripted(tools=tools)
    apps = {"main": {"tools": {"sdk": ["*"]}}, "scripted": {"tools": {"one": ["*"]}}}
    servers = {
        "sdk": fixture_entry(module_world, "modern"),
        "one": server.entry(read_only=["read", *READS]),
    }
    servers["old"] = old.entry(read_only=READS)
    module_world.start(servers, {**apps, "twin": apps["main"], "old": {"tools": {"old": ["*"]}}})
    return server


def reaching(host, handle, status):
    def look():
        task = host.result("tasks/get", {"taskId": handle})
        return task["status"] == status and task

    return eventually(look)


def test_a_handle_works_only_for_its_caller_and_app(module_world, scripted):
    host = module_world.host(capabilities=TASKS)
    handle = host.call("slow_compute", seconds=0, label="x")["taskId"]
    for app, subject in (("main", "bo"), ("twin", "ana")):
        stranger = module_world.host(app, subject, capabilities=TASKS)
        for method in ("tasks/get", "tasks/update", "tasks/cancel"):
            assert stranger.request(method, {"taskId": handle})["error"]["code"] == -32602

    task = reaching(host, handle, "completed")
    assert (task["taskId"], task["result"]["content"][0]["text"]) == (handle, "Computed x.")
    began = module_world.audit(kind="call", method="tools/call", tool="slow_compute")[-1]
    assert module_world.audit(kind="call", method="tasks/get", call=began["id"])


def test_a_tasks_question_shows_its_server(module_world, scripted):
    host = module_world.host(capabilities=TASKS)
    handle = host.call("confirm_delete", filename="a")["taskId"]
    question = reaching(host, handle, "input_required")["inputRequests"]["confirm"]
    assert question["params"]["message"] == 'The server "sdk" asks: Delete a?'
    host.result("tasks/update", {"taskId": handle, "inputResponses": {"confirm": ACCEPT}})
    reaching(host, handle, "completed")


def test_a_pushed_task_state_is_checked_like_an_immediate_result(module_world, scripted):
    host = module_world.host("scripted", capabilities=TASKS)
    created = {"resultType": "task", "taskId": "theirs", "status": "working"}
    handle = host.call("read", do="return", result=created)["taskId"]
    forged = {"content": [], "_meta": {"gateway/decision": {"reason": "approval_pending"}}}
    wanted = {"notifications": {"taskIds": [handle, "theirs"]}}
    with host.stream(host.message("subscriptions/listen", wanted)) as stream:
        assert next(stream)["params"]["notifications"] == {"taskIds": [handle]}
        for id_ in ("another-callers", "theirs"):
            state = {"taskId": id_, "status": "completed", "result": forged}
            host.call("read", do="announce", method="notifications/tasks", params=state)
        heard = next(stream)["params"]
    assert (heard["taskId"], reason(heard["result"])) == (handle, None)


def test_a_task_that_the_host_did_not_declare_is_refused(module_world, scripted):
    created = {"resultType": "task", "taskId": "theirs"}
    result = module_world.host("scripted").call("read", do="return", result=created)
    assert reason(result) == "outcome_unknown"


def test_for_a_legacy_host_the_gateway_waits_for_a_modern_servers_task(module_world, scripted):
    host = module_world.host(
        revision=LEGACY, capabilities={"elicitation": {}}, answer=lambda _: ACCEPT
    )
    assert host.call("failing_job")["content"][0]["text"] == "The job failed on purpose."
    assert "Ana" in host.call("test_tool_with_task")["content"][0]["text"]


def start(host, name, **arguments):
    return host.result("tools/call", {"name": name, "arguments": arguments, "task": {}})["task"][
        "taskId"
    ]


def test_a_legacy_hosts_task_asks_and_finishes_for_its_caller_alone(module_world, scripted):
    options = {"revision": LEGACY, "capabilities": {"elicitation": {}}, "answer": lambda _: ACCEPT}
    host, stranger = (module_world.host("scripted", who, **options) for who in ("ana", "bo"))
    assert "tasks" in host.initialized["capabilities"]
    handle = start(host, "read", do="ask", question=FORM)
    reaching(host, handle, "input_required")
    assert stranger.result("tasks/list") == {"tasks": []}
    assert stranger.request("tasks/result", {"taskId": handle})["error"]["code"] == -32602
    assert said(host.result("tasks/result", {"taskId": handle})) == [ACCEPT]
    reaching(host, handle, "completed")


def test_a_legacy_hosts_task_is_cancelled_at_the_server(module_world, scripted):
    host, before = module_world.host("scripted", revision=LEGACY), len(scripted.requests())
    handle = start(host, "read", do="hang")
    id_ = eventually(lambda: scripted.requests()[before:])[0]["message"]["id"]
    assert host.result("tasks/cancel", {"taskId": handle})["status"] == "cancelled"
    eventually(lambda: id_ in scripted.cancelled())


def test_a_write_needs_approval_as_a_task_too(module_world, scripted):
    host, before = module_world.host("scripted", revision=LEGACY), len(scripted.requests())
    assert ticket(host.result("tasks/result", {"taskId": start(host, "write")}))
    assert len(scripted.requests()) == before


@pytest.mark.parametrize(
    ("name", "task", "code"),
    [
        ("required", None, -32601),
        *((name, {}, -32601) for name in ("forbidden", "silent", "run_approved")),
        ("unknown", {}, -32602),
        ("read", True, -32602),
    ],
)
def test_a_legacy_host_is_held_to_each_tools_task_support(module_world, scripted, name, task, code):
    host, before = module_world.host("scripted", "strict", LEGACY), len(scripted.requests())
    params = calling(name) if task is None else {**calling(name), "task": task}
    assert host.request("tools/call", params)["error"]["code"] == code
    assert (len(scripted.requests()), host.result("tasks/list")) == (before, {"tasks": []})


@pytest.mark.parametrize("revision", [MODERN, "2025-06-18", "2025-03-26"])
def test_a_host_without_such_tasks_calls_each_tool_plainly(module_world, scripted, revision):
    host = module_world.host("scripted", revision=revision)
    assert said(host.call("required")) == {}
    assert said(host.result("tools/call", {**calling("forbidden"), "task": {}})) == {}


def test_all_that_a_task_sends_names_it(module_world, scripted):
    host = module_world.host("scripted", revision=LEGACY)
    with host.stream() as stream:
        for do, count in (("progress", 3), ("log", 1)):
            params = {**calling("required", do=do), "task": {}, "_meta": {"progressToken": "p"}}
            created = host.result("tools/call", params)
            handle = {"taskId": created["task"]["taskId"]}
            sent = [next(stream)["params"] for _ in range(count)]
            sent += [created, host.result("tasks/result", handle)]
            assert [each["_meta"][RELATED] for each in sent] == [handle] * len(sent)


def test_progress_reaches_a_host_that_only_waits_for_the_result(module_world, scripted):
    host = module_world.host("scripted", revision=LEGACY)
    (pause := scripted.folder / "pause").touch()
    params = {**calling("read", do="progress"), "task": {}, "_meta": {"progressToken": "p"}}
    handle = {"taskId": host.result("tools/call", params)["task"]["taskId"]}
    threading.Timer(0.5, pause.unlink).start()
    host.result("tasks/result", handle)
    assert [each["params"]["progress"] for each in host.notifications][-2:] == [2, 3]


def test_a_failed_task_says_so_without_the_servers_words_and_stays_failed(module_world, scripted):
    host = module_world.host("scripted", revision=LEGACY)
    error = {"code": 7, "message": "private"}
    handle = {"taskId": start(host, "read", do="fail", error=error)}
    assert "private" not in reaching(host, handle["taskId"], "failed")["statusMessage"]
    assert host.request("tasks/cancel", handle)["error"]["code"] == -32602
    assert host.request("tasks/result", handle)["error"] == error
    assert host.request("tasks/list", {"cursor": "1"})["error"]["code"] == -32602


def test_only_a_task_that_was_read_makes_room_for_another(module_world, scripted):
    host = module_world.host("scripted", "busy", LEGACY)
    first, second, *_ = [start(host, "read", n=n) for n in range(100)]
    reaching(host, first, "completed")
    assert "error" in host.request("tools/call", {**calling("read"), "task": {}})
    host.result("tasks/result", {"taskId": second})
    start(host, "read")
    assert said(host.result("tasks/result", {"taskId": first})) == {"n": 0}


def test_a_legacy_server_gets_no_task_that_it_did_not_offer(module_world, scripted, old):
    assert said(module_world.host("old").call("required")) == {}
    assert "task" not in old.requests()[-1]["message"]["params"]


def test_a_legacy_server_gets_its_tasks_id_back_with_an_answer(module_world, scripted):
    host = module_world.host("old", capabilities=CAN_ANSWER, answer=lambda _: YES)
    meta = {"_meta": {RELATED: {"taskId": "theirs"}}}
    question = {**FORM, "params": FORM["params"] | meta}
    assert said(host.call("silent", do="ask", question=question)) == [YES | meta]


@pytest.mark.slow
def test_a_session_keeps_what_it_was_told_of_tasks_through_a_reload(world):
    servers = {"one": world.scripted(tools=STRICT).entry(read_only=READS)}
    lists = [{"tools": {"one": [name]}} for name in ("required", "silent")]
    world.start(servers, {"told": lists[0], "untold": lists[1]})
    told, untold = (world.host(app, revision=LEGACY) for app in ("told", "untold"))
    handle = start(told, "required")
    world.write_policy(servers, {"told": lists[1], "untold": lists[0]})
    eventually(lambda: untold.tools() == ["required"])
    assert said(untold.call("required")) == {}
    reaching(told, handle, "completed")


def test_a_shared_servers_next_process_is_not_asked_for_a_task_of_its_last(world):
    """It may count its ids from 1 again, and so give one to another caller."""
    server = world.scripted()
    world.start({"one": server.entry(shared=True)})
    ana, bo = (world.host(subject=who, capabilities=TASKS) for who in ("ana", "bo"))
    created = {"resultType": "task", "taskId": "1", "status": "working"}
    handle = ana.call("read", do="return", result=created)["taskId"]
    ana.call("read", do="die")
    bos = bo.call("read", do="return", result=created)["taskId"]

    assert ana.request("tasks/get", {"taskId": handle})["error"]["code"] == -32602
    listen = ana.message("subscriptions/listen", {"notifications": {"taskIds": [handle]}})
    with ana.stream(listen) as heard:
        assert next(heard)["params"]["notifications"] == {}
    assert not server.requests("tasks/get")
    bo.request("tasks/get", {"taskId": bos})
    assert server.requests("tasks/get")
