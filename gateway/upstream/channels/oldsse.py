"""HTTP+SSE, of revision 2024-11-05: one GET carries every reply, and names the URL to POST to."""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing

from gateway import egress
from gateway.protocol import jsontext
from gateway.protocol.framing import EventSplitter
from gateway.protocol.jsontext import JSONObject
from gateway.upstream.channels.base import SharedStream
from gateway.upstream.channels.http import EVENT_STREAM, classified, events, failure_of
from gateway.upstream.failures import AnswerTooLarge, NoAnswer, NotSent, Stale, UpstreamError


class OldSseChannel(SharedStream):
    network = ("tcp", "http")

    def __init__(
        self, server: str, limit: int, target: egress.Target, headers: Mapping[str, str]
    ) -> None:
        super().__init__(server, limit)
        self._stream = target
        self._headers = dict(headers)
        self._endpoint: egress.Target | None = None
        self._failure: UpstreamError = NoAnswer("Its event stream ended.")
        self._settled = asyncio.Event()

    async def start(self) -> None:
        self.spawn(self._read())
        await self._settled.wait()
        if self.ended is not None:
            raise self._failure

    async def _read(self) -> None:
        try:
            with classified(self.limit):
                await self._read_events()
        except UpstreamError as error:
            self._failure = error
        if isinstance(self._failure, AnswerTooLarge):
            self.fail_all(self._failure)
        self.end(str(self._failure))
        self._settled.set()

    async def _read_events(self) -> None:
        headers = self._headers | {"Accept": EVENT_STREAM}
        with await self._stream.send("GET", headers) as response:
            if response.status != 200 or response.content_type != EVENT_STREAM:
                raise failure_of(response.status)
            async with aclosing(events(response, EventSplitter(self.limit))) as stream:
                async for event in stream:
                    if event.name == b"message":
                        self.receive(event.data)
                    elif event.name == b"endpoint" and self._endpoint is None:
                        self._endpoint = self._stream.within_origin(event.data)
                        if self._endpoint is None:
                            raise NotSent("It asks for messages, and so credentials, elsewhere.")
                        self._settled.set()

    async def post(self, message: JSONObject) -> None:
        assert self._endpoint is not None
        headers = self._headers | {"Content-Type": "application/json"}
        with classified(self.limit):
            body = jsontext.encode(message)
            with await self._endpoint.send("POST", headers, body) as response:
                if response.status == 404:
                    why = "It no longer knows the session."
                    # Only this request is known not to have run, so it fails first.
                    self.fail(message.get("id"), Stale(why))
                    self.end(why)
                    return
                if response.status >= 300:
                    raise failure_of(response.status)
