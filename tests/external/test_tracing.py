"""Spans as a collector on loopback receives them. Needs the `otel` extra."""

import secrets
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from tests.support.calls import CAN_ANSWER, FORM, YES, calling
from tests.support.hosts import LEGACY, MODERN, reason, said
from tests.support.manual import blocks
from tests.support.world import WAIVER, eventually

pytestmark = pytest.mark.external

SERVER, CLIENT, ERROR = 2, 3, 2
HOSTS_SPAN = "00f1e2d3c4b5a697"
KEY = "the-key-of-the-collector"
ENDPOINT = blocks("telemetry", "sh")[0].removeprefix("export ").partition("=")[0]
SERVERS = {
    "new-stdio": (MODERN, "stdio"),
    "new-http": (MODERN, "http"),
    "old-stdio": (LEGACY, "stdio"),
    "old-http": (LEGACY, "http"),
    "old-sse": ("2024-11-05", "sse"),
}


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if (self.path, self.headers["x-key"]) == ("/v1/traces", KEY):
            self.server.bodies.append(body)
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.bodies = []

    def spans(self):
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
            ExportTraceServiceRequest,
        )

        def plain(attributes):
            return {each.key: each.value.string_value for each in attributes}

        return [
            SimpleNamespace(
                service=plain(group.resource.attributes)["service.name"],
                trace=span.trace_id.hex(),
                id=span.span_id.hex(),
                parent=span.parent_span_id.hex(),
                links=[link.trace_id.hex() for link in span.links],
                name=span.name,
                kind=span.kind,
                status=span.status.code,
                attributes=plain(span.attributes),
            )
            for body in list(self.bodies)
            for group in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        ]

    def trace(self, id_):
        """Its spans in the order in which they ended, once the request's own has."""
        eventually(lambda: any((s.trace, s.kind) == (id_, SERVER) for s in self.spans()))
        return [span for span in self.spans() if span.trace == id_]


@pytest.fixture(scope="module")
def collector():
    with Collector() as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        yield collector
        collector.shutdown()


@pytest.fixture(scope="module")
def servers(module_world, collector):
    world = module_world
    servers = {name: world.scripted(name, how, era=era) for name, (era, how) in SERVERS.items()}
    apps = {name: {"tools": {name: ["*"]}, "resources": {name: ["notes://*"]}} for name in servers}
    apps["new-stdio"]["approval"] = {"by": "caller"}
    apps["searched"] = {"tools": {"new-http": ["*"]}, "search": True}
    world.env |= {
        ENDPOINT: f"http://127.0.0.1:{collector.server_port}",
        "OTEL_EXPORTER_OTLP_HEADERS": f"x-key={KEY},malformed {KEY}-too",
        "OTEL_BSP_SCHEDULE_DELAY": "20",
    }
    world.start(
        {name: server.entry() for name, server in servers.items()}, apps, search_model="none"
    )
    return servers


@pytest.fixture
def trace():
    return secrets.token_hex(16)


def parent(trace, flags="01"):
    return {"traceparent": f"00-{trace}-{HOSTS_SPAN}-{flags}"}


def heard_meta(server):
    return server.requests()[-1]["message"]["params"]["_meta"]


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
@pytest.mark.parametrize("name", SERVERS)
def test_the_trace_runs_from_host_to_server(
    module_world, servers, collector, trace, name, revision
):
    host = module_world.host(name, revision=revision)
    host.result("tools/call", {**calling("read", n=trace), "_meta": parent(trace)})
    sent, served = collector.trace(trace)
    assert (served.kind, served.parent) == (SERVER, HOSTS_SPAN)
    assert (sent.kind, sent.parent) == (CLIENT, served.id)
    assert heard_meta(servers[name])["traceparent"] == f"00-{trace}-{sent.id}-01"
    assert (sent.name, served.name) == ("tools/call read",) * 2
    assert (served.service, served.status) == ("mcp-portcullis", 0)
    (record,) = module_world.audit(arguments={"n": trace})
    assert sent.attributes["gateway.call.id"] == record["id"]
    assert sent.attributes["network.transport"] == ("pipe" if "stdio" in name else "tcp")
    assert served.attributes == {
        "mcp.method.name": "tools/call",
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "read",
        "network.transport": "tcp",
        "network.protocol.name": "http",
        "gateway.call.id": record["id"],
        "gateway.app": name,
        "gateway.server": name,
        "gateway.decision": "allow",
    }


def test_the_header_is_the_parent_unless_meta_has_one(module_world, servers, collector, trace):
    host, other = module_world.host("new-http"), secrets.token_hex(16)
    host.result("tools/call", calling("read"), parent(trace))
    assert collector.trace(trace)[-1].parent == HOSTS_SPAN
    host.result("tools/call", {**calling("read"), "_meta": parent(other)}, parent(trace))
    assert collector.trace(other)[-1].links == [trace]


@pytest.mark.parametrize(
    "bad", [None, 7, ["a"], "", "hostile" * 999, parent("0" * 32)["traceparent"]], ids=type
)
def test_without_a_valid_parent_a_trace_begins(module_world, servers, collector, bad):
    host = module_world.host("new-http")
    host.result("tools/call", {**calling("read"), "_meta": {"traceparent": bad}})
    begun = heard_meta(servers["new-http"])["traceparent"].split("-")[1]
    assert collector.trace(begun)[-1].parent == ""
    assert "traceparent" not in module_world.log()


def test_a_trace_that_the_host_does_not_sample_is_only_passed_on(
    module_world, servers, collector, trace
):
    host, later = module_world.host("new-http"), secrets.token_hex(16)
    host.result("tools/call", {**calling("read"), "_meta": parent(trace, "00")})
    assert heard_meta(servers["new-http"])["traceparent"].split("-")[1::2] == [trace, "00"]
    host.result("tools/call", calling("read"), parent(later))
    collector.trace(later)
    assert trace not in {span.trace for span in collector.spans()}


def test_a_refusal_and_its_span_share_an_id(module_world, servers, collector, trace):
    refused = module_world.host("new-http").result("tools/call", calling("write"), parent(trace))
    (span,) = collector.trace(trace)
    assert span.attributes["gateway.call.id"] == refused["_meta"]["gateway/decision"]["id"]
    assert span.attributes["gateway.reason"] == reason(refused) == "approval_pending"
    assert (span.status, span.attributes["error.type"]) == (ERROR, "tool_error")


def test_a_search_and_its_record_share_an_id(module_world, servers, collector, trace):
    host = module_world.host("searched")
    host.result("tools/call", calling("search_tools", query=trace), parent(trace))
    (span,) = collector.trace(trace)
    (record,) = eventually(lambda: module_world.audit(arguments={"query": trace}))
    assert span.name == "tools/call search_tools"
    assert span.attributes["gateway.call.id"] == record["id"]


def test_a_second_attempt_names_the_span(module_world, servers, collector, trace):
    asked = {"revision": LEGACY, "capabilities": CAN_ANSWER, "answer": lambda _: YES}
    host = module_world.host("new-stdio", **asked)
    host.result("tools/call", calling("write", n=trace), parent(trace))
    _, ran = module_world.audit(arguments={"n": trace})
    assert [span.attributes["gateway.call.id"] for span in collector.trace(trace)] == [
        ran["id"]
    ] * 2


def test_each_round_has_a_span(module_world, servers, collector, trace):
    asked = {"revision": LEGACY, "capabilities": CAN_ANSWER, "answer": lambda _: YES}
    host = module_world.host("new-http", **asked)
    host.result("tools/call", calling("read", do="ask", question=FORM), parent(trace))
    assert [span.kind for span in collector.trace(trace)] == [CLIENT, CLIENT, SERVER]


def test_no_text_of_a_host_or_server_is_exported_or_logged(module_world, servers, collector):
    host, marker = module_world.host("new-http"), "private-words"
    hostile = {"tracestate": f"a={marker},{marker}\n", "baggage": f"a={marker}"}
    failing = calling("read", do="fail", error={"code": -32001, "message": marker})
    requests = [
        ("tools/call", calling("read", text=marker), "tools/call read", None),
        ("tools/call", failing, "tools/call read", "-32001"),
        ("tools/call", calling(marker), "tools/call", "-32602"),
        ("resources/read", {"uri": f"notes://{marker}"}, "resources/read", None),
    ]
    for method, params, name, error in requests:
        trace = secrets.token_hex(16)
        meta = parent(trace) | hostile
        host.request(method, {**params, "_meta": meta}, {"tracestate": f"a={marker}"})
        span = collector.trace(trace)[-1]
        assert (span.name, span.attributes.get("error.type")) == (name, error)
    assert hostile.items() <= heard_meta(servers["new-http"]).items()
    exported = b"".join(collector.bodies).decode("latin-1")
    for text in (marker, host.token, KEY):
        assert text not in exported + module_world.log()


def test_a_server_never_learns_the_collectors_key(module_world, servers):
    environment = said(module_world.host("new-stdio").call("read", do="environment"))
    assert not [name for name in environment if name.startswith("OTEL_")]


def test_a_collector_that_never_answers_holds_up_neither_calls_nor_the_stop(world):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        world.env |= {
            ENDPOINT: f"http://127.0.0.1:{silent.getsockname()[1]}",
            "OTEL_EXPORTER_OTLP_TIMEOUT": "600",
            "OTEL_BSP_MAX_QUEUE_SIZE": "8",
            "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "2",
        }
        world.start({"one": world.scripted().entry()})
        host = world.host()
        assert [said(host.call("read", n=n)) for n in range(100)] == [{"n": n} for n in range(100)]
        world.stop()
    assert 0 < world.log().count("Queue full") < 5


def test_a_wrong_variable_is_a_clear_error(world):
    world.write_policy({"one": world.scripted().entry()})
    world.run("pin", "--yes")
    world.env |= {ENDPOINT: world.url, "OTEL_BSP_MAX_QUEUE_SIZE": "-1"}
    command = [sys.executable, "-m", "gateway", "serve", "--port", str(world.port), *WAIVER]
    serving = world.spawn(command, stderr=subprocess.PIPE, text=True)
    _, errors = serving.communicate(timeout=60)
    assert (serving.returncode, "Traceback" in errors) == (2, False)
    assert "max_queue_size" in errors
