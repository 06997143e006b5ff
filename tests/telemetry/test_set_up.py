"""Telemetry is off until it is asked for, and says what is wrong when it cannot be on."""

import sys

import pytest

from gateway.errors import GatewayError
from gateway.telemetry import tracing

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"


def test_by_default_metrics_are_closed_and_opentelemetry_is_not_imported(world):
    world.forks = False
    world.env["PYTHONPROFILEIMPORTTIME"] = "1"
    world.start({"one": world.scripted().entry()})
    host = world.host()
    host.call("read")
    closed = host.http.get(f"{world.url}/metrics", headers={"authorization": "Bearer None"})
    assert (closed.status_code, "metrics: {secret:" in closed.text) == (403, True)
    assert not (world.state / "metrics").exists()
    assert "gateway.telemetry.tracing" in world.log()
    assert "opentelemetry" not in world.log()


@pytest.fixture
def without_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "gateway.telemetry.otel", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.resources", None)
    monkeypatch.setenv(ENDPOINT, "http://127.0.0.1:4318")


@pytest.mark.parametrize(
    ("variable", "value", "advice"),
    [
        ("OTEL_SERVICE_NAME", "gateway", r"Install mcp-portcullis\[otel\]"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "Unset OTEL_EXPORTER_OTLP_PROTOCOL"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "collector:4318", "TRACES_ENDPOINT must be a URL"),
    ],
)
def test_what_cannot_work_is_an_error(without_the_extra, monkeypatch, variable, value, advice):
    monkeypatch.setenv(variable, value)
    with pytest.raises(GatewayError, match=advice), tracing.tracer():
        pass


@pytest.mark.parametrize("switch", ["OTEL_SDK_DISABLED=true", "OTEL_TRACES_EXPORTER=none"])
def test_the_standard_switches_turn_it_off(without_the_extra, monkeypatch, switch):
    monkeypatch.setenv(*switch.split("="))
    with tracing.tracer() as tracer:
        assert tracer is None
