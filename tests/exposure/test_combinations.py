"""A forbidden set never meets, whichever way its members are reached."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.approvals.desk import held, runs, words
from tests.exposure.conftest import HEADER
from tests.support.calls import CAN_ANSWER, FORM, YES, calling
from tests.support.hosts import LEGACY, META, MODERN, Host, reason, said, ticket
from tests.support.manual import blocks
from tests.support.world import await_port, eventually, free_port

FORBIDDEN, PENDING = "forbidden_combination", "approval_pending"
TASKS = {"extensions": {META + "tasks": {}}}
METHODS = ["tools/call", "prompts/get", "resources/read", "completion/complete"]

pytestmark = pytest.mark.usefixtures("servers")


def use(host, method="tools/call", conversation=None):
    """Why a request to the app's one server is refused, if it is."""
    params = {
        "tools/call": calling("read"),
        "prompts/get": {"name": "hint"},
        "completion/complete": {"ref": {"type": "ref/prompt", "name": "hint"}},
    }.get(method, {"uri": host.url.rpartition("/")[2] + "://1"})
    reply = host.request(method, params, {HEADER: conversation})
    return reply["error"]["data"]["reason"] if "error" in reply else reason(reply["result"])


@pytest.mark.parametrize("method", [*METHODS, "resources/subscribe"])
def test_each_kind_of_request_is_remembered_and_refused(module_world, servers, who, method):
    assert use(module_world.host("files", who, LEGACY), method) is None
    assert use(module_world.host("web", who)) == FORBIDDEN
    assert use(module_world.host("web", f"{who}b")) is None
    before = len(servers["files"].requests(method))
    assert use(module_world.host("files", f"{who}b", LEGACY), method) == FORBIDDEN
    assert method == "resources/subscribe" or len(servers["files"].requests(method)) == before


def test_a_modern_subscription_is_left_out_of_its_stream(module_world, who):
    use(module_world.host("web", who))
    host = module_world.host("files", who)
    wanted = {"notifications": {"resourceSubscriptions": ["files://1"]}}
    with host.stream(host.message("subscriptions/listen", wanted)) as stream:
        assert not next(stream)["params"]["notifications"].get("resourceSubscriptions")
    assert module_world.audit(subject=who, reason=FORBIDDEN)


def test_a_refusal_names_the_earlier_call_and_is_not_remembered(module_world, servers, who):
    files, web = module_world.host("files", who), module_world.host("web", who)
    use(files)
    refusal = words(web.call("read", tag=who))
    assert all(part in refusal for part in ("files.read at", "`files-with-web`", "Keep them"))
    assert reason(web.call("write", tag=who)) == FORBIDDEN
    assert not runs(servers["web"], who) and use(files) is None
    first, second, *_ = module_world.audit(kind="call", subject=who)
    assert second["detail"]["findings"][0]["earlier"] == [first["id"]]


def test_a_call_that_is_held_or_never_leaves_is_not_remembered(module_world, servers, who):
    held(module_world.host("files", who))
    down = module_world.host("down", who)
    assert reason(down.call("read", http={"status": 401})) == "upstream_unavailable"
    servers["down"].stop()
    assert use(down) == "upstream_unavailable"
    assert use(module_world.host("web", who)) is None


def test_an_approval_does_not_lift_a_set_that_denies(module_world, servers, who):
    web = module_world.host("web", who)
    id_ = held(web, tag=who)
    module_world.run("approvals", "approve", id_, "--yes")
    use(module_world.host("files", who))
    assert reason(web.call("run_approved", id=id_)) == FORBIDDEN
    module_world.run("exposure", "clear", who)
    assert said(web.call("run_approved", id=id_)) == {"tag": who}


def test_a_repeated_outcome_is_a_touch_too(module_world, who):
    files = module_world.host("files", who)
    id_ = held(files)
    module_world.run("approvals", "approve", id_, "--yes")
    for _ in range(2):
        assert reason(files.call("run_approved", id=id_)) is None
        assert use(module_world.host("web", who)) == FORBIDDEN
        module_world.run("exposure", "clear", who)


def test_a_touch_counts_for_its_sets_window(module_world, who):
    brief, web = module_world.host("brief", who), module_world.host("web", who)
    started = time.time()
    use(brief)
    eventually(lambda: use(web) is None)
    assert time.time() - started >= 1


def test_the_trifecta_asks_each_time_and_leaves_reads_quiet(module_world, who):
    mail, chat = module_world.host("mail", who), module_world.host("chat", who)
    assert (use(chat), use(mail)) == (None, None)
    result = chat.call("read", n=1)
    assert "mail.read at" in words(result) and "`lethal-trifecta`" in words(result)
    assert (
        "mail.read at" in module_world.run("approvals", "approve", ticket(result), "--yes").output
    )
    assert said(chat.call("read", n=1)) == {"n": 1}
    assert use(mail) is None
    assert [use(chat, method) for method in METHODS] == [PENDING] * 3 + [FORBIDDEN]


def test_a_tools_labels_replace_its_servers(module_world, who):
    module_world.host("mail", who).call("count")
    assert use(module_world.host("chat", who)) is None


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
def test_an_answer_cannot_carry_out_what_was_read_meanwhile(module_world, servers, who, revision):
    def read_then_answer(question):
        use(module_world.host("mail", who))
        return YES

    chat = module_world.host(
        "chat", who, revision, capabilities=CAN_ANSWER, answer=read_then_answer
    )
    assert reason(chat.call("read", do="ask", question=FORM, tag=who))
    assert len(runs(servers["chat"], who)) == 1


def test_an_unapproved_task_can_be_polled_but_told_nothing_new(module_world, servers, who):
    chat = module_world.host("chat", who, capabilities=TASKS)
    created = {"do": "return", "result": {"resultType": "task", "taskId": "t", "status": "working"}}
    early = chat.call("read", **created)["taskId"]
    use(module_world.host("mail", who))
    module_world.run("approvals", "approve", held(chat, "read", **created), "--yes")
    approved = chat.call("read", **created)["taskId"]
    answers = {"inputResponses": {"key": YES}}
    assert chat.request("tasks/update", {"taskId": early, **answers})["error"]["data"]
    assert not servers["chat"].requests("tasks/update")
    chat.request("tasks/get", {"taskId": early})
    chat.request("tasks/update", {"taskId": approved, **answers})
    assert servers["chat"].requests("tasks/get") and servers["chat"].requests("tasks/update")


def test_a_task_is_not_polled_past_a_set_that_denies(module_world, who):
    files = module_world.host("files", who, capabilities=TASKS)
    created = {"resultType": "task", "taskId": "t", "status": "working"}
    handle = files.call("read", do="return", result=created)["taskId"]
    module_world.run("exposure", "clear", who)
    assert use(module_world.host("web", who)) is None
    assert files.request("tasks/get", {"taskId": handle})["error"]["data"]["reason"] == FORBIDDEN


def test_the_manuals_commands_succeed(module_world):
    use(module_world.host("files", "ana"))
    for line in blocks("combinations", "sh")[0].splitlines():
        assert "ana" in module_world.run(*line.split()[1:]).stdout


def bot(world, app, name):
    form = {"grant_type": "client_credentials", "resource": f"{world.url}/mcp/{app}"}
    auth = name, world.env["BOT_SECRET"]
    granted = httpx2.post(f"{world.url}/oauth/token", data=form, auth=auth, trust_env=False)
    return world.host(app, token=granted.json()["access_token"])


@pytest.mark.parametrize(
    ("name", "first", "second", "expected"),
    [
        ("bot0", "a", "a", FORBIDDEN),
        ("bot1", "a", "b", None),
        ("bot2", None, "a", FORBIDDEN),
        ("bot3", "a", None, FORBIDDEN),
        ("bot4", "a", "", FORBIDDEN),
    ],
)
def test_a_header_tells_a_bots_conversations_apart(module_world, name, first, second, expected):
    assert use(bot(module_world, "files", name), conversation=first) is None
    assert use(bot(module_world, "web", name), conversation=second) == expected


def test_a_person_cannot_start_a_new_conversation(module_world, who):
    use(module_world.host("files", who), conversation="a")
    assert use(module_world.host("web", who), conversation="b") == FORBIDDEN


def test_the_operator_lists_and_clears(module_world, who):
    for subject in (who, f"{who}b"):
        use(module_world.host("files", subject))
    (row,) = json.loads(module_world.run("exposure", "list", who, "--json").stdout)
    assert (row["member"], row["what"], row["app"]) == ("server:files", "files.read", "files")
    assert row["caller"] in module_world.run("exposure", "list").stdout
    module_world.run("exposure", "clear", row["caller"])
    assert "Nothing is remembered" in module_world.run("exposure", "clear", who, status=1).stderr
    (record,) = module_world.audit(kind="exposure", subject=who)
    assert record["detail"]["by"].startswith("operator:")
    assert [use(module_world.host("web", each)) for each in (who, f"{who}b")] == [None, FORBIDDEN]


def test_a_subject_of_two_callers_clears_neither(module_world):
    use(module_world.host("brief", "bot0"))
    use(bot(module_world, "brief", "bot0"), conversation="z")
    assert "client:gateway/bot0" in module_world.run("exposure", "clear", "bot0", status=2).stderr
    assert not module_world.audit(kind="exposure", subject="bot0")


def test_parallel_calls_to_two_processes_let_one_side_through(module_world, servers, who):
    port = free_port()
    second = module_world.spawn([sys.executable, "-m", "gateway", "serve", "--port", str(port)])
    await_port(port, second)
    public = {"host": f"127.0.0.1:{module_world.port}"}

    def call(app, port, token, tag):
        host = Host(f"http://127.0.0.1:{port}/mcp/{app}", token)
        try:
            return reason(host.result("tools/call", calling("read", tag=tag), public))
        finally:
            host.close()

    with ThreadPoolExecutor(8) as pool:
        for tag in (f"{who}-{n}" for n in range(6)):
            tokens = {app: module_world.token(app, tag) for app in ("files", "web")}
            ways = [(app, p, tokens[app], tag) for p in (port, module_world.port) for app in tokens]
            reasons = list(pool.map(call, *zip(*ways * 2, strict=True)))
            assert sorted(len(runs(servers[app], tag)) for app in tokens) == [0, 4]
            assert reasons.count(FORBIDDEN) == 4


def test_exposure_outlives_a_crash_and_the_trifecta_can_be_redefined(world):
    server = world.scripted()
    entries = {"mail": server.entry(labels=["private"]), "chat": server.entry(labels=["egress"])}
    apps = {name: {"tools": {name: ["*"]}} for name in entries}
    world.start(entries, apps)
    mail, chat = world.host("mail"), world.host("chat")
    assert (use(mail), use(chat)) == (None, None)
    world.gateway.kill()
    world.gateway.wait()
    world.write_policy(entries, apps, forbid={"lethal-trifecta": {"labels": ["private", "egress"]}})
    world.serve()
    assert (use(world.host("chat")), use(world.host("mail"))) == (FORBIDDEN, None)
