"""What a scraper sees of one running gateway."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from gateway.telemetry import metrics
from tests.support.hosts import LEGACY, MODERN, reason, ticket
from tests.support.manual import DOCS, blocks
from tests.support.outages import unwritable
from tests.support.world import eventually, tool
from tests.telemetry.scraper import SECRET, scrape

pytestmark = pytest.mark.shares_world("servers")
CONTEXT = {
    "traceparent": "00-" + "ab" * 16 + "-" + "cd" * 8 + "-01",
    "tracestate": "vendor=1",
    "baggage": "team=docs",
}


@pytest.fixture(scope="module")
def servers(module_world):
    world = module_world
    servers = {
        "one": world.scripted(tools=[tool("read"), tool("write"), tool("spare")]),
        "old": world.scripted("old", "http", era=LEGACY),
    }
    entries = {
        "one": servers["one"].entry(shared=True),
        "old": servers["old"].entry(prefix="old_", shared=True, recheck="200ms"),
    }
    apps = {"main": {"tools": {"one": ["*"], "old": ["*"]}, "resources": {"one": ["notes://*"]}}}
    apps["asking"] = {"tools": {"one": ["write"]}, "approval": {"by": "caller"}}
    world.env["METRICS_SECRET"] = SECRET
    world.start(entries, apps, **yaml.safe_load(blocks("telemetry", "yaml")[0]))
    return servers


@pytest.fixture(scope="module")
def host(module_world, servers):
    return module_world.host()


def test_only_the_secret_opens_it_and_at_any_address(world, host):
    def get(authorization):
        headers = {"host": "replica-2:8080", "authorization": authorization}
        return host.http.get(f"{world.url}/metrics", headers=headers)

    for wrong in ("", f"Basic {SECRET}", f"Bearer {host.token}", "Bearer é".encode()):
        refused = get(wrong)
        assert (refused.status_code, "gateway_" in refused.text) == (401, False)
    assert "gateway_workers" in get(f"Bearer {SECRET}").text
    eventually(lambda: scrape(world.port).total("gateway_sign_ins_refused_total") == 3)


def test_the_secret_is_redacted(world, host):
    assert SECRET not in json.dumps(host.call("read", text=SECRET))
    assert SECRET not in json.dumps(world.audit())


def test_the_counts_are_those_of_the_trail(world, host):
    host.call("read")
    host.call("read", do="return", result={"content": [], "isError": True})
    host.request("tools/call", {"name": "invented-name"})
    host.result("resources/read", {"uri": "notes://invented-uri"})
    calls = world.audit(kind="call")
    allowed = sum(record["decision"] == "allow" for record in calls)
    eventually(lambda: scrape(world.port).total("gateway_outcomes_total") == allowed)
    seen = scrape(world.port)
    assert seen.total("gateway_calls_total", app="main") == len(calls)
    assert seen.total("gateway_calls_total", decision="deny", reason="unknown_tool") == 1
    assert seen.total("gateway_tool_calls_total", server="one", tool="read") == allowed - 1
    assert seen.total("gateway_outcomes_total", status="tool_error") == 1
    assert seen.total("gateway_call_duration_seconds_count", server="one") == allowed
    assert seen.total("gateway_audit_commit_seconds_bucket", le="+Inf") == len(calls)
    assert seen.values("gateway_workers", policy=calls[0]["policy"]) == [1]
    assert "invented" not in seen.text


def test_a_flood_of_bad_tokens_is_counted_in_full_and_at_once(world, host):
    for token in (None, *["Bearer wrong"] * 30):
        assert host.post(host.message("tools/list"), {"authorization": token}).status_code == 401
    assert scrape(world.port).values("gateway_tokens_refused_total", app="main") == [30]


def test_calls_in_flight_come_and_go(world, host, servers):
    def in_flight():
        return scrape(world.port).values("gateway_calls_in_flight", server="one")

    (pause := servers["one"].folder / "pause").touch()
    with ThreadPoolExecutor() as threads:
        threads.submit(host.call, "read", do="progress")
        try:
            eventually(lambda: in_flight() == [1])
        finally:
            pause.unlink()
    assert in_flight() == [0]


def test_pending_approvals_are_counted_until_decided(world, host):
    id_ = ticket(host.call("write"))
    seen = scrape(world.port)
    assert seen.values("gateway_approvals_pending") == [1]
    assert seen.total("gateway_approval_wait_seconds") > 0
    world.run("approvals", "deny", id_, "--yes")
    assert scrape(world.port).values("gateway_approvals_pending") == [0]


def test_a_second_attempt_names_the_first(world):
    asked = world.host(
        "asking",
        "ana",
        LEGACY,
        capabilities={"elicitation": {}},
        answer=lambda _: {"action": "accept"},
    )
    assert not reason(asked.call("write"))
    held, ran = world.audit(kind="call", app="asking")
    assert (held["decision"], ran["decision"]) == ("ask", "allow")
    assert ran["detail"]["retry_of"] == held["id"]


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
@pytest.mark.parametrize(("server", "name"), [("one", "read"), ("old", "old_read")])
def test_without_a_collector_trace_context_passes_unchanged(world, servers, revision, server, name):
    world.host(revision=revision).result("tools/call", {"name": name, "_meta": CONTEXT})
    assert CONTEXT.items() <= servers[server].requests()[-1]["message"]["params"]["_meta"].items()


def test_a_failing_trail_is_seen_while_it_lasts_and_counted_once(world, host):
    def refusals():
        return scrape(world.port).total("gateway_calls_total", reason="audit_unavailable")

    with unwritable(world):
        id_ = host.call("read")["_meta"]["gateway/decision"]["id"]
        seen = scrape(world.port)
        assert refusals() == 1
    assert seen.values("gateway_audit_up") == [0]
    assert seen.total("gateway_problems_total", event="audit_failed") >= 1
    assert not reason(host.call("read"))
    assert world.audit(id=id_)
    assert (refusals(), scrape(world.port).values("gateway_audit_up")) == (1, [1])


def test_a_held_tool_is_counted_until_it_returns_to_its_pin(world, host, servers):
    pinned = servers["one"].script["tools"]
    for tools, held in (([*pinned[:2], tool("spare", "Changed.")], 1), (pinned, 0)):
        servers["one"].change(tools=tools)
        host.call("read", do="announce", method="notifications/tools/list_changed")
        world.run("approvals", "approve", id_ := ticket(host.call("write", n=held)), "--yes")
        host.call("run_approved", id=id_)
        assert scrape(world.port).values("gateway_definitions_held", server="one") == [held]


def test_a_server_that_stops_is_down_and_one_id_joins_refusal_log_and_record(world, host, servers):
    assert scrape(world.port).values("gateway_server_up", server="old") == [1]
    servers["old"].stop()
    id_ = host.call("old_read")["_meta"]["gateway/decision"]["id"]
    assert world.audit(id=id_, kind="call")
    assert id_ in world.log()
    eventually(lambda: scrape(world.port).values("gateway_server_up", server="old") == [0])


def test_the_manual_lists_every_metric_and_no_other():
    page = (DOCS / "telemetry.md").read_text()
    rows = re.findall(r"^\| `((?:gateway|process)_\w+)` \| (\w+) \| (.*?) ?\|", page, re.MULTILINE)
    listed = {name: (kind, tuple(re.findall(r"\w+", labels))) for name, kind, labels in rows}
    assert listed == {name: (each.kind, each.labels) for name, each in metrics.ALL.items()}
