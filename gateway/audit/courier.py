"""Delivers the trail to one stream, in order and at least once.

The trail is the queue: no call waits for a receiver, and an outage takes no memory. The cursor
moves only once the receiver has confirmed, so a crash repeats a batch and never skips one.
"""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any

import msgspec
import sqlalchemy as sql

from gateway import telemetry
from gateway.audit import reading, receivers
from gateway.audit.query import Query
from gateway.audit.receivers import Receiver
from gateway.audit.streaming import Lease, stuck_at
from gateway.policy.resolved import Stream
from gateway.protocol import jsontext
from gateway.store.database import Database, StoreError
from gateway.text import escape_invisible
from gateway.webhooks import Answer

Transact = Callable[[Callable[[sql.Connection], Any]], Awaitable[Any]]

# An attempt that begins just before a renewal is due still ends within the lease.
_RENEW_SECONDS = 4
_POLL_SECONDS = 0.5
# Between the batches of a backlog, which must leave the processor to calls.
_BREATH_SECONDS = 0.02
_PAUSES = (0.5, 1, 2, 5, 10)
_LONGEST_PAUSE = 60
_LONGEST_KEPT_FIELD = 500
# How a size limit, a parser or a content filter refuses a body. It may take another.
_ABOUT_THE_BODY = (400, 403, 406, 413, 422)
# The fields that hold text from outside the gateway: first the call's, then the names.
_FOREIGN = (
    ("arguments", "detail"),
    ("tool", "conversation", "subject", "caller", "groups", "approver"),
)


class Courier:
    def __init__(self, stream: Stream, database: Database, transact: Transact) -> None:
        self.lease = Lease(stream.name, secrets.token_hex(8))
        self._stream = stream
        self._database = database
        self._transact = transact
        # None while another process holds the lease.
        self._cursor: int | None = None
        self._renew_at = 0.0
        self._may_repeat = True
        self._characters = reading.BATCH_CHARACTERS

    async def run(self) -> None:
        failures = 0
        async with receivers.opened(self._stream) as send:
            while True:
                try:
                    answer = await self._catch_up(send)
                except StoreError as error:
                    answer = Answer(None, str(error))
                if answer is None:
                    if failures:
                        telemetry.info("audit_stream_resumed", stream=self._stream.name)
                    failures, pause = 0, _POLL_SECONDS
                else:
                    if not failures:
                        name, cause = self._stream.name, answer.failure
                        telemetry.warning("audit_stream_failing", stream=name, cause=cause)
                    pause = max(_PAUSES[min(failures, len(_PAUSES) - 1)], answer.retry_after)
                    failures += 1
                await asyncio.sleep(min(pause, _LONGEST_PAUSE))

    async def run_once(self) -> None:
        async with receivers.opened(self._stream) as send:
            await self._catch_up(send)

    async def _catch_up(self, send: Receiver) -> Answer | None:
        """Delivers all that has been written by now. Gives the answer that stopped it, if any."""
        end = await asyncio.to_thread(reading.end, self._database)
        while (cursor := await self._hold()) is not None and cursor < end:
            batch = await asyncio.to_thread(
                reading.after, self._database, Query(), cursor, self._characters
            )
            if batch.next is None:
                break
            answer = await self._deliver(send, batch)
            self._resize(batch, answer)
            if answer.failure is None:
                is_held = await self._transact(partial(self.lease.advance, position=batch.next))
                self._cursor = batch.next if is_held else None
            elif answer.status not in _ABOUT_THE_BODY or len(batch.lines) == 1:
                where = stuck_at(batch.records[0].id) if len(batch.lines) == 1 else ""
                failure = answer.failure + where
                await self._transact(partial(self.lease.complain, cursor=cursor, failure=failure))
                # The next attempt reads the cursor first, since an operator may move it meanwhile.
                self._renew_at = 0
                return answer
            await asyncio.sleep(_BREATH_SECONDS)
        return None

    def _resize(self, batch: reading.Page, answer: Answer) -> None:
        """Halving finds a size that a slow receiver takes, or the record that it fails on."""
        size = sum(map(len, batch.lines))
        if answer.failure is None:
            self._characters = min(self._characters + size // 4, reading.BATCH_CHARACTERS)
        elif answer.status is None or answer.status in _ABOUT_THE_BODY or answer.status >= 500:
            self._characters = size // 2

    async def _hold(self) -> int | None:
        if (now := time.monotonic()) >= self._renew_at:
            cursor = await self._transact(self.lease.claim)
            self._may_repeat |= cursor != self._cursor
            self._cursor, self._renew_at = cursor, now + _RENEW_SECONDS
        return self._cursor

    async def _deliver(self, send: Receiver, batch: reading.Page) -> Answer:
        if batch.damaged:
            telemetry.warning("audit_stream_damaged", stream=self._stream.name, count=batch.damaged)
        if not batch.lines:
            return Answer(None, None)
        id_ = f"{batch.records[0].id}-{batch.records[-1].id}"
        answer = await send(batch.lines, id_, may_repeat=self._may_repeat)
        # Or any caller could stop the stream for good, with one argument.
        if answer.status in _ABOUT_THE_BODY and len(batch.lines) == 1:
            for number, line in enumerate(_cuts(batch.lines[0]), 1):
                answer = await send([line], f"{id_}-cut{number}", may_repeat=True)
                if answer.status not in _ABOUT_THE_BODY:
                    break
            if answer.failure is None:
                name = self._stream.name
                telemetry.warning("audit_stream_cut", stream=name, id=batch.records[0].id)
        self._may_repeat = answer.failure is not None
        return answer


def _cuts(line: str) -> Iterator[str]:
    """The record with null for ever more fields, which `cut` names. The long ones go first."""
    record, cut = msgspec.json.decode(line), list[str]()
    long = [key for key in record if len(jsontext.encode(record[key])) > _LONGEST_KEPT_FIELD]
    for keys in (long, *_FOREIGN):
        if more := [key for key in keys if record.get(key) is not None]:
            cut += more
            record |= dict.fromkeys(more)
            yield escape_invisible(jsontext.encode(record | {"cut": cut}).decode())
