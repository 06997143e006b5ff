"""Streams, which stay open on the strength of a token and move on to each new policy."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from gateway.endpoint.edition import Edition
from gateway.endpoint.exchange import Exchange, HttpError
from gateway.endpoint.visit import Visit
from gateway.pipeline.feed import Feed

_TOKEN_CHECK_SECONDS = 2


class Streams:
    def __init__(self, current: Callable[[], Edition]) -> None:
        self._current = current
        self._open: dict[Exchange, asyncio.Event] = {}
        self._moving = asyncio.Lock()
        self._has_ended = False

    async def hold(self, visit: Visit, feed: Feed, over: asyncio.Event) -> None:
        """Returns when `over` is set, the host leaves, the door shuts or the gateway stops."""
        exchange, edition = visit.exchange, visit.edition
        exchange.watch(over.set)
        self._open[exchange] = over
        try:
            with suppress(HttpError):
                while not (over.is_set() or exchange.is_over or self._has_ended):
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_TOKEN_CHECK_SECONDS):
                            await over.wait()
                    former, edition = edition, self._current()
                    edition.guests.add(exchange)
                    try:
                        await self._check(exchange, visit.app.name, edition, feed)
                    finally:
                        if former is not edition:
                            former.guests.discard(exchange)
        finally:
            del self._open[exchange]
            edition.guests.discard(exchange)

    async def _check(self, exchange: Exchange, name: str, edition: Edition, feed: Feed) -> None:
        app = edition.app_named(name)
        caller = await edition.door.caller_of(exchange, app)
        if feed.services is not edition.services:
            # Comparing long lists takes time, so calls get a turn after each stream.
            async with self._moving:
                await asyncio.sleep(0)
                feed.move_to(edition.services, app, caller)
            await feed.decide_again()

    def end(self, exchange: Exchange) -> None:
        if over := self._open.get(exchange):
            over.set()

    def end_all(self) -> None:
        self._has_ended = True
        for over in self._open.values():
            over.set()
