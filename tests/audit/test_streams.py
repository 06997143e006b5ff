"""Real gateways stream their trail, configured as docs/audit.md has it."""

import json
import subprocess
import sys
import threading
from contextlib import closing

import pytest
import yaml

from gateway.audit import streaming
from tests.audit import chain
from tests.audit.siem import HIDDEN, receiving
from tests.support.hosts import said
from tests.support.manual import blocks
from tests.support.signatures import SECRET, verify_signature
from tests.support.world import WAIVER, await_port, eventually

TOKEN = "the-receivers-own-token"
(DOCUMENTED,) = (yaml.safe_load(block)["audit"]["streams"] for block in blocks("audit", "yaml"))


@pytest.fixture
def siem(world):
    with receiving() as siem:
        world.env |= {"SIEM_URL": siem.url, "SIEM_TOKEN": TOKEN, "SIEM_SECRET": SECRET}
        world.env["no_proxy"] = "*"
        yield siem


def start(world):
    world.start({"one": world.scripted().entry()}, audit={"streams": {"siem": DOCUMENTED["siem"]}})
    return world.host()


def state_of(world, status=0):
    (lag,) = json.loads(world.run("audit", "streams", "--json", status=status).stdout)
    return lag


def test_all_arrives_signed_through_an_outage_and_a_restart_and_verifies(world, siem):
    host = start(world)
    host.call("read", tag="before")
    siem.await_text("before")
    siem.answer = lambda body: 503
    assert said(host.call("read", tag="during")) == {"tag": "during"}
    host.call("read", quoting=f"{siem.url} {TOKEN} {SECRET}")
    eventually(lambda: "audit_stream_failing" in world.log())
    world.stop()
    shown = world.run("audit", "streams", status=1).stdout
    assert "HTTP 503" in shown
    siem.answer = lambda body: 200
    world.serve()
    siem.await_text("during")
    world.stop()

    assert list(dict.fromkeys(siem.lines)) == chain.exported(world)
    assert state_of(world)["waiting"] == 0
    for headers, body in siem.posts:
        verify_signature(headers, body)
        assert headers["Authorization"] == f"Bearer {TOKEN}"
        assert headers["Content-Type"] == "application/x-ndjson"
    written = world.log() + shown + "".join(siem.lines)
    assert not any(secret in written for secret in (HIDDEN, TOKEN, SECRET))

    (received := world.folder / "received").write_text("\n".join(dict.fromkeys(siem.lines)))
    key = world.run("audit", "key").stdout
    chain.verdict(world, f"--export={received}", f"--key={key}", status=0)


@pytest.mark.slow
def test_the_operator_is_shown_the_record_that_a_receiver_fails_on_and_can_skip_it(world, siem):
    def failures():
        with closing(world.storage().open()[0]) as database, database.snapshot() as connection:
            return [lag.failure for lag in streaming.lags(connection)]

    def answer(body):
        """Once the stream is stuck, each post waits for the test."""
        if is_stuck.is_set():
            turns.wait(45)
            turns.wait(45)
        return 500 if b'"id":"r3"' in body else 200

    is_stuck, turns = threading.Event(), threading.Barrier(2)
    chain.write(world, *(chain.call(n) for n in range(1, 5)))
    siem.answer = answer
    start(world)
    eventually(lambda: failures() == ["HTTP 500, at record r3"], 45)
    assert siem.numbers() == [1, 2] and "audit_stream_failing" in world.log()
    assert state_of(world, status=1)["failure"] == "HTTP 500, at record r3"
    for wrong in (("siem", "r4"), ("other", "r3")):
        assert "is not stuck at" in world.run("audit", "skip", *wrong, status=1).output
    is_stuck.set()
    turns.wait(45)
    world.run("audit", "skip", "siem", "r3")
    # The attempt that was under way fails, and the next one begins.
    turns.wait(45)
    turns.wait(45)
    is_stuck.clear()
    state = failures()
    turns.wait(45)
    assert state == [None]
    world.run("audit", "skip", "siem", "r3", status=1)
    siem.await_text("stream skipped", 30)
    world.stop()
    kept = chain.exported(world)
    assert list(dict.fromkeys(siem.lines)) == kept[:2] + kept[3:]
    (skipped,) = (json.loads(line)["detail"] for line in kept if "stream skipped" in line)
    assert skipped["record"] == "r3" and skipped["by"].startswith("operator:")


@pytest.mark.slow
def test_a_stream_that_a_reload_adds_begins_at_the_oldest_record(world, siem):
    servers = {"one": world.scripted().entry()}
    world.start(servers)
    host = world.host()
    host.call("read", tag="before")
    world.write_policy(servers, audit={"streams": {"siem": DOCUMENTED["siem"]}})
    siem.await_text("before")
    host.call("read", tag=f"after {TOKEN}")
    siem.await_text("after [redacted]")
    world.stop()
    assert list(dict.fromkeys(siem.lines)) == chain.exported(world)


@pytest.mark.slow
def test_when_a_gateway_is_killed_in_mid_delivery_another_repeats_it(world, siem):
    start(world)
    siem.await_text("loaded")
    (other := world.replica()).serve()
    host = other.host()
    host.call("read", tag="through the other")
    siem.await_text("through the other")
    assert siem.numbers() == sorted(set(siem.numbers()))

    def die_before_the_answer(body):
        if b"last words" in body:
            world.gateway.kill()
            world.gateway.wait()
        return 200

    siem.answer = die_before_the_answer
    host.call("read", tag="last words")
    eventually(lambda: sum("last words" in line for line in siem.lines) == 2, 45)
    other.stop()
    assert list(dict.fromkeys(siem.lines)) == chain.exported(world)


@pytest.mark.slow
def test_a_stdout_that_nobody_reads_holds_up_no_call_and_no_stop(world):
    def serve(stdout):
        command = [sys.executable, "-m", "gateway", "serve", "--port", str(world.port), *WAIVER]
        with (world.folder / "gateway.log").open("ab") as log:
            world.gateway = world.spawn(command, stdout=stdout, stderr=log)
        await_port(world.port, world.gateway)

    chain.write(world, *(chain.call(1) for _ in range(1000)))
    streams = {"out": DOCUMENTED["container"]}
    world.write_policy({"one": world.scripted().entry()}, audit={"streams": streams})
    world.run("pin", "--yes")
    serve(subprocess.PIPE)
    with world.gateway.stdout as stalled:
        first = stalled.readline()
        assert said(world.host().call("read", tag="stalled")) == {"tag": "stalled"}
        world.stop()
        first += stalled.read()
    assert 0 < first.count(b"\n") < 500 < state_of(world)["waiting"]
    assert first.decode().splitlines() == chain.exported(world)[: first.count(b"\n")]

    with (printed := world.folder / "stdout").open("wb") as file:
        serve(file)
    eventually(lambda: not state_of(world)["waiting"])
    world.stop()
    assert printed.read_text().splitlines() == chain.exported(world)


@pytest.mark.parametrize(
    ("entry", "cure"),
    [
        ({}, "Give either `webhook` or `stdout: true`"),
        ({"stdout": True, "webhook": "${SIEM_URL}"}, "Give either"),
        ({"stdout": True, "secret": "${SIEM_SECRET}"}, "go with `webhook`"),
        ({"stdout": True}, "Another stream already has `stdout`"),
        ({"webhook": "${UNSET_HOOK}"}, "is not set"),
        ({"webhook": "${SIEM_TOKEN}"}, "Write a whole URL"),
        ({"webhook": "${SIEM_URL}", "secret": "whsec_!${SIEM_TOKEN}"}, "base64"),
        ({"webhook": "${SIEM_URL}", "secret": "${UNSET_SECRET:-}"}, "24 random bytes"),
        ({"webhook": "${SIEM_URL}", "headers": {"X-A": "${SIEM_TOKEN}\nX-B: b"}}, "one line"),
        ({"webhook": "${SIEM_URL}", "headers": {"Content-Length": 9}}, "The gateway sets this"),
        ({"webhook": "${WITH_USER}", "headers": {"authorization": "b"}}, "not both"),
    ],
    ids=str,
)
def test_a_wrong_entry_names_its_cure_and_no_secret(world, siem, entry, cure):
    world.env["WITH_USER"] = siem.url.replace("//", f"//ana:{TOKEN}@")
    world.write_policy({}, {}, audit={"streams": {"first": {"stdout": True}, "second": entry}})
    output = world.run("serve", "--port", str(world.port), status=1).output
    assert cure in output
    assert not any(secret in output for secret in (HIDDEN, TOKEN, SECRET))
