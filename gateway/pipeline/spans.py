"""A call's spans, named and attributed by OpenTelemetry's conventions for MCP.

An attribute's value comes from the policy or the code. So the conventions' resource URI, request
id, session id and error message are left out, with arguments and results.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from gateway.audit.records import Record
from gateway.policy import own_tools
from gateway.protocol import revisions
from gateway.protocol.jsonrpc import RpcError
from gateway.protocol.jsontext import JSONObject, member

if TYPE_CHECKING:
    from gateway.pipeline.context import Call, Services
    from gateway.telemetry.otel import Span, Tracer

_NETWORK_KEYS = ("network.transport", "network.protocol.name")
_NAME_KEYS = {"tools/call": "gen_ai.tool.name", "prompts/get": "gen_ai.prompt.name"}


def traced(
    services: "Services", call: "Call", work: Awaitable[JSONObject]
) -> Awaitable[JSONObject]:
    """The work within a span that continues the host's trace. Without a tracer, just the work."""
    if services.tracer is None:
        return work
    call.trace = Trace(services.tracer, call)
    return call.trace.serve(work)


class Trace:
    """One request of a host. Its attempts share it, and the last one to be recorded names it."""

    def __init__(self, tracer: "Tracer", call: "Call") -> None:
        parents = (member(call.params, "_meta").get("traceparent"), call.host.traceparent)
        self._span = tracer.start(call.method, parents)
        self._method = call.method
        self._request = {"mcp.method.name": call.method, "gateway.app": call.host.app.name}
        if call.method == "tools/call":
            self._request["gen_ai.operation.name"] = "execute_tool"
        self._attempt: dict[str, str] = {}

    def describe(self, record: Record) -> None:
        if record.decision:
            self._attempt = {"gateway.decision": str(record.decision)}
        self._attempt["gateway.call.id"] = record.id if record.decision else str(record.call)
        if record.server:
            self._attempt["gateway.server"] = record.server
        # Any other `tool` is whatever the host sent.
        is_known = record.server or record.tool == own_tools.SEARCH_TOOLS
        if is_known and record.tool and self._method in _NAME_KEYS:
            self._attempt[_NAME_KEYS[self._method]] = record.tool

    def refused(self, reason: str) -> None:
        self._attempt["gateway.reason"] = str(reason)

    def serve(self, work: Awaitable[JSONObject]) -> Awaitable[JSONObject]:
        return self._within(self._span, work, ("tcp", "http"))

    def send(
        self,
        send: Callable[[JSONObject], Awaitable[JSONObject]],
        params: JSONObject,
        network: tuple[str, ...],
    ) -> Awaitable[JSONObject]:
        """One round with the server, as a child that the server can continue."""
        span = self._span.child(self._method)
        work = send(revisions.with_meta(params, span.carrier()))
        return self._within(span, work, network)

    async def _within(
        self, span: "Span", work: Awaitable[JSONObject], network: tuple[str, ...]
    ) -> JSONObject:
        failure = {}
        try:
            result = await work
            if result.get("isError") is True:
                failure = {"error.type": "tool_error"}
            return result
        except RpcError as error:
            failure = dict.fromkeys(("error.type", "rpc.response.status_code"), str(error.code))
            raise
        except (Exception, asyncio.CancelledError) as error:
            failure = {"error.type": type(error).__name__}
            raise
        finally:
            target = self._attempt.get(_NAME_KEYS.get(self._method, ""))
            name = f"{self._method} {target}" if target else self._method
            transport = dict(zip(_NETWORK_KEYS, network, strict=False))
            span.end(name, self._request | self._attempt | transport | failure)
