"""`replay` and `suggest` on one trail, which a real gateway wrote."""

import json
from types import SimpleNamespace

import httpx2
import pytest
import yaml

from tests.support.calls import CAN_ANSWER, FORM, YES, approved, calling
from tests.support.hosts import reason, ticket
from tests.support.world import eventually, tool

SECRET = "ghp_" + "a1B2" * 9
PAIR = {"pair": {"servers": ["wiki", "web"]}}


@pytest.fixture(scope="module")
def trail(module_world):
    world = module_world
    wiki = world.scripted(
        "wiki",
        tools=[tool(name) for name in ("read", "write", "ask", "limited", "bulk", "unused")],
        prompts=[{"name": "triage"}, {"name": "spare"}],
        resources=[{"uri": "doc://a/1", "name": "A page"}],
    )
    web, gone = world.scripted("web"), world.scripted("gone", "http")
    limits = {"limited": {"rate_limit": "1/day"}}
    servers = {
        "wiki": wiki.entry(read_only=["read", "ask", "limited"], tools=limits, shared=True),
        "web": web.entry(labels=["egress"], shared=True),
        "gone": gone.entry(),
    }
    lists = {"prompts": {"wiki": ["*"]}, "resources": {"wiki": ["doc://a/*", "doc://b/*"]}}
    apps = {name: {"tools": {name: ["*"]}, "conversation_header": "X-Chat"} for name in servers}
    apps["wiki"] |= lists
    apps["idle"] = {"tools": {"web": ["*"]}}
    world.env["BOT_SECRET"] = "a-long-secret-for-the-bot-0123456789"
    auth = {"clients": {"bot": {"secret": "${BOT_SECRET}"}}}
    world.start(servers, apps, auth=auth)

    writer = world.host("wiki", "writer", capabilities=CAN_ANSWER, answer=lambda _: YES)
    writer.call("write", n=1)
    assert reason(writer.call("run_approved", id=approved(world, writer, n=1))) is None
    world.run("approvals", "deny", ticket(writer.call("write", n=2)), "--yes")
    assert reason(writer.call("write", n=2)) == "approval_denied"
    assert reason(writer.call("ask", do="ask", question=FORM)) is None
    assert [reason(writer.call("limited")) for _ in "12"] == [None, "rate_limited"]
    writer.result("prompts/get", {"name": "triage"})
    writer.result("resources/read", {"uri": "doc://a/1"})
    writer.request("tools/call", calling("no_such_tool"))
    writer.call("read", password="hunter2", n=1)
    writer.call("write", text=SECRET)
    assert reason(world.host("web", "leaky").call("read", text=SECRET)) == "secret_in_arguments"

    for subject in ("cleared", "kept"):
        world.host("wiki", subject).call("read", n=0)
    world.run("exposure", "clear", "cleared")
    for subject in ("cleared", "kept"):
        world.host("web", subject).call("read")

    for app, chat in [("wiki", "1"), ("web", "2"), ("web", "1")]:
        form = {"grant_type": "client_credentials", "resource": f"{world.url}/mcp/{app}"}
        login = ("bot", world.env["BOT_SECRET"])
        issued = httpx2.post(f"{world.url}/oauth/token", data=form, auth=login, trust_env=False)
        bot = world.host(app, token=issued.json()["access_token"])
        bot.result("tools/call", calling("read", n=0), {"X-Chat": chat})

    busy = world.host("wiki", "busy")
    world.run("approvals", "approve", ticket(busy.call("bulk", n=0)), "--yes", "--for", "1h")
    assert [reason(busy.call("bulk", n=n)) for n in (1, 2, 3)] == [None] * 3

    unlucky = world.host("gone", "unlucky")
    world.host("gone", "lucky").call("read")
    gone.stop()
    assert reason(unlucky.call("read")) == "upstream_unavailable"
    for subject in ("lucky", "unlucky"):
        world.host("web", subject).call("read")
    eventually(lambda: world.audit(subject="unlucky", app="web", kind="outcome"))
    world.stop()

    def replay(*options, status=1, **edits):
        world.write_policy(**{"servers": servers, "apps": apps, "auth": auth, **edits})
        return json.loads(world.run("replay", "--json", *options, status=status).stdout)

    return SimpleNamespace(world=world, replay=replay, servers=servers, apps=apps)


def brief(groups):
    return sorted(tuple(map(g.get, ("tool", "was", "now", "why", "count"))) for g in groups)


def rules(tools, then="deny", **more):
    return {"r": {"tools": {"wiki": tools}, "then": then, **more}}


def test_the_policy_that_wrote_the_trail_changes_nothing_under_any_names(trail):
    renamed = {name: {**entry, "prefix": "x_"} for name, entry in trail.servers.items()}
    for servers in (trail.servers, renamed):
        found = trail.replay(status=0, servers=servers)
        assert (found["changes"], found["unjudged"]) == ([], [])


def test_a_call_counts_once_through_its_retries_approval_and_rounds(trail):
    assert len(trail.world.audit(kind="call", tool="ask")) == 2
    assert brief(trail.replay(rules=rules(["write", "ask", "limited"]))["changes"]) == [
        ("wiki.ask", "allow", "deny", "rule_denied rule:r", 1),
        ("wiki.limited", "allow", "deny", "rule_denied rule:r", 1),
        ("wiki.write", "ask", "deny", "rule_denied rule:r", 3),
    ]
    assert brief(trail.replay(rules=rules(["write"], "skip_approval"))["changes"]) == [
        ("wiki.write", "ask", "allow", "rule:r", 3)
    ]


def test_each_call_under_a_grant_counts(trail):
    changes = trail.replay(rules=rules(["bulk"], when="args.n > 0"))["changes"]
    assert brief(changes) == [("wiki.bulk", "ask", "deny", "rule_denied rule:r", 3)]


def test_a_repeated_outcome_touches_what_its_call_did(world):
    servers = {name: world.scripted(name).entry(shared=True) for name in ("wiki", "web")}
    world.start(servers, {name: {"tools": {name: ["*"]}} for name in servers}, forbid=PAIR)
    host = world.host("wiki", "ana")
    id_ = approved(world, host, n=1)
    host.call("run_approved", id=id_)
    world.run("exposure", "clear", "ana")
    host.call("run_approved", id=id_)
    assert reason(world.host("web", "ana").call("read")) == "forbidden_combination"
    found = json.loads(world.run("replay", "--json").stdout)
    assert (found["calls"], found["changes"]) == (2, [])


def test_a_shadow_rule_changes_nothing(trail):
    assert trail.replay(status=0, rules=rules(["*"], shadow=True))["changes"] == []


def test_a_new_set_follows_callers_conversations_and_clears(trail):
    (change,) = trail.replay(forbid=PAIR)["changes"]
    assert brief([change]) == [("web.read", "allow", "deny", "forbidden_combination set:pair", 2)]
    assert trail.world.audit(id=change["example"])[0]["subject"] == "kept"
    merged = {name: {**app, "conversation_header": None} for name, app in trail.apps.items()}
    assert trail.replay(forbid=PAIR, apps=merged)["changes"][0]["count"] == 3
    trail.replay(status=0, forbid={"pair": {**PAIR["pair"], "window": "0.001ms"}})


def test_a_call_that_never_left_touched_nothing(trail):
    (change,) = trail.replay(forbid={"pair": {"servers": ["gone", "web"]}})["changes"]
    assert change["count"] == 1
    assert trail.world.audit(id=change["example"])[0]["subject"] == "lucky"


def test_since_counts_later_calls_and_remembers_earlier_ones(trail):
    last = trail.world.audit(kind="call", subject="bot")[-1]
    (change,) = trail.replay("--since", last["time"], forbid=PAIR)["changes"]
    assert (change["count"], change["example"]) == (1, last["id"])


def test_only_what_depends_on_a_redacted_argument_cannot_be_judged(trail):
    when = "has(args.password) && args.password == 'hunter2'"
    found = trail.replay(status=0, rules=rules(["read"], when=when))
    assert brief(found["unjudged"]) == [
        ("wiki.read", "allow", None, "rule:r reads a redacted argument", 1)
    ]
    assert "0 would change and 1 cannot be judged" in trail.world.run("replay").stdout
    found = trail.replay(rules=rules(["read"], when="args.n == 1"))
    assert (found["unjudged"], found["changes"][0]["count"]) == ([], 1)


def test_prompts_resources_and_whole_apps_that_go_are_changes(trail):
    apps = {**trail.apps, "wiki": {"tools": {"wiki": ["*"]}}}
    del apps["gone"]
    assert {change["tool"] for change in trail.replay(apps=apps)["changes"]} == {
        "wiki.triage",
        "a resource of wiki",
        "gone.read",
    }


def test_what_suggest_prints_can_be_pasted_and_refuses_no_recorded_call(trail):
    trail.replay(status=0)
    printed = trail.world.run("suggest").stdout
    suggested = yaml.safe_load(printed)["apps"]
    assert suggested["wiki"] == {
        "tools": {"wiki": ["ask", "bulk", "limited", "read", "write"]},
        "prompts": {"wiki": ["triage"]},
        "resources": {"wiki": ["doc://a/*"]},
    }
    assert "idle" not in suggested and "# idle has no recorded call" in printed
    wiki = json.loads(trail.world.run("suggest", "wiki", "--json").stdout)["apps"]["wiki"]
    assert wiki["unused"] == ["wiki.unused"] and 0 < wiki["tokens_saved"] < wiki["tokens"] / 4
    assert f"saves {wiki['tokens_saved']} of" in printed
    pasted = {name: app | suggested.get(name, {}) for name, app in trail.apps.items()}
    trail.replay(status=0, apps=pasted)
