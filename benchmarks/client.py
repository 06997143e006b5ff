"""An MCP host on a bare connection, cheap enough not to be the bottleneck. It trusts no reply."""

import asyncio
import itertools
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field
from typing import Any, cast

import httptools
import msgspec

from benchmarks import upstream
from gateway.errors import Finding
from gateway.protocol import revisions
from gateway.protocol.jsontext import JSONObject

RESULT_BYTES = 200

_CAPABILITIES: JSONObject = {"elicitation": {}}
_META = {revisions.VERSION: revisions.MODERN, revisions.CAPABILITIES: _CAPABILITIES}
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
        self._has_body = asyncio.Event()
        self._session = ""
        self.last_status, self.last_location, self.last_body = 0, "", b""
        self._mcp_headers = (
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
        match name.lower():
            case b"mcp-session-id":
                self._session = f"mcp-session-id: {value.decode()}\r\n"
            case b"location":
                self.last_location = value.decode()

    def on_body(self, body: bytes) -> None:
        self._chunks.append(body)
        self._has_body.set()

    def on_message_complete(self) -> None:
        self.last_status, self.last_body = self._parser.get_status_code(), b"".join(self._chunks)
        self._chunks.clear()
        if not self._reply.done():
            self._reply.set_result(self.last_body)

    async def first_event(self) -> bytes:
        """The data that a reply begins with, while the rest is still to come."""
        while not (found := re.search(rb"^data: ?(.+)\n", b"".join(self._chunks), re.MULTILINE)):
            self._has_body.clear()
            await self._has_body.wait()
        return found[1]

    @asynccontextmanager
    async def second_connection(self) -> AsyncIterator["Client"]:
        async with _open(self.endpoint) as second:
            second._session = self._session
            yield second

    async def fetch(self, method: str, path: str, headers: str, body: bytes = b"") -> bytes:
        self._reply, self._is_waiting = asyncio.get_running_loop().create_future(), True
        head = f"{method} {path} HTTP/1.1\r\nhost: 127.0.0.1:{self.endpoint.port}\r\n{headers}"
        self._transport.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)
        return await self._reply

    def _headers(self) -> str:
        return f"{self._mcp_headers}{self._session}authorization: Bearer {self.token}\r\n"

    async def post(self, message: JSONObject, headers: str = "") -> bytes:
        body = msgspec.json.encode({"jsonrpc": "2.0", **message})
        return await self.fetch("POST", self.endpoint.path, headers + self._headers(), body)

    async def request(self, method: str, **params: Any) -> JSONObject:
        return msgspec.json.decode(await self.raw_request(method, **params), type=dict)

    async def raw_request(self, method: str, **params: Any) -> msgspec.Raw:
        """The result, still as JSON text."""
        id_, headers = next(_numbers), ""
        if self.endpoint.revision == revisions.MODERN:
            params["_meta"] = _META | params.get("_meta", {})
            headers = f"mcp-method: {method}\r\n"
            if name := params.get("name") or params.get("uri"):
                headers += f"mcp-name: {name}\r\n"
        body = await self.post({"id": id_, "method": method, "params": params}, headers)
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
            capabilities=_CAPABILITIES,
            clientInfo={"name": "benchmarks", "version": "1"},
        )
        await self.post({"method": "notifications/initialized"})

    async def end_session(self) -> None:
        """Or each round would leave its sessions to weigh on the next."""
        if self._session:
            await self.fetch("DELETE", self.endpoint.path, self._headers())

    async def call(self, name: str, arguments: JSONObject) -> JSONObject:
        return await self.request("tools/call", name=name, arguments=arguments)

    async def echo(self, size: int = RESULT_BYTES, **more: Any) -> None:
        arguments = self.endpoint.new_arguments(size) | more
        check_echo(await self.call(self.endpoint.tool, arguments), arguments)


@asynccontextmanager
async def _open(endpoint: Endpoint) -> AsyncIterator[Client]:
    transport, client = await asyncio.get_running_loop().create_connection(
        lambda: Client(endpoint), "127.0.0.1", endpoint.port
    )
    with closing(transport):
        yield client


@asynccontextmanager
async def connect(endpoint: Endpoint) -> AsyncIterator[Client]:
    async with _open(endpoint) as client:
        if endpoint.revision != revisions.MODERN:
            await client.shake_hands()
        yield client
        await client.end_session()
