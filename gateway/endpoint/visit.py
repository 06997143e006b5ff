"""An authenticated request, and the streams that stay open on the strength of its token."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from gateway import canonical
from gateway.endpoint.door import Door
from gateway.endpoint.exchange import Exchange, HttpError
from gateway.pipeline.context import Host
from gateway.policy.callers import Caller
from gateway.policy.snapshot import App
from gateway.protocol.jsontext import JSONObject
from gateway.upstream.connection import Origin

_TOKEN_CHECK_SECONDS = 2
_LONGEST_CONVERSATION = 200


@dataclass(frozen=True, slots=True)
class Visit:
    exchange: Exchange
    app: App
    caller: Caller

    def host(
        self,
        origin: Origin,
        headers: Mapping[str, str] | None = None,
        ask: Callable[[JSONObject], Awaitable[JSONObject]] | None = None,
    ) -> Host:
        exchange, name = self.exchange, self.app.conversation_header
        token = exchange.headers["authorization"].partition(" ")[2].strip()
        # A person's model could otherwise shed its exposure by naming a new conversation.
        conversation = exchange.headers.get(name) if name and self.caller.kind == "client" else None
        if conversation and len(conversation) > _LONGEST_CONVERSATION:
            conversation = canonical.digest(conversation)
        return Host(
            self.app,
            self.caller,
            origin,
            headers,
            ask,
            token,
            conversation or None,
            lambda: exchange.is_over,
            exchange.headers.get("traceparent"),
        )


class Streams:
    def __init__(self, door: Door) -> None:
        self._door = door
        self._open: set[asyncio.Event] = set()

    async def hold(self, visit: Visit, over: asyncio.Event) -> None:
        """Returns when `over` is set, the host leaves, its token lapses or the gateway stops."""
        visit.exchange.watch(over.set)
        self._open.add(over)
        try:
            with suppress(HttpError):
                while not over.is_set() and not visit.exchange.is_over:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_TOKEN_CHECK_SECONDS):
                            await over.wait()
                    await self._door.caller_of(visit.exchange, visit.app)
        finally:
            self._open.discard(over)

    def end_all(self) -> None:
        for over in self._open:
            over.set()
