"""What every transport provides, and what those with a single stream of replies share."""

import asyncio
import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from typing import Any, ClassVar

from gateway import telemetry
from gateway.protocol import jsonrpc, jsontext
from gateway.protocol.jsonrpc import Notification, Request, RequestId, Response, RpcError
from gateway.protocol.jsontext import JSONObject
from gateway.upstream.failures import NoAnswer, Stale, UpstreamError

_MOST_CHORES = 1000
_CHORE_SECONDS = 10
# Where SDKs put a reply's id: first or last in the object.
_ID_FIRST = re.compile(rb'\s*\{\s*(?:"jsonrpc":\s*"2\.0",\s*)?"id":\s*(\d{1,15})\s*,\s*"(?:r|e|j)')
_ID_LAST = re.compile(rb'"id":\s*(\d{1,15})\s*(?:,\s*"jsonrpc":\s*"2\.0"\s*)?\}\s*$')
# An escaped backslash, a surrogate pair, or else (the group) half of one.
_ESCAPE = re.compile(rb"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")


def decode(data: bytes) -> list[jsonrpc.Message]:
    """One strict JSON-RPC message, or a batch as in 2025-03-26. Raises ValueError on all else."""
    value = _parse(data)
    try:
        return [*map(jsonrpc.read, value if value and isinstance(value, list) else (value,))]
    except RpcError as error:
        raise ValueError(error.message) from None


def _parse(data: bytes) -> Any:
    try:
        return jsontext.parse(data)
    except ValueError:
        # JavaScript cuts text between the halves of an emoji. That must not cost the result.
        return jsontext.parse(_ESCAPE.sub(lambda m: rb"\ufffd" if m[1] else m[0], data))


class Channel(ABC):
    # Whether each request has a stream of its own, which tells whose call a message belongs to.
    has_request_streams = False
    # Its transport, and any protocol on top of that, as OpenTelemetry names them.
    network: ClassVar[tuple[str, ...]]

    def __init__(self, server: str, limit: int) -> None:
        self.server = server
        self.limit = limit
        self.ids = itertools.count(1)
        # Gets each request or notification, with the `tag` of the request on whose stream it came.
        self.on_message: Callable[[Request | Notification, Any], None] = lambda *_: None
        self.on_end: Callable[[], None] = lambda: None
        self.ended: str | None = None
        self.over = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    @abstractmethod
    async def request(self, message: JSONObject, headers: dict[str, str], tag: Any) -> Response:
        """Sends once. Raises NotSent or NoAnswer."""

    @abstractmethod
    async def post(self, message: JSONObject) -> None:
        """Sends a notification or a response."""

    def handshake_done(self, revision: str) -> None:  # noqa: B027 - most transports need nothing
        """Called before the first message that follows `initialize`."""

    def post_soon(self, message: JSONObject) -> None:
        """Best effort, and bounded, since a server can provoke any number of these."""
        if self.ended is None and len(self._tasks) < _MOST_CHORES:
            self.spawn(self._post_quietly(message))

    async def _post_quietly(self, message: JSONObject) -> None:
        try:
            await asyncio.wait_for(self.post(message), _CHORE_SECONDS)
        except (UpstreamError, TimeoutError) as error:
            telemetry.warning("message_undelivered", server=self.server, cause=str(error))

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs work that lasts no longer than the channel."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def end(self, why: str) -> None:
        if self.ended is None:
            self.ended = why
            self.over.set()
            self.on_end()

    async def close(self) -> None:
        self.end("The gateway closed the connection.")
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


class SharedStream(Channel):
    """A channel on which all replies arrive together, and are told apart by their ids."""

    def __init__(self, server: str, limit: int) -> None:
        super().__init__(server, limit)
        self._waiting: dict[RequestId | None, asyncio.Future[Response]] = {}

    async def request(self, message: JSONObject, headers: dict[str, str], tag: Any) -> Response:
        if self.ended is not None:
            raise Stale(self.ended)
        reply: asyncio.Future[Response] = asyncio.get_running_loop().create_future()
        self._waiting[message["id"]] = reply
        try:
            await self.post(message)
            return await reply
        finally:
            del self._waiting[message["id"]]
            # If `post` raised, the channel's end has failed this too, and asyncio would log that.
            reply.cancel()

    def receive(self, data: bytes) -> bool:
        """False when the data is no message. If it was meant as a reply, that call fails now."""
        try:
            messages = decode(data)
        except ValueError as error:
            self.fail_reply(data, NoAnswer(f"Its answer is not strict JSON-RPC: {error}"))
            return False
        for message in messages:
            if not isinstance(message, Response):
                self.on_message(message, None)
            elif (reply := self._waiting.get(message.id)) and not reply.done():
                reply.set_result(message)
        return True

    def fail_reply(self, unreadable: bytes, error: NoAnswer) -> None:
        head, tail = unreadable[:100], unreadable[-100:]
        if b'"jsonrpc"' not in head + tail or b'"method"' in head:
            return
        if found := _ID_FIRST.match(head) or _ID_LAST.search(tail):
            self.fail(int(found[1]), error)

    def fail(self, id_: RequestId | None, error: UpstreamError) -> None:
        if (reply := self._waiting.get(id_)) and not reply.done():
            reply.set_exception(error)

    def fail_all(self, error: NoAnswer) -> None:
        for id_ in self._waiting:
            self.fail(id_, error)

    def end(self, why: str) -> None:
        super().end(why)
        self.fail_all(NoAnswer(why))
