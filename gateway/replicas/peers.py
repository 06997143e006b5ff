"""The other serving processes, as the event loop sees them.

Letters to one replica arrive once and in order, or that replica is reported gone. So whoever waits
for another needs no timeout of its own. It all runs on polling, which works alike on both databases
and through any connection pooler.
"""

import asyncio
import itertools
import re
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from gateway import telemetry
from gateway.keys import Keys
from gateway.protocol import jsontext
from gateway.replicas.backlog import NOBODY, Backlog
from gateway.replicas.mailbox import Letter, Mail, Mailbox
from gateway.replicas.roster import SILENT_SECONDS, Roster
from gateway.store.database import Database, StoreError

_ID_LENGTH = 16
_ID = re.compile(f"[0-9a-f]{{{_ID_LENGTH}}}")
_BEAT_SECONDS = 1
# Between polls: when alone, when among others, and for a while after any letter.
_ALONE_SECONDS, _QUIET_SECONDS, _LIVELY_SECONDS = 0.5, 0.1, 0.01
_LIVELY_FOR_SECONDS = 0.5
_FAREWELL_SECONDS = 1


class Peers:
    def __init__(self, database: Database, keys: Keys) -> None:
        self.id = secrets.token_hex(_ID_LENGTH // 2)
        # Whether the last poll reached the database.
        self.is_in_touch = True
        # Each hears a replica's id. `on_gone` hears this one's own when it has missed letters.
        self.on_come: set[Callable[[str], None]] = set()
        self.on_gone: set[Callable[[str], None]] = set()
        self._mailbox = Mailbox(self.id, database, keys)
        self._thread = ThreadPoolExecutor(1, "peers")
        self._roster = Roster()
        self._handlers: dict[str, Callable[[str, Any], None]] = {"answer": self._take_answer}
        self._numbers = itertools.count(1)
        self._outbox: list[Letter] = []
        self._backlog, self._last_sent = Backlog(), 0
        self._questions: dict[tuple[str, str], asyncio.Future[Any]] = {}
        self._answering: set[asyncio.Task[None]] = set()
        self._wake = asyncio.Event()
        self._next_poll: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._beat_due = self._lively_until = 0.0
        self._polled = time.monotonic()

    @property
    def others(self) -> Collection[str]:
        """As of the last poll."""
        return self._roster.present.keys() - {self.id}

    def has_room(self, caller: str = NOBODY) -> bool:
        """To be asked before any letter that a host or a server can cause at will."""
        return self._backlog.has_room(caller)

    async def others_now(self) -> Collection[str]:
        """With any that began a moment ago. Raises StoreError."""
        self._wake.set()
        await asyncio.shield(self._next_poll)
        if not self.is_in_touch:
            raise StoreError("The other replicas cannot be reached.")
        return self.others

    def address(self, name: str) -> str:
        """The name of something that this replica holds, such that `holder_of` finds it."""
        return self.id + name

    async def holder_of(self, name: object) -> str | None:
        """The other replica that holds it, if that still serves. Raises StoreError."""
        holder = name[:_ID_LENGTH] if isinstance(name, str) else ""
        if holder == self.id or not _ID.fullmatch(holder):
            return None
        return holder if holder in self.others or holder in await self.others_now() else None

    def on(self, topic: str, handler: Callable[[str, Any], None]) -> None:
        """`handler` gets the sender and the content of each such letter."""
        self._handlers[topic] = handler

    def tell(self, replica: str, topic: str, content: Any, caller: str = NOBODY) -> None:
        """Until it has been read, the letter counts towards this caller's share."""
        letter = Letter(replica, next(self._numbers), jsontext.encode([topic, content]))
        self._outbox.append(letter)
        self._backlog.add(replica, letter.number, caller, len(letter.json))
        self._wake.set()

    def tell_all(self, topic: str, content: Any, caller: str = NOBODY) -> None:
        for replica in self.others:
            self.tell(replica, topic, content, caller)

    def answer(self, topic: str, handler: Callable[[Any], Awaitable[Any]]) -> None:
        async def reply(sender: str, id_: str, content: Any) -> None:
            outcome = None
            try:
                with suppress(StoreError):
                    outcome = await handler(content)
            finally:
                self.tell(sender, "answer", [id_, outcome])

        def begin(sender: str, question: Any) -> None:
            self._answering.add(task := asyncio.create_task(reply(sender, *question)))
            task.add_done_callback(self._answering.discard)

        self.on(topic, begin)

    async def ask_all(self, topic: str, content: Any) -> list[Any]:
        """The answers of those who gave one. Raises StoreError."""
        id_, loop = secrets.token_hex(8), asyncio.get_running_loop()
        asked = {(replica, id_): loop.create_future() for replica in await self.others_now()}
        self._questions |= asked
        try:
            for replica, _ in asked:
                self.tell(replica, topic, [id_, content])
            return [each for each in await asyncio.gather(*asked.values()) if each is not None]
        finally:
            for key in asked:
                del self._questions[key]

    def _take_answer(self, sender: str, answer: Any) -> None:
        if (question := self._questions.get((sender, answer[0]))) and not question.done():
            question.set_result(answer[1])

    @asynccontextmanager
    async def enrolled(self) -> AsyncIterator["Peers"]:
        """Nothing is served before the others can find this replica."""
        await self._poll()
        polling = asyncio.create_task(self._keep_polling())
        try:
            yield self
        finally:
            # If the database is away, the others will notice the silence.
            with suppress(StoreError, TimeoutError):
                async with asyncio.timeout(_FAREWELL_SECONDS):
                    await self.others_now()
                    polling.cancel()
                    await asyncio.wrap_future(self._thread.submit(self._mailbox.leave))
            polling.cancel()
            self._thread.shutdown(wait=False)

    async def _keep_polling(self) -> None:
        while True:
            pause = _QUIET_SECONDS if self.others else _ALONE_SECONDS
            if time.monotonic() < self._lively_until:
                pause = _LIVELY_SECONDS
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), pause)
            self._wake.clear()
            this, self._next_poll = self._next_poll, asyncio.get_running_loop().create_future()
            try:
                await self._poll()
            except StoreError as error:
                self._lose_touch(error)
            except Exception as error:
                # Every feature needs the next poll. This one may have lost letters.
                telemetry.error("poll_failed", error)
                self._start_afresh()
            this.set_result(None)
            if not self.is_in_touch:
                await asyncio.sleep(_QUIET_SECONDS)

    async def _poll(self) -> None:
        now, outgoing = time.monotonic(), list(self._outbox)
        # Alone, there is nobody to beat for, and an idle gateway writes nothing.
        beats = self.id not in self._roster.present or (bool(self.others) and now >= self._beat_due)
        is_watchful = now - self._polled < 2 * _BEAT_SECONDS
        silent = self._roster.silent(now) if is_watchful else {}
        silent.pop(self.id, None)
        visit = partial(self._mailbox.visit, outgoing, silent, beats)
        mail = await asyncio.wrap_future(self._thread.submit(visit))
        del self._outbox[: len(outgoing)]
        self._last_sent = outgoing[-1].number if outgoing else self._last_sent
        self._backlog.settle(self._last_sent, mail.first_unread)
        if beats:
            self._beat_due = now + _BEAT_SECONDS
        if outgoing or mail.letters:
            self._lively_until = time.monotonic() + _LIVELY_FOR_SECONDS
        self._take(mail)

    def _take(self, mail: Mail) -> None:
        now, own = time.monotonic(), self._roster.present.get(self.id)
        if now - self._polled > 2 * _BEAT_SECONDS:
            self._roster.excuse(now)
        self._polled, self.is_in_touch = now, True
        if own and own.epoch != getattr(mail.pulses.get(self.id), "epoch", None):
            # Another has taken it for dead.
            self._part_with_all()
        gone, come = self._roster.update(mail.pulses, now)
        # The first words of one that is back come after the news, and last words before it.
        for replica in come:
            if replica in gone:
                self._part_with(replica)
            if replica != self.id:
                _call_each(self.on_come, replica)
        for sender, (topic, content) in mail.letters:
            # During an upgrade, a newer replica may write of things that this one does not know.
            if handler := self._handlers.get(topic):
                _call_each([handler], sender, content)
        for replica in {*gone, *(sender for sender, _ in mail.letters)} - mail.pulses.keys():
            self._part_with(replica)

    def _lose_touch(self, cause: Exception) -> None:
        if self.is_in_touch:
            telemetry.warning("database_unreachable", cause=str(cause))
        self.is_in_touch = False
        if time.monotonic() - self._polled > SILENT_SECONDS:
            self._start_afresh()

    def _start_afresh(self) -> None:
        self.is_in_touch, self._outbox, self._backlog = False, [], Backlog()
        self._mailbox.renew()
        self._part_with_all()

    def _part_with_all(self) -> None:
        """The others have given this one up, and all that was under way between them."""
        for replica in self._roster.update({}, 0)[0]:
            self._part_with(replica)

    def _part_with(self, replica: str) -> None:
        for asked, id_ in self._questions:
            if asked == replica:
                self._take_answer(replica, [id_, None])
        _call_each(self.on_gone, replica)


def _call_each(handlers: Collection[Callable[..., None]], *arguments: Any) -> None:
    """A fault in one feature must not end the polling that all of them need."""
    for handler in list(handlers):
        try:
            handler(*arguments)
        except Exception as error:
            telemetry.error("letter_failed", error)
