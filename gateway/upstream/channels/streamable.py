"""Streamable HTTP: one POST for each message, answered with JSON or with a stream of events."""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing, suppress
from typing import Any

import aiohttp

from gateway import egress
from gateway.backoff import Backoff
from gateway.protocol import jsonrpc, jsontext
from gateway.protocol.framing import EventSplitter
from gateway.protocol.jsonrpc import RequestId, Response
from gateway.protocol.jsontext import JSONObject
from gateway.upstream.channels.base import Channel, decode
from gateway.upstream.channels.http import EVENT_STREAM, classified, events, failure_of
from gateway.upstream.failures import NoAnswer, NotSent, Stale, UpstreamError

_SESSION = "Mcp-Session-Id"
_GOODBYE_SECONDS = 1
# The specification says 404. Servers copied from the SDKs' examples say 400.
_NO_SESSION = (404, 400)
_NOT_NOW = (408, 409, 429)


class StreamableChannel(Channel):
    has_request_streams = True
    network = ("tcp", "http")

    def __init__(
        self, server: str, limit: int, target: egress.Target, headers: Mapping[str, str]
    ) -> None:
        super().__init__(server, limit)
        self._target = target
        # The policy's headers and the protocol's. Nothing that a host sent is ever among them.
        self._headers = {
            **headers,
            "Content-Type": "application/json",
            "Accept": f"application/json, {EVENT_STREAM}",
        }
        self._is_legacy = False

    async def request(self, message: JSONObject, headers: dict[str, str], tag: Any) -> Response:
        if self.ended is not None:
            raise Stale(self.ended)
        with classified(self.limit):
            body = jsontext.encode(message)
            with await self._target.send("POST", self._headers | headers, body) as response:
                if message["method"] == "initialize" and _SESSION in response.headers:
                    self._headers[_SESSION] = response.headers[_SESSION]
                if response.status != 200 or response.content_type != EVENT_STREAM:
                    return await self._read_json(response, message["id"])
                splitter = EventSplitter(self.limit)
                reply = await self._read_stream(response, splitter, message["id"], tag)
            return reply or await self._resume(splitter, message["id"], tag)

    async def _read_json(self, response: egress.Response, id_: RequestId) -> Response:
        body = await response.read(self.limit)
        status = response.status
        if status in _NO_SESSION and _SESSION in self._headers and await self._is_forgotten():
            self.end("It no longer knows the session.")
            raise Stale(self.ended)
        try:
            [reply] = decode(body)
        except ValueError:
            raise failure_of(status) from None
        if not isinstance(reply, Response) or reply.id != id_ or status in (401, 403):
            raise failure_of(status)
        return reply

    async def _is_forgotten(self) -> bool:
        """The status alone could be the tool's, so a harmless request must fail alike."""
        ping = jsontext.encode(jsonrpc.request(next(self.ids), "ping", {}))
        with (
            suppress(UpstreamError),
            classified(self.limit),
            await self._target.send("POST", self._headers, ping) as response,
        ):
            return response.status in _NO_SESSION
        return False

    async def _read_stream(
        self,
        response: egress.Response,
        splitter: EventSplitter,
        id_: RequestId | None,
        tag: Any,
    ) -> Response | None:
        """Returns the reply to `id_`, or None when the stream ends without it."""
        with suppress(aiohttp.ClientPayloadError, aiohttp.ClientConnectionError):
            async with aclosing(events(response, splitter)) as stream:
                async for event in stream:
                    if event.name != b"message":
                        continue
                    try:
                        messages = decode(event.data)
                    except ValueError:
                        continue
                    for message in messages:
                        if not isinstance(message, Response):
                            self.on_message(message, tag)
                        elif id_ is not None and message.id == id_:
                            await _finish(response)
                            return message
        return None

    async def _resume(self, splitter: EventSplitter, id_: RequestId, tag: Any) -> Response:
        """Asks for the rest of a broken stream, which sends no request a second time."""
        with suppress(NotSent):
            while self._is_legacy and splitter.last_id:
                await asyncio.sleep(_pause(splitter))
                with classified(self.limit), await self._get(splitter) as response:
                    if response.status != 200 or response.content_type != EVENT_STREAM:
                        break
                    if reply := await self._read_stream(response, splitter, id_, tag):
                        return reply
        raise NoAnswer("Its stream ended without a valid reply.")

    async def _get(self, splitter: EventSplitter) -> egress.Response:
        splitter.restart()
        resuming = {"Last-Event-ID": splitter.last_id} if splitter.last_id else {}
        return await self._target.send("GET", self._headers | resuming)

    async def post(self, message: JSONObject) -> None:
        with classified(self.limit):
            body = jsontext.encode(message)
            with await self._target.send("POST", self._headers, body) as response:
                if response.status >= 300:
                    raise failure_of(response.status)

    def handshake_done(self, revision: str) -> None:
        self._is_legacy = True
        self._headers["MCP-Protocol-Version"] = revision
        self.spawn(self._hear_unsolicited())

    async def _hear_unsolicited(self) -> None:
        splitter, backoff = EventSplitter(self.limit), Backoff()
        while True:
            with (
                suppress(UpstreamError),
                classified(self.limit),
                await self._get(splitter) as response,
            ):
                if response.status == 200 and response.content_type == EVENT_STREAM:
                    await self._read_stream(response, splitter, None, None)
                elif response.status < 500 and response.status not in _NOT_NOW:
                    return
            await asyncio.sleep(max(backoff.next(), _pause(splitter)))

    async def close(self) -> None:
        is_known = self.ended is None and _SESSION in self._headers
        await super().close()
        if is_known:
            with suppress(UpstreamError, TimeoutError), classified(self.limit):
                async with asyncio.timeout(_GOODBYE_SECONDS):
                    (await self._target.send("DELETE", self._headers)).close()


def _pause(splitter: EventSplitter) -> float:
    return max(1000 if splitter.retry_ms is None else splitter.retry_ms, 50) / 1000


async def _finish(response: egress.Response) -> None:
    """Gives the stream a moment to end, so that its connection can carry the next call."""
    if not response.content.at_eof():
        with suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(0.02):
                await response.content.readany()
