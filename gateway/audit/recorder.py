"""The trail as the event loop uses it: one writer thread, and one commit for each group."""

import asyncio
import os
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import sqlalchemy as sql

from gateway import telemetry
from gateway.audit.floods import Floods
from gateway.audit.records import Record
from gateway.audit.trail import Ledger, Trail
from gateway.store.database import StoreError

T = TypeVar("T")
# Judges, in order, the conditions on which a group's records depend. An exception refuses one.
Gate = Callable[[sql.Connection, Sequence[Any]], Sequence[Exception | None]]

# A record that nobody waits for goes with the next that somebody does, or after this long.
_LINGER_SECONDS = 0.02
_RETRY_SECONDS = 1
_MOST_KEPT_BACK = 100_000


@dataclass(slots=True)
class _Pending:
    record: Record
    waiter: asyncio.Future[None] | None = None
    condition: Any = None
    refusal: Exception | None = None


def _never_preempt() -> None:
    """On a shared core, the writer would otherwise interrupt the loop about once for each call."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


class Recorder:
    def __init__(self, trail: Trail, gate: Gate | None = None) -> None:
        self._gate = gate
        self.is_healthy = True
        # Each is called on the event loop with a transaction's records, once they are durable.
        self.on_written: list[Callable[[Sequence[Record]], None]] = []
        self.trail = trail
        self.floods = Floods(self.note)
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "audit", _never_preempt)
        self._queue: list[_Pending] = []
        self._is_awaited = False
        self._is_writing = False
        self._failed_at = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def commit(self, record: Record, condition: Any = None) -> asyncio.Future[None]:
        """Done once the record is on disk. Fails with StoreError, or as the gate refuses it."""
        durable: asyncio.Future[None] = self._loop.create_future()
        self._queue.append(_Pending(record, durable, condition))
        if not self._is_awaited:
            self._is_awaited = True
            self._loop.call_soon(self._flush)
        return durable

    def note(self, record: Record) -> None:
        """For what has already happened. If the store is down, it is kept until it is back."""
        if len(self._queue) < _MOST_KEPT_BACK:
            self._queue.append(_Pending(record))
            self._flush_in(_LINGER_SECONDS)
        else:
            telemetry.warning("audit_record_lost", id=record.id, kind=record.kind)

    def transact(self, work: Callable[[Ledger], T]) -> asyncio.Future[T]:
        """Runs `work` in a transaction, in the order of asking, even if nobody waits for it."""
        asked = time.monotonic()

        def run() -> T:
            result, written = self._run(work, asked)
            if written:
                self._loop.call_soon_threadsafe(self._tell, written)
            return result

        return asyncio.shield(self._loop.run_in_executor(self._thread, run))

    def _run(self, work: Callable[[Ledger], T], asked: float) -> tuple[T, Sequence[Record]]:
        # All that queued behind a failure fails with it, or each would wait out the lock in turn.
        if asked < self._failed_at:
            raise StoreError("The database has just failed.")
        try:
            with self.trail.transaction() as ledger:
                result = work(ledger)
        except StoreError:
            self._failed_at = time.monotonic()
            raise
        return result, ledger.records

    def _tell(self, records: Sequence[Record]) -> None:
        for observer in self.on_written if records else ():
            try:
                observer(records)
            except Exception as error:
                telemetry.error("audit_observer_failed", error)

    def _flush_in(self, seconds: float) -> None:
        if self._timer is None:
            self._timer = self._loop.call_later(seconds, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        self._flush()

    def _flush(self) -> None:
        if self._queue and not self._is_writing:
            group, self._queue = self._queue, []
            self._is_writing, self._is_awaited = True, False
            self._thread.submit(self._write, group, time.monotonic())

    def _write(self, group: list[_Pending], asked: float) -> None:
        failure = None
        written: Sequence[Record] = ()
        try:
            _, written = self._run(partial(self._enter, group), asked)
        except Exception as error:
            failure = error
        self._loop.call_soon_threadsafe(self._written, group, written, failure)

    def _enter(self, group: list[_Pending], ledger: Ledger) -> None:
        if conditional := [each for each in group if each.condition is not None]:
            assert self._gate is not None
            refusals = self._gate(ledger.connection, [each.condition for each in conditional])
            for each, refusal in zip(conditional, refusals, strict=True):
                each.refusal = refusal
        ledger.records.extend(each.record for each in group if each.refusal is None)

    def _written(
        self, group: list[_Pending], written: Sequence[Record], failure: Exception | None
    ) -> None:
        self._tell(written)
        self._is_writing, self.is_healthy = False, failure is None
        if failure is not None:
            telemetry.error("audit_failed", failure)
        # Any other failure lies in a record, which would fail every later group too.
        if isinstance(failure, StoreError):
            self._queue[:0] = [each for each in group if each.waiter is None]
        for each in group:
            if each.waiter is None or each.waiter.done():
                continue
            if failure is not None:
                each.waiter.set_exception(StoreError("The audit record could not be written."))
            elif each.refusal is not None:
                each.waiter.set_exception(each.refusal)
            else:
                each.waiter.set_result(None)
        if self._is_awaited:
            self._flush()
        elif self._queue:
            self._flush_in(_LINGER_SECONDS if failure is None else _RETRY_SECONDS)

    async def close(self) -> None:
        """The last records show a clean stop and sign it, and take along all that was waiting."""
        self.floods.sweep(is_last=True)
        self.note(Record(kind="policy", detail={"event": "stopped"}))
        try:
            await self.commit(Record(kind="checkpoint"))
        except StoreError:
            telemetry.warning("audit_records_lost", count=len(self._queue) + 1)
        self._queue.clear()
        await asyncio.to_thread(self._thread.shutdown)
