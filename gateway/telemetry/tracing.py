"""Whether spans are exported, as OpenTelemetry's own variables say. If not, none of it loads."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING
from urllib.parse import unquote

from gateway.errors import GatewayError

if TYPE_CHECKING:
    from gateway.telemetry.otel import Tracer

_PROTOCOL = "http/protobuf"


def _setting(name: str) -> tuple[str, str]:
    """The variable that holds, and its value. The one for traces wins over the general one."""
    for variable in (f"OTEL_EXPORTER_OTLP_TRACES_{name}", f"OTEL_EXPORTER_OTLP_{name}"):
        if value := os.environ.get(variable):
            return variable, value
    return "", ""


def _is(variable: str, value: str) -> bool:
    return os.environ.get(variable, "").strip().lower() == value


def secrets() -> list[str]:
    """The collector's credentials. The exporter logs a header that it cannot parse."""
    headers = [header.strip() for header in _setting("HEADERS")[1].split(",")]
    values = [header.split("=", 1)[-1].strip() for header in headers]
    return [text for text in (*headers, *values, *map(unquote, values)) if text]


@contextmanager
def tracer() -> Iterator["Tracer | None"]:
    variable, endpoint = _setting("ENDPOINT")
    if not endpoint or _is("OTEL_SDK_DISABLED", "true") or _is("OTEL_TRACES_EXPORTER", "none"):
        yield None
        return
    if not endpoint.startswith(("http://", "https://")):
        raise GatewayError(f"{variable} must be a URL that begins with http:// or https://.")
    chooser, protocol = _setting("PROTOCOL")
    if protocol not in ("", _PROTOCOL):
        raise GatewayError(
            f"Spans are sent as {_PROTOCOL} only. Unset {chooser}, and give {variable} the "
            "collector's HTTP port, which is usually 4318."
        )
    try:
        from gateway.telemetry.otel import Tracer
    except ImportError:
        raise GatewayError(
            f"{variable} is set, but OpenTelemetry is not installed. "
            "Install mcp-portcullis[otel], or unset it."
        ) from None
    try:
        started = Tracer()
    except ValueError as error:
        raise GatewayError(f"An OTEL_ variable has a wrong value: {error}") from None
    with closing(started):
        yield started
