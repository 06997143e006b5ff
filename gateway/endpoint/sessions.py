"""Legacy hosts' sessions. Any replica serves any of them, and tells the others what it changes."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from weakref import WeakValueDictionary

from msgspec.structs import replace

from gateway.audit.recorder import Recorder
from gateway.endpoint.exchange import HttpError
from gateway.endpoint.live import NO_STREAM, PUSH, Live
from gateway.endpoint.relay import require_room
from gateway.endpoint.visit import Visit
from gateway.protocol import jsonrpc
from gateway.protocol.jsonrpc import RequestId, Response
from gateway.protocol.jsontext import JSONObject
from gateway.replicas.backlog import NOBODY
from gateway.replicas.peers import Peers
from gateway.sessions import store
from gateway.sessions.store import Session

HEADER = "mcp-session-id"
_MOST_CACHED = 1000
# A use is stored when this much time has passed, or this many sessions have begun, since the last.
_TOUCH_SECONDS = 3600
_TOUCH_SESSIONS = store.MOST_PER_CALLER // 4
# A replica that has just died must not hold the host up until that is known.
_AGREE_SECONDS = 1
_CHANGED, _ENDED, _ANSWER, _CANCEL = "session changed", "sessions ended", "answered", "cancelled"


class Sessions:
    def __init__(self, recorder: Recorder, peers: Peers) -> None:
        self._recorder = recorder
        self._peers = peers
        # A session with anything open is held by that. The recent ones are held as a cache.
        self._live: WeakValueDictionary[str, Live] = WeakValueDictionary()
        self._recent: dict[str, Live] = {}
        self._loading: Counter[str] = Counter()
        self._begun = 0
        peers.answer(_CHANGED, self._read_again)
        peers.on(_ENDED, lambda _, ids: self._forget(ids))
        peers.on(PUSH, lambda sender, told: self._hear_push(sender, *told))
        peers.on(_ANSWER, lambda _, told: self._hear_answer(*told))
        peers.on(_CANCEL, lambda _, told: self._hear_cancel(*told))
        peers.on_gone.add(self._doubt_all)

    async def begin(
        self, visit: Visit, revision: str, capabilities: JSONObject, has_tasks: bool
    ) -> Live:
        id_ = secrets.token_urlsafe(24)
        stored = Session(id_, visit.caller.key, visit.app.name, revision, capabilities, has_tasks)
        self._begun += 1
        if self._begun % _TOUCH_SESSIONS == 0:
            await self._touch([live for live in self._live.values() if live.calls or live.stream])
        if ended := await self._recorder.transact(lambda led: store.create(led.connection, stored)):
            self._forget(ended)
            self._peers.tell_all(_ENDED, ended)
        return self._remember(stored)

    async def of(self, visit: Visit) -> Live:
        """The id is no credential: it works only with a token of the same caller and app."""
        id_ = visit.exchange.headers.get(HEADER)
        if id_ is None:
            raise HttpError(400, "Send `initialize` first, and then its Mcp-Session-Id header.")
        live = self._live.get(id_)
        if live is None or live.is_doubted:
            live = await self._load(id_)
        if not live or (live.stored.caller, live.stored.app) != (visit.caller.key, visit.app.name):
            raise HttpError(404, "There is no such session. Send `initialize` again.")
        is_crowded = self._begun - live.begun_when_saved > _TOUCH_SESSIONS
        if is_crowded or time.time() - live.stored.used > _TOUCH_SECONDS:
            await self._touch([live])
        return live

    async def change(self, live: Live, edit: Callable[[Session], Session]) -> None:
        id_ = live.stored.id
        stored = await self._recorder.transact(lambda led: store.change(led.connection, id_, edit))
        await self._take(id_, stored)
        await self._agree(id_)

    async def claim_stream(self, live: Live) -> None:
        await self.change(live, lambda stored: replace(stored, stream_at=self._peers.id))

    async def end(self, live: Live) -> None:
        await self._recorder.transact(lambda ledger: store.end(ledger.connection, live.stored.id))
        self._forget([live.stored.id])
        await self._agree(live.stored.id)

    async def take_answer(self, live: Live, response: Response) -> None:
        if (asker := await self._peers.holder_of(response.id)) is None:
            live.take_answer(response)
        else:
            require_room(self._peers, live.stored.caller)
            self._tell_answer(asker, live.stored.id, response, live.stored.caller)

    def cancel(self, live: Live, id_: RequestId) -> None:
        """The id is the host's own, and does not say which replica runs the call."""
        if not live.cancel(id_):
            require_room(self._peers, live.stored.caller)
            self._peers.tell_all(_CANCEL, [live.stored.id, id_], live.stored.caller)

    async def _agree(self, id_: str) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._peers.ask_all(_CHANGED, id_), _AGREE_SECONDS)

    async def _read_again(self, id_: str) -> None:
        if live := self._live.get(id_):
            live.is_doubted = True
        # A load that is under way may have read it before the change.
        if live or self._loading[id_]:
            await self._load(id_)

    async def _load(self, id_: str) -> Live | None:
        self._loading += (this := Counter([id_]))
        try:
            stored = await self._recorder.transact(lambda led: store.load(led.connection, id_))
        finally:
            self._loading -= this
        return await self._take(id_, stored)

    async def _take(self, id_: str, stored: Session | None) -> Live | None:
        if stored is None:
            self._forget([id_])
            return None
        live = self._remember(stored)
        live.is_doubted = False
        await live.become(stored)
        return live

    async def _touch(self, used: Collection[Live]) -> None:
        for live in used:
            live.stored.used, live.begun_when_saved = time.time(), self._begun
        ids = [live.stored.id for live in used]
        await self._recorder.transact(lambda ledger: store.touch(ledger.connection, ids))

    def _remember(self, stored: Session) -> Live:
        if len(self._recent) >= _MOST_CACHED:
            del self._recent[next(iter(self._recent))]
        fresh = Live(stored, self._peers, self._begun)
        live = self._recent[stored.id] = self._live.setdefault(stored.id, fresh)
        return live

    def _forget(self, ids: Collection[str]) -> None:
        for id_ in ids:
            self._recent.pop(id_, None)
            if live := self._live.pop(id_, None):
                live.end()

    def _doubt_all(self, gone: str) -> None:
        for live in self._live.values():
            live.is_doubted = True
            # Having missed letters, this replica cannot tell what a stream should still hear.
            if gone == self._peers.id and live.stream is not None:
                live.stream.over.set()

    def _hear_push(self, sender: str, id_: str, message: JSONObject) -> None:
        live = self._live.get(id_)
        is_sent = live and live.stream and live.stream.exchange.push(message)
        if not is_sent and "id" in message:
            self._tell_answer(sender, id_, Response(message["id"], NO_STREAM))

    def _hear_answer(self, id_: str, message: JSONObject) -> None:
        if (live := self._live.get(id_)) and isinstance(answer := jsonrpc.read(message), Response):
            live.take_answer(answer)

    def _hear_cancel(self, id_: str, request: RequestId) -> None:
        if live := self._live.get(id_):
            live.cancel(request)

    def _tell_answer(self, asker: str, id_: str, response: Response, caller: str = NOBODY) -> None:
        answer = jsonrpc.response(response.id, response.outcome)
        self._peers.tell(asker, _ANSWER, [id_, answer], caller)
