"""An endpoint that fails as no real one will on demand. external/test_eval.py asks a real model."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from gateway.curation.evaluation import endpoint as client
from tests.support.evals import EMAIL, Desk
from tests.support.world import free_port

KEY = "sk-test-0123456789"


def calling(name):
    return 200, {"choices": [{"message": {"tool_calls": [{"function": {"name": name}}]}}]}, {}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.heard.append(body)
        reply = self.server.replies.pop(0) if self.server.replies else calling("send_email")
        if reply := reply() if callable(reply) else reply:
            status, answer, headers = reply
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.heard = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.options = ("--model", "m", "--endpoint", server.url, "--concurrency", "1")
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        yield server
        server.shutdown()


@pytest.fixture
def desk(world, monkeypatch):
    monkeypatch.setattr(client.Backoff, "next", lambda _: 0)
    world.env[client.KEY_VARIABLE] = KEY
    desk = Desk(world)
    desk.ask(EMAIL)
    return desk


def emails(count):
    return [(f"Email person {number}", "send_email") for number in range(count)]


def test_passing_failures_are_tried_again(desk, endpoint, monkeypatch):
    waits, sleep = [], client.asyncio.sleep
    monkeypatch.setattr(client.asyncio, "sleep", lambda wait: waits.append(wait) or sleep(0))
    busy = [(429, {}, {"Retry-After": wait}) for wait in ("7", "9000")]
    endpoint.replies = [*busy, (529, {}, {}), None]
    assert desk.report(*endpoint.options)["top1"] == 1
    assert len(endpoint.heard) == 5
    assert [wait for wait in waits if wait] == [7, 60]


def test_a_run_that_fails_records_nothing_and_loses_nothing(desk, endpoint):
    desk.ask(*emails(3))
    endpoint.replies = [calling("send_email")] * 2 + [(503, "overloaded", {})] * 6
    said = desk.run(*endpoint.options, "--accept", status=2).stderr
    assert 'failed 6 times, last with 503: "overloaded"' in said
    assert not desk.score.exists()
    assert desk.report(*endpoint.options)["answers"] == {"asked": 1, "cached": 2}


def test_an_answer_that_a_crash_cut_short_is_asked_again(desk, endpoint):
    desk.ask(*emails(2))
    desk.run(*endpoint.options)
    cache = desk.world.state / "cache" / "answers.txt"
    cache.write_bytes(cache.read_bytes()[:-4])
    report = desk.report(*endpoint.options)
    assert (report["top1"], report["answers"]) == (1, {"asked": 1, "cached": 1})
    assert desk.report(*endpoint.options)["answers"]["asked"] == 0


def test_no_more_requests_are_open_than_allowed(desk, endpoint):
    desk.ask(*emails(6))
    seen = []
    # Each three wait for each other, so the test hangs on fewer and counts too many on more.
    three = threading.Barrier(3, lambda: seen.append(len(endpoint.heard)), timeout=15)
    endpoint.replies = [lambda: (three.wait(), calling("send_email"))[1]] * 6
    desk.run(*endpoint.options, "--concurrency", "3")
    assert seen == [3, 6]


def test_a_wrong_choice_is_taken_away_and_an_invented_one_ends_the_case(desk, endpoint):
    endpoint.replies = [calling("wx"), calling("wx")]
    report = desk.report(*endpoint.options)
    offered = [[each["function"]["name"] for each in body["tools"]] for body in endpoint.heard]
    assert offered == [["post_message", "send_email", "wx"], ["post_message", "send_email"]]
    assert (report["top5"], report["misses"][0]["chosen"]) == (0, "wx")


def test_a_refused_parameter_can_be_dropped(desk, endpoint):
    endpoint.replies = [(400, {"error": "temperature is not supported"}, {})]
    assert "NAME=null" in desk.run(*endpoint.options, status=2).stderr
    desk.run(*endpoint.options, "--parameter=temperature=null", "--parameter=effort=low")
    settings = [(body.get("temperature", "none"), body.get("effort")) for body in endpoint.heard]
    assert settings == [(0, None), ("none", "low")]


@pytest.mark.parametrize("api", ["openai", "anthropic"])
@pytest.mark.parametrize("answer", ["<html>", {"choices": [{"message": 1}], "content": [1]}, {}])
def test_an_answer_of_another_shape_is_no_miss(desk, endpoint, api, answer):
    endpoint.replies = [(200, answer, {})]
    assert "gave no answer" in desk.run(*endpoint.options, "--api", api, status=2).stderr


def test_an_echoed_key_is_neither_shown_nor_kept(desk, endpoint):
    endpoint.replies = [(401, f"{'x' * 385} {KEY}", {}), calling(KEY)]
    said = desk.run(*endpoint.options, status=2).output
    said += desk.run(*endpoint.options, "--accept").output
    kept = (path.read_text() for path in desk.world.folder.rglob("*") if path.is_file())
    assert "[redacted]" in said
    assert KEY[:7] not in said + "".join(kept)


def test_the_key_follows_no_redirect_and_meets_no_proxy(desk, endpoint):
    desk.world.env |= {"http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": ""}
    endpoint.replies = [(307, {}, {"Location": f"{endpoint.url}/elsewhere"})]
    assert "answered 307" in desk.run(*endpoint.options, status=2).stderr
    assert len(endpoint.heard) == 1


def test_a_secret_in_the_wrong_place_is_refused_unseen(desk, endpoint):
    for url in (f"{endpoint.url}?key={KEY}", endpoint.url.replace("//", f"//me:{KEY}@"), KEY):
        assert KEY not in desk.run("--model", "m", "--endpoint", url, status=2).output
    desk.world.env[client.KEY_VARIABLE] = f"{KEY}\nX: 1"
    assert KEY not in desk.run(*endpoint.options, status=2).output
    assert not endpoint.heard


def test_plain_http_carries_a_key_on_loopback_only(desk, endpoint, monkeypatch):
    monkeypatch.setattr(client, "is_loopback", lambda _: False)
    assert "Use https" in desk.run(*endpoint.options, status=2).stderr
    assert not endpoint.heard


def test_a_closed_port_names_the_option(desk):
    url = f"http://127.0.0.1:{free_port()}/v1"
    assert "Check --endpoint" in desk.run("--model", "m", "--endpoint", url, status=2).stderr
