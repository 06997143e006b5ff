"""All that touches OpenTelemetry, which is the `otel` extra. Only `tracing` loads it."""

import threading
from collections.abc import Iterable, Mapping

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from gateway.protocol.revisions import IDENTITY

_W3C = TraceContextTextMapPropagator()
# The propagator would log a longer one, as often as a host cares to send it.
_LONGEST_TRACEPARENT = 512
_FLUSH_SECONDS = 1


class Span:
    """Has only what it is given. It never records an exception, whose text may be anyone's."""

    def __init__(self, tracer: trace.Tracer, span: trace.Span) -> None:
        self._tracer, self._span = tracer, span
        self._context = trace.set_span_in_context(span, Context())

    def child(self, name: str) -> "Span":
        span = self._tracer.start_span(name, self._context, trace.SpanKind.CLIENT)
        return Span(self._tracer, span)

    def carrier(self) -> dict[str, str]:
        """The `_meta` by which a server continues this span."""
        carrier: dict[str, str] = {}
        _W3C.inject(carrier, self._context)
        return carrier

    def end(self, name: str, attributes: Mapping[str, str]) -> None:
        self._span.update_name(name)
        self._span.set_attributes(attributes)
        if "error.type" in attributes:
            self._span.set_status(trace.StatusCode.ERROR)
        self._span.end()


class Tracer:
    """Spans wait in a bounded queue for a thread of their own, so no call waits for a collector."""

    def __init__(self) -> None:
        name, version = IDENTITY["name"], IDENTITY["version"]
        given = OTELResourceDetector().detect().attributes
        resource = Resource.create({"service.name": name, "service.version": version, **given})
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer(name, version)

    def start(self, name: str, traceparents: Iterable[object]) -> Span:
        """Continues the first that is valid, and links to any other."""
        valid = (each for each in map(_parsed, traceparents) if each.is_valid)
        parent = next(valid, trace.INVALID_SPAN_CONTEXT)
        context = trace.set_span_in_context(trace.NonRecordingSpan(parent), Context())
        links = [trace.Link(each) for each in valid if each != parent]
        span = self._tracer.start_span(name, context, trace.SpanKind.SERVER, links=links)
        return Span(self._tracer, span)

    def close(self) -> None:
        """The SDK would wait half a minute for a collector that does not answer."""
        flushing = threading.Thread(target=self._provider.shutdown, daemon=True)
        flushing.start()
        flushing.join(_FLUSH_SECONDS)


def _parsed(traceparent: object) -> trace.SpanContext:
    """`tracestate` is never read: it is a host's free text, and the SDK would export and log it."""
    if not isinstance(traceparent, str) or len(traceparent) > _LONGEST_TRACEPARENT:
        return trace.INVALID_SPAN_CONTEXT
    return trace.get_current_span(_W3C.extract({"traceparent": traceparent})).get_span_context()
