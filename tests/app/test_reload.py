"""A running gateway follows its files, and a bad policy leaves the last good one serving."""

import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.app.reloading import only, pid_of
from tests.support.calls import FORM, YES
from tests.support.hosts import LEGACY, MODERN, reason, said
from tests.support.world import eventually, tool
from tests.telemetry.scraper import OPEN, SECRET, scrape

LISTEN = {"notifications": {"toolsListChanged": True}}


def test_an_edit_is_served_and_heard_of_while_its_server_stays_up(world):
    servers = {"one": world.scripted().entry()}
    world.start(servers, only("read", "write"))
    modern, legacy = world.host(), world.host(revision=LEGACY)
    pid = pid_of(modern)
    with (
        modern.stream(modern.message("subscriptions/listen", LISTEN)) as heard,
        legacy.stream() as heard_too,
    ):
        next(heard)
        world.write_policy(servers, only("read"))
        changed = [next(heard)["method"], next(heard_too)["method"]]
        assert changed == ["notifications/tools/list_changed"] * 2
        assert modern.tools() == legacy.tools() == ["read"]
        assert said(modern.call("read", do="count")) == {"count": 2, "pid": pid}
        # The streams have moved on, so nothing holds the first policy.
        first, second = (each["policy"] for each in world.policy_events("loaded"))
        retired = eventually(lambda: world.policy_events("retired"))
        assert [each["policy"] for each in retired] == [first]
        assert [each["policy"] for each in world.audit(kind="call")] == [first, second]

        world.write_policy(servers, only("read", callers=["group:others"]))
        assert "method" not in next(heard, {})
        assert next(heard_too, None) is None
    assert modern.post(modern.message("tools/list")).status_code == 403


def test_a_bad_policy_leaves_the_last_good_one_serving_and_says_so(world):
    world.env["METRICS_SECRET"] = SECRET
    servers = {"one": world.scripted().entry()}
    world.start(servers, only("read"), **OPEN)
    host = world.host()
    failing = {"name": "writes", "app": "main", "call": "one.write", "expect": "allow"}
    world.write_policy(servers, only("read", "write"), tests=[failing], **OPEN)

    (record,) = eventually(lambda: world.policy_events("reload_failed"))
    assert "policy.yaml" in record["detail"]["cause"]
    assert "writes" in record["detail"]["cause"]
    assert record["id"] in world.log()
    assert scrape(world.port).total("gateway_policy_current") == 0
    assert host.tools() == ["read"]

    (world.policies / "policy.yaml").unlink()
    eventually(lambda: len(world.policy_events("reload_failed")) == 2)
    assert said(host.call("read")) == {}

    world.write_policy(servers, only("read", "write"), **OPEN)
    eventually(lambda: "write" in host.tools())
    eventually(lambda: scrape(world.port).total("gateway_policy_current") == 1)


def test_a_swapped_link_rotates_a_secret_for_that_server_alone(world):
    """As Kubernetes mounts a Secret: key -> ..data/key, and ..data is replaced."""
    mount, values = world.folder / "mount", ["first-0123456789abcdef", "second-0123456789abcdef"]
    for value in values:
        (mount / value[:3]).mkdir(parents=True)
        (mount / value[:3] / "key").write_text(value)
    (mount / "..data").symlink_to("fir")
    (mount / "key").symlink_to("..data/key")
    one, other = world.scripted(transport="http"), world.scripted("other")
    headers = {"X-Key": f"${{file:{mount}/key}}"}
    world.start({"one": one.entry(headers=headers), "other": other.entry(prefix="other_")})
    host = world.host()
    pid = pid_of(host, "other_read")

    (mount / "..new").symlink_to("sec")
    (mount / "..new").replace(mount / "..data")
    eventually(lambda: host.call("read") and one.requests()[-1]["headers"]["x-key"] == values[1])
    assert pid_of(host, "other_read") == pid
    echo = {"content": [{"type": "text", "text": values[1]}]}
    assert values[1] not in json.dumps(host.call("read", do="return", result=echo))
    world.stop()
    assert values[1] not in json.dumps(world.audit()) + world.log()


@pytest.mark.slow
def test_a_changed_grant_or_variable_restarts_a_process(world):
    one = world.scripted()
    world.start({"one": one.entry()})
    host = world.host()
    wider = {"sandbox": {"write": [str(one.folder)], "network": True}}
    for change in (wider, {}, {"env": {"A": "b"}}):
        pid = pid_of(host)
        world.write_policy({"one": one.entry(**change)})
        eventually(lambda pid=pid: pid_of(host) != pid)


def test_a_replaced_server_finishes_its_calls_and_questions_and_then_ends(world):
    server = world.scripted(era=LEGACY)
    world.start({"one": server.entry(env={"STEP": "1"})})
    host = world.host(capabilities={"elicitation": {}})
    old = pid_of(host)
    params = {"name": "read", "arguments": {"do": "ask", "question": FORM}}
    parked = host.result("tools/call", params)
    (pause := server.folder / "pause").touch()
    slow = world.host(subject="bo")
    with ThreadPoolExecutor() as threads:
        running = threads.submit(slow.call, "read", do="progress")
        eventually(lambda: len(server.requests()) == 3)
        world.write_policy({"one": server.entry(env={"STEP": "2"})})
        eventually(lambda: pid_of(host) != old)
        assert said(host.call("read", do="environment"))["STEP"] == "2"
        assert not world.policy_events("retired")
        pause.unlink()
        assert said(running.result()) == "done"
    eventually(lambda: world.policy_events("retired"))

    answers = dict.fromkeys(parked["inputRequests"], YES)
    retry = {**params, "inputResponses": answers, "requestState": parked["requestState"]}
    assert said(host.result("tools/call", retry)) == [YES]
    eventually(lambda: not psutil.pid_exists(old))


def test_a_new_pin_lifts_a_hold_and_other_edits_do_not(world):
    server = world.scripted()
    servers = {"one": server.entry(recheck="100ms")}
    world.start(servers)
    host = world.host()
    server.change(tools=[tool("read", "Changed."), tool("write")])
    eventually(lambda: "read" not in host.tools())

    world.write_policy({"one": server.entry(recheck="200ms")})
    eventually(lambda: world.policy_events("retired"))
    assert reason(host.call("read")) == "definition_changed"
    assert len(world.audit(kind="drift")) == 1

    world.run("pin", "--yes")
    eventually(lambda: "read" in host.tools())
    assert host.result("tools/list")["tools"][0]["description"] == "Changed."


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
@pytest.mark.slow
def test_a_subscription_ends_when_the_policy_takes_its_resource_away(world, revision):
    servers = {"one": world.scripted().entry()}
    world.start(servers, only("read", resources={"one": ["n://*"]}))
    host, uris = world.host(revision=revision), ["n://gone", "n://kept"]
    listen = None
    if revision == MODERN:
        wanted = {"notifications": {"resourceSubscriptions": uris}}
        listen = host.message("subscriptions/listen", wanted)
    for uri in () if listen else uris:
        host.result("resources/subscribe", {"uri": uri})
    with host.stream(listen) as heard:
        world.write_policy(servers, only("read", resources={"one": ["n://kept"]}))
        eventually(lambda: world.policy_events("retired"))
        for uri in uris:
            update = {"method": "notifications/resources/updated", "params": {"uri": uri}}
            host.call("read", do="announce", **update)
        updates = (each for each in heard if each["method"] == update["method"])
        assert next(updates)["params"]["uri"] == "n://kept"
    assert world.audit(kind="call", method="resources/subscribe", decision="deny")


def test_sighup_reloads_and_keeps_what_has_been_counted(world):
    world.start({"one": world.scripted().entry()}, only("read", rate_limit="1/h"))
    host = world.host()
    assert reason(host.call("read")) is None
    world.gateway.send_signal(signal.SIGHUP)
    eventually(lambda: len(world.policy_events("loaded")) == 2)
    assert reason(host.call("read")) == "rate_limited"


def test_a_body_that_is_held_back_does_not_keep_a_right(world):
    server = world.scripted()
    world.start({"one": server.entry()}, only("read", "write"))
    host = world.host()
    message = host.message("tools/call", {"name": "read"})
    body = json.dumps(message).encode()
    headers = {**host.headers(message), "host": world.url[7:], "content-length": len(body)}
    lines = ["POST /mcp/main HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items()), "", ""]
    with socket.create_connection(("127.0.0.1", world.port)) as connection:
        connection.sendall("\r\n".join(lines).encode())
        world.write_policy({"one": server.entry()}, only("write"))
        eventually(lambda: "read" not in host.tools())
        connection.sendall(body)
        assert connection.recv(100)
    assert not server.requests()
    eventually(lambda: world.audit(kind="call", reason="unknown_tool"))


@pytest.mark.slow
def test_a_legacy_hosts_answer_meets_the_policy_as_it_is_by_then(world):
    server = world.scripted()
    servers = {"one": server.entry()}
    world.start(servers, only("read"))

    def ask_across(apps, **more):
        def answer(_):
            loaded = len(world.policy_events("loaded"))
            world.write_policy(servers, apps, **more)
            eventually(lambda: len(world.policy_events("loaded")) > loaded)
            return YES

        host = world.host(revision=LEGACY, capabilities={"elicitation": {}}, answer=answer)
        return host.call("read", do="ask", question=FORM)

    assert said(ask_across(only("read", "write"))) == [YES]
    rules = {"new": {"tools": {"one": ["read"]}, "when": "has(args.do)", "then": "deny"}}
    assert reason(ask_across(only("read"), rules=rules)) == "rule_denied"
    assert len(server.requests()) == 3
