"""One HTTP request and its response, which is JSON unless it has to become a stream."""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from starlette.types import Receive, Scope, Send

from gateway.endpoint.clients import Client
from gateway.protocol import framing, jsonrpc, jsontext
from gateway.protocol.jsonrpc import RpcError
from gateway.protocol.jsontext import JSONObject

Headers = Iterable[tuple[bytes, bytes]]

KEEP_ALIVE_SECONDS = 10
# Most calls are over sooner, and so never pay for a task that watches the connection.
_WATCH_AFTER_SECONDS = 0.1
_MOST_UNSENT_BYTES = 8 * 2**20
# No ASCII value equals this, so a repeated header never passes for one of its values.
_REPEATED = "\xff"
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]


class HttpError(Exception):
    """Ends the request with this status, and a JSON-RPC error that says why."""

    def __init__(self, status: int, message: str, headers: Headers = (), **members: Any) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers
        self.error = RpcError(jsonrpc.INVALID_REQUEST, message, **members)


class Exchange(ABC):
    """The host may be connected to this process, or to a replica that relays for it."""

    def __init__(self, method: str, headers: dict[str, str]) -> None:
        self.method = method
        self.headers = headers
        accept = headers.get("accept", "*/*").lower()
        self.can_stream = "text/event-stream" in accept
        self.wants_json = "application/json" in accept or "/*" in accept
        self.is_over = False
        self.bytes_per_message = 0

    def admit(self, caller: str) -> None:  # noqa: B027 - a relayed one has no connection here
        """Says that its token is good."""

    @abstractmethod
    async def body(self, limit: int, make_room: Callable[[int], None]) -> bytes:
        """`make_room` hears each size that the body is about to reach, and may raise."""

    @abstractmethod
    def watch(self, on_gone: Callable[[], object] = lambda: None) -> None:
        """From now on, notices a disconnect and keeps a slow response alive."""

    @abstractmethod
    def push(self, message: JSONObject) -> bool:
        """Sends a message ahead of the reply. False when this host cannot or does not read it."""

    @abstractmethod
    def open_stream(self) -> None: ...

    @abstractmethod
    async def finish(self, status: int, body: Any = None, headers: Headers = ()) -> None: ...

    async def fail(self, id_: jsonrpc.RequestId | None, error: HttpError) -> None:
        await self.finish(error.status, jsonrpc.response(id_, error.error), error.headers)


class HttpExchange(Exchange):
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers: dict[str, str] = {}
        for raw_name, raw_value in scope["headers"]:
            name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
            headers[name] = headers[name] + _REPEATED + value if name in headers else value
        super().__init__(scope["method"], headers)
        self._client: Client = scope["state"].pop("client")
        self._receive = receive
        self._send = send
        self._on_gone: Callable[[], object] = lambda: None
        self._timer: asyncio.TimerHandle | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._unsent: deque[bytes] = deque()
        self._unsent_bytes = 0
        self._has_unsent = asyncio.Event()
        self._is_streaming = False
        self._is_finished = False
        self._extra_headers: Headers = ()

    def admit(self, caller: str) -> None:
        self._client.admit(caller)

    async def body(self, limit: int, make_room: Callable[[int], None]) -> bytes:
        declared = int(self.headers.get("content-length", "").lstrip("0") or 0)
        chunks: list[bytes] = []
        size, is_whole = 0, False
        while (expected := max(size, declared)) <= limit:
            make_room(expected)
            if is_whole:
                return b"".join(chunks)
            event = await self._receive()
            if event["type"] != "http.request":
                raise HttpError(400, "The request was cut short.")
            chunks.append(event["body"])
            size, is_whole = size + len(event["body"]), not event["more_body"]
        raise HttpError(413, f"The request is larger than `limits.request`, {limit:,} bytes.")

    def watch(self, on_gone: Callable[[], object] = lambda: None) -> None:
        self._on_gone = on_gone
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_WATCH_AFTER_SECONDS, self._attend)

    def push(self, message: JSONObject) -> bool:
        if not self.can_stream or self.is_over or self._unsent_bytes > _MOST_UNSENT_BYTES:
            return False
        self._enqueue(framing.event(jsontext.encode(message)))
        return True

    def open_stream(self) -> None:
        self._enqueue(framing.KEEP_ALIVE)

    async def finish(self, status: int, body: Any = None, headers: Headers = ()) -> None:
        is_event = self._is_streaming or (status == 200 and not self.wants_json and body)
        content = b"" if body is None else jsontext.encode(body)
        self.is_over = self._is_finished = True
        if is_event:
            self._extra_headers = headers
            self._enqueue(framing.event(content) if content else framing.KEEP_ALIVE)
            del content
            await self._tasks[0]
            return
        self.release()
        kind = [(b"content-type", b"application/json")] if content else []
        all_headers = [*kind, (b"content-length", b"%d" % len(content)), *headers]
        await self._send({"type": "http.response.start", "status": status, "headers": all_headers})
        await self._send({"type": "http.response.body", "body": content})

    def release(self) -> None:
        self.is_over = True
        if self._timer is not None:
            self._timer.cancel()
        # A cancelled task keeps its frames, and so would form a cycle with this exchange.
        while self._tasks:
            self._tasks.pop().cancel()

    def _enqueue(self, data: bytes) -> None:
        self._is_streaming = True
        self._unsent.append(data)
        self._unsent_bytes += len(data)
        self._has_unsent.set()
        self._attend()

    def _attend(self) -> None:
        if not self._tasks:
            self._tasks = [
                asyncio.create_task(work) for work in (self._write(), self._await_gone())
            ]

    async def _await_gone(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        if not self.is_over:
            self.is_over = True
            self._on_gone()

    async def _write(self) -> None:
        await self._await_unsent()
        headers = [*_STREAM_HEADERS, *self._extra_headers]
        await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        while True:
            data = self._unsent.popleft()
            self._unsent_bytes -= len(data)
            is_last = self._is_finished and not self._unsent
            await self._send({"type": "http.response.body", "body": data, "more_body": not is_last})
            if is_last:
                return
            await self._await_unsent()

    async def _await_unsent(self) -> None:
        while not self._unsent:
            self._has_unsent.clear()
            try:
                async with asyncio.timeout(KEEP_ALIVE_SECONDS if self.can_stream else None):
                    await self._has_unsent.wait()
            except TimeoutError:
                self.open_stream()
