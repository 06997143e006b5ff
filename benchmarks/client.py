"""An MCP host on a bare connection, cheap enough not to be the bottleneck. It trusts no reply."""

import asyncio
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, cast

import httptools
import msgspec

from benchmarks import upstream
from gateway.errors import Finding
from gateway.protocol import revisions
from gateway.protocol.jsontext import JSONObject

RESULT_BYTES = 200

_META = {revisions.VERSION: revisions.MODERN, revisions.CAPABILITIES: {}}
_numbers = itertools.count(1)


class WrongReply(Finding):
    pass


class _Reply(msgspec.Struct):
    id: int
    result: msgspec.Raw


@dataclass(frozen=True)
class Endpoint:
    port: int
    path: str = "/mcp"
    token: str = "unused"
    revision: str = revisions.MODERN
    tool: str = "echo"
    # Each value that was sent, to be looked for in an audit trail.
    sent: list[str] = field(default_factory=list)

    def new_arguments(self, size: int = RESULT_BYTES) -> JSONObject:
        self.sent.append(f"call-{next(_numbers)}")
        return {"value": self.sent[-1], "size": size}


def check_echo(result: JSONObject, arguments: JSONObject) -> None:
    expected = [{"type": "text", "text": upstream.echo(arguments["value"], arguments["size"])}]
    if result.get("isError") or result.get("content") != expected:
        raise WrongReply(f"{arguments['value']} was answered with {result!s:.300}")


class Client(asyncio.Protocol):
    """One request at a time."""

    _reply: asyncio.Future[bytes]

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.token = endpoint.token
        self._parser = httptools.HttpResponseParser(self)
        self._chunks: list[bytes] = []
        self._is_waiting = False
        self._head = (
            f"POST {endpoint.path} HTTP/1.1\r\nhost: 127.0.0.1:{endpoint.port}\r\n"
            "content-type: application/json\r\n"
            "accept: application/json, text/event-stream\r\n"
            f"mcp-protocol-version: {endpoint.revision}\r\n"
        )

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, error: Exception | None) -> None:
        if self._is_waiting and not self._reply.done():
            self._reply.set_exception(WrongReply("The connection closed before the reply."))

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"mcp-session-id" and "mcp-session-id" not in self._head:
            self._head += f"mcp-session-id: {value.decode()}\r\n"

    def on_body(self, body: bytes) -> None:
        self._chunks.append(body)

    def on_message_complete(self) -> None:
        if not self._reply.done():
            self._reply.set_result(b"".join(self._chunks))
        self._chunks.clear()

    async def _post(self, message: JSONObject, headers: str = "") -> bytes:
        body = msgspec.json.encode({"jsonrpc": "2.0", **message})
        self._reply, self._is_waiting = asyncio.get_running_loop().create_future(), True
        headers += f"authorization: Bearer {self.token}\r\n"
        head = f"{self._head}{headers}content-length: {len(body)}\r\n\r\n"
        self._transport.write(head.encode() + body)
        return await self._reply

    async def request(self, method: str, **params: Any) -> JSONObject:
        return msgspec.json.decode(await self.raw_request(method, **params), type=dict)

    async def raw_request(self, method: str, **params: Any) -> msgspec.Raw:
        """The result, still as JSON text."""
        id_, headers = next(_numbers), ""
        if self.endpoint.revision == revisions.MODERN:
            params["_meta"] = _META
            headers = f"mcp-method: {method}\r\n"
            headers += f"mcp-name: {params['name']}\r\n" if "name" in params else ""
        body = await self._post({"id": id_, "method": method, "params": params}, headers)
        # In an event stream, the reply is the last event.
        text = body if body.startswith(b"{") else body.rpartition(b"data:")[2]
        with suppress(msgspec.DecodeError):
            reply = msgspec.json.decode(text, type=_Reply)
            if reply.id == id_:
                return reply.result
        raise WrongReply(f"Request {id_}, {method}, was answered with {body[:300]!r}")

    async def shake_hands(self) -> None:
        await self.request(
            "initialize",
            protocolVersion=self.endpoint.revision,
            capabilities={},
            clientInfo={"name": "benchmarks", "version": "1"},
        )
        await self._post({"method": "notifications/initialized"})

    async def call(self, name: str, arguments: JSONObject) -> JSONObject:
        return await self.request("tools/call", name=name, arguments=arguments)

    async def echo(self, size: int = RESULT_BYTES, **more: Any) -> None:
        arguments = self.endpoint.new_arguments(size) | more
        check_echo(await self.call(self.endpoint.tool, arguments), arguments)


@asynccontextmanager
async def connect(endpoint: Endpoint) -> AsyncIterator[Client]:
    transport, client = await asyncio.get_running_loop().create_connection(
        lambda: Client(endpoint), "127.0.0.1", endpoint.port
    )
    try:
        if endpoint.revision != revisions.MODERN:
            await client.shake_hands()
        yield client
    finally:
        transport.close()
