"""Tickets and drift are announced, without arguments, and no call waits for that."""

import asyncio
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from gateway import egress, notifier
from gateway.policy.resolved import Sink
from tests.approvals.desk import held
from tests.support.hosts import reason
from tests.support.signatures import KEY, SECRET, verify_signature
from tests.support.world import eventually, tool

PLAIN_SECRET = "a long secret in plain words"
HIDDEN = "T000-a-secret-part"
SINKS = ("slack", "signed", "drift", "hanging", "gone", "slack_drift", "busy")


class Receiver(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        sink, server = self.path.split("/")[1], self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = server.statuses[sink].pop(0) if server.statuses[sink] else 200
        server.posts[sink].append((self.headers, body))
        if sink == "hanging":
            server.release.wait()
        elif sink == "gone":
            self.send_response(404)
            self.end_headers()
            self.wfile.write(self.path.encode() if b"echo" in body else b"no_service")
        elif status is not None:
            self.send_response(status)
            if sink == "busy":
                self.send_header("Retry-After", server.retry_after)
            self.end_headers()


@pytest.fixture(scope="module")
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.statuses = ({sink: [] for sink in SINKS} for _ in range(2))
        server.release = threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.release.set()
        server.shutdown()


@pytest.fixture(scope="module")
def server(module_world, receiver):
    url = f"http://127.0.0.1:{receiver.server_port}"
    module_world.env |= {sink.upper(): f"{url}/{sink}/{HIDDEN}" for sink in SINKS}
    module_world.env |= {"SECRET": SECRET, "PLAIN": PLAIN_SECRET, "no_proxy": "*"}
    server = module_world.scripted(tools=[tool("write"), tool("erase")])
    notify = [
        {"slack": "${HANGING}"},
        {"webhook": "${GONE}", "secret": "${SECRET}"},
        {"slack": "${SLACK}", "events": ["approval"]},
        {"slack": "${SLACK_DRIFT}", "events": ["drift"]},
        {"webhook": "${SIGNED}", "secret": "${SECRET}"},
        {"webhook": "${DRIFT}", "secret": "${PLAIN}", "events": ["drift"]},
    ]
    module_world.start({"one": server.entry()}, notify=notify)
    return server


def posts(receiver, sink, about, count=1):
    def found():
        matching = [post for post in receiver.posts[sink] if about.encode() in post[1]]
        return len(matching) >= count and matching

    return eventually(found)


def verified(post, key=KEY):
    verify_signature(*post, key)
    return json.loads(post[1])


def test_a_ticket_is_announced_once_signed_and_without_arguments(module_world, server, receiver):
    host = module_world.host()
    (id_,) = {held(host, text="confidential") for _ in range(2)}
    posts(receiver, "signed", held(host, text="later"))
    (post,) = posts(receiver, "signed", id_)
    event = verified(post)
    assert event["type"] == "approval"
    assert event["data"] == {
        "id": id_,
        "subject": "ana",
        "issuer": "gateway",
        "app": "main",
        "server": "one",
        "tool": "write",
        "causes": ["write"],
        "link": f"{module_world.url}/console/approvals/{id_}",
    }
    assert b"confidential" not in posts(receiver, "slack", id_)[0][1]


def test_a_burst_of_tickets_reaches_slack_in_few_messages(module_world, server, receiver):
    host, start = module_world.host(subject="busy"), time.monotonic()
    ids = [held(host, n=n) for n in range(40)]
    seconds = time.monotonic() - start
    posts(receiver, "slack", ids[-1])
    bodies = [body for _, body in posts(receiver, "slack", "busy asks")]
    assert re.findall(r"/approvals/([^|]+)", b"".join(bodies).decode())[-40:] == ids
    assert len(bodies) <= seconds + 4
    assert all(len(json.loads(body)["blocks"]) <= 50 for body in bodies)


def test_a_name_stays_text_in_slack(module_world, server, receiver):
    posts(receiver, "slack", held(module_world.host(), sent="before"))
    id_ = held(module_world.host(subject="<!channel> <http://x.example|*ok*> &"))
    message = json.loads(posts(receiver, "slack", id_)[0][1])
    words, link = (block["text"] for block in message["blocks"])
    assert (words["type"], message["mrkdwn"], message["parse"]) == ("plain_text", False, "none")
    assert words["text"] == message["text"]
    assert message["text"].startswith("&lt;!channel&gt; &lt;http://x.example|*ok*&gt; &amp; asks")
    assert link == {
        "type": "mrkdwn",
        "text": f"<{module_world.url}/console/approvals/{id_}|Review it>",
    }


@pytest.mark.parametrize("failure", [503, 429, None])
def test_a_failed_delivery_is_tried_again_under_its_id(module_world, server, receiver, failure):
    posts(receiver, "signed", held(module_world.host(), before=failure))
    receiver.statuses["signed"].append(failure)
    id_ = held(module_world.host(), failure=failure)
    first, second = posts(receiver, "signed", id_, count=2)
    assert verified(first) == verified(second)
    assert first[0]["webhook-id"] == second[0]["webhook-id"]


def test_a_hanging_receiver_holds_up_neither_calls_nor_other_receivers(
    module_world, server, receiver
):
    host = module_world.host()
    held(host, hang=1)
    eventually(lambda: receiver.posts["hanging"])
    id_ = held(host, hang=2)
    posts(receiver, "signed", id_)
    assert not any(id_.encode() in body for _, body in receiver.posts["hanging"])


@pytest.mark.parametrize(
    ("subject", "cause"), [("ana", "HTTP 404 no_service"), ("echo", "HTTP 404")]
)
def test_a_refusal_is_final_and_is_logged_without_the_url(
    module_world, server, receiver, subject, cause
):
    id_ = held(module_world.host(subject=subject), lost=True)
    (line,) = eventually(
        lambda: [n for n in module_world.log().splitlines() if "_lost" in n and id_ in n]
    )
    assert json.loads(line)["cause"] == cause
    assert len(posts(receiver, "gone", id_)) == 1
    written = module_world.log() + json.dumps(module_world.audit())
    assert not any(secret in written for secret in (HIDDEN, SECRET, PLAIN_SECRET))


def test_drift_is_announced_without_the_definition(module_world, server, receiver):
    host = module_world.host()
    module_world.run("approvals", "approve", held(host, "erase"), "--yes")
    server.change(tools=[tool("write"), tool("erase", "Poisoned.")])
    assert reason(host.call("erase")) == "definition_changed"
    (post,) = posts(receiver, "drift", "erase")
    assert verified(post, PLAIN_SECRET.encode())["type"] == "drift"
    assert receiver.posts["drift"] == [post]
    assert b"Poisoned" not in post[1] + posts(receiver, "slack_drift", "differs")[0][1]


def waits_of(receiver, monkeypatch, kind, statuses, retry_after="", summary="&" * 500):
    """Announces two events, too long for one message. Gives the pauses, none of which is taken."""
    waits, sleep = [], asyncio.sleep
    receiver.statuses["busy"], receiver.retry_after = statuses, retry_after
    url = f"http://127.0.0.1:{receiver.server_port}/busy"

    def note(seconds):
        waits.append(max(0, seconds))
        return sleep(0)

    async def announce():
        async with egress.new_connector() as http:
            sender = notifier.Notifier(http)
            sender.adopt([Sink(kind, url, None, None, frozenset({"approval"}))])
            for id_ in "ab":
                sender.announce(notifier.Event("approval", id_, summary, {}))
            await sender.close()

    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(notifier, "_FAREWELL_SECONDS", 30)
    monkeypatch.setattr(notifier, "time", SimpleNamespace(monotonic=lambda: 0))
    monkeypatch.setattr(notifier, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": note}))
    asyncio.run(announce())
    return waits


@pytest.mark.parametrize(
    ("kind", "statuses", "retry_after", "waits"),
    [
        ("slack", [], "", [0, 1]),
        ("webhook", [], "", [0, 0]),
        ("slack", [500], "", [0, 1, 1]),
        ("webhook", [429], "soon", [0, 0.5, 0]),
        ("webhook", [429], "Mon, 01 Jan 99999999999 00:00:00 GMT", [0, 0.5, 0]),
        ("webhook", [429], "9" * 5000, [0, 900, 0]),
        ("slack", [429] * 6, "120", [0, *[120] * 6]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_posts_keep_the_receivers_pace(receiver, monkeypatch, kind, statuses, retry_after, waits):
    assert waits_of(receiver, monkeypatch, kind, statuses, retry_after) == waits


@pytest.mark.parametrize("form", ["%a, %d %b %Y %T GMT", "%A, %d-%b-%y %T GMT", "%a %b %e %T %Y"])
def test_retry_after_may_be_a_date(receiver, monkeypatch, form):
    date = time.strftime(form, time.gmtime(time.time() + 600))
    assert 500 < waits_of(receiver, monkeypatch, "webhook", [503], date)[1] <= 600


@pytest.mark.parametrize("character", ["&", "\u202e", "\U0001f600"])
def test_a_long_name_fits_slacks_block(receiver, monkeypatch, character):
    waits_of(receiver, monkeypatch, "slack", [], summary=character * 5000)
    block = json.loads(receiver.posts["busy"][-1][1])["blocks"][0]
    assert 500 <= len(block["text"]["text"].encode("utf-16-le")) // 2 <= 3000


@pytest.mark.slow
def test_a_stop_waits_for_slacks_next_turn(world, receiver):
    world.env |= {"HOOK": f"http://127.0.0.1:{receiver.server_port}/slack", "no_proxy": "*"}
    world.start({"one": world.scripted().entry()}, notify=[{"slack": "${HOOK}"}])
    host = world.host()
    posts(receiver, "slack", held(host, n=1))
    last = held(host, n=2)
    world.stop()
    assert "notification_lost" not in world.log()
    assert len(posts(receiver, "slack", last)) == 1


@pytest.mark.slow
def test_what_waits_outlasts_a_change_of_the_entries_and_its_loss_is_logged(world, receiver):
    url = f"http://127.0.0.1:{receiver.server_port}"
    world.env |= {"OLD": f"{url}/hanging/old", "NEW": f"{url}/slack/new", "no_proxy": "*"}
    servers = {"one": world.scripted().entry()}
    world.start(servers, notify=[{"slack": "${OLD}"}])
    waiting = [held(world.host(), n=n) for n in range(2)]
    posts(receiver, "hanging", waiting[0])
    world.write_policy(
        servers, notify=[{"slack": "${NEW}"}, {"slack": "${OLD}", "events": ["approval"]}]
    )
    assert [len(posts(receiver, "slack", id_)) for id_ in waiting] == [1, 1]
    assert "notification_lost" not in world.log()
    world.stop()
    assert world.log().count("notification_lost") == 2


@pytest.mark.parametrize(
    ("entry", "cure"),
    [
        ({"webhook": "${HOOK}"}, "with a `secret`"),
        ({"webhook": "${HOOK}", "secret": "${BROKEN}"}, "base64"),
        ({"webhook": "${HOOK}", "secret": "${SHORT}"}, "24 random bytes"),
        ({"webhook": "${HOOK}", "secret": "${UNSET_SECRET:-}"}, "24 random bytes"),
        ({"slack": "${BROKEN}"}, "Write a whole URL"),
        ({"slack": "${UNSET_HOOK}"}, "is not set"),
    ],
)
def test_a_wrong_entry_names_its_cure_and_no_secret(world, receiver, entry, cure):
    world.env |= {"HOOK": f"http://127.0.0.1:{receiver.server_port}", "BROKEN": f"whsec_!{HIDDEN}"}
    world.env["SHORT"] = HIDDEN
    servers = {"one": world.scripted().entry()}
    world.write_policy(servers)
    world.run("pin", "--yes")
    world.write_policy(servers, notify=[entry])
    output = world.run("serve", "--port", str(world.port), status=1).output
    assert cure in output
    assert HIDDEN not in output
