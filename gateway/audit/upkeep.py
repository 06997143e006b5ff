"""What a serving gateway does for the trail in the background.

Each job keeps its progress in the database, so it may be cancelled at any point, started again, and
run by several processes at once.
"""

import asyncio
import random
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar
from weakref import WeakKeyDictionary

import sqlalchemy as sql

from gateway import telemetry
from gateway.audit import indexing, retention, streaming
from gateway.audit.courier import Courier
from gateway.audit.links import Fault
from gateway.audit.recorder import Recorder
from gateway.audit.records import Record, records
from gateway.audit.trail import Ledger
from gateway.policy.resolved import Stream
from gateway.policy.snapshot import Policy
from gateway.store.database import Database, StoreError

T = TypeVar("T")

_SWEEP_SECONDS = 10
_CHECKPOINT_SECONDS = 300
_PRUNE_SECONDS = 3600
_INDEX_SECONDS = 1
_FAREWELL_SECONDS = 1
# Other processes poll for the write lock, and need gaps to find it free.
_PAUSE_SECONDS = 0.02
# Outlasts `attending`, or frequent reloads of the policy would put checkpoints off for good.
_signing_due = WeakKeyDictionary[Recorder, float]()
# Always the same thread, since malloc keeps for each the most that it has used.
_indexer = ThreadPoolExecutor(1, "index")


@contextmanager
def attending(
    recorder: Recorder, database: Database, policy: Policy, streams: Sequence[Stream] = ()
) -> Iterator[None]:
    couriers = [Courier(stream, database, partial(_in_turn, recorder)) for stream in streams]
    jobs = [
        _summarise(recorder),
        _sign(recorder),
        _index(recorder, database),
        _retain(recorder, database, policy.audit_retention, [stream.name for stream in streams]),
        *(courier.run() for courier in couriers),
    ]
    tasks = [asyncio.create_task(job) for job in jobs]
    for task in tasks:
        task.add_done_callback(_report)
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        # Transactions run in the order of asking, so whatever comes next finds the leases free.
        for courier in couriers:
            _in_turn(recorder, courier.lease.release).add_done_callback(_report)


async def deliver_last(database: Database, streams: Sequence[Stream]) -> None:
    """For when the recorder has closed: quick streams get the stop and its checkpoint."""

    def alone(work: Callable[[sql.Connection], T]) -> T:
        with database.transaction() as connection:
            return work(connection)

    # One thread, so that a lease is released after all that was asked for under it.
    with ThreadPoolExecutor(1) as thread:

        def transact(work: Callable[[sql.Connection], T]) -> asyncio.Future[T]:
            return asyncio.get_running_loop().run_in_executor(thread, alone, work)

        async def deliver(courier: Courier) -> None:
            with suppress(StoreError):
                with suppress(TimeoutError):
                    await asyncio.wait_for(courier.run_once(), _FAREWELL_SECONDS)
                await transact(courier.lease.release)

        await asyncio.gather(*(deliver(Courier(each, database, transact)) for each in streams))


def _in_turn(recorder: Recorder, work: Callable[[sql.Connection], T]) -> asyncio.Future[T]:
    """On the writer's thread. From another, calls would sleep while they poll for the lock."""
    return recorder.transact(lambda ledger: work(ledger.connection))


def _report(job: asyncio.Future[T]) -> None:
    if not job.cancelled() and (error := job.exception()):
        telemetry.error("audit_upkeep_failed", error)


async def _index(recorder: Recorder, database: Database) -> None:
    while True:
        # At odd times, so that two processes seldom build the same block.
        await asyncio.sleep(_INDEX_SECONDS * random.uniform(0.5, 1.5))
        with suppress(StoreError):
            while block := await asyncio.wrap_future(
                _indexer.submit(indexing.next_block, database)
            ):
                if not await _in_turn(recorder, block.store):
                    break
                await asyncio.sleep(_PAUSE_SECONDS)


async def _summarise(recorder: Recorder) -> None:
    while True:
        await asyncio.sleep(_SWEEP_SECONDS)
        recorder.floods.sweep()


async def _sign(recorder: Recorder) -> None:
    while True:
        await asyncio.sleep(_signing_due.setdefault(recorder, _next_signing()) - time.monotonic())
        _signing_due[recorder] = _next_signing()
        with suppress(StoreError):
            await recorder.transact(_sign_news)


def _next_signing() -> float:
    return time.monotonic() + _CHECKPOINT_SECONDS


def _sign_news(ledger: Ledger) -> None:
    newest = sql.select(records.c.kind).order_by(records.c.position.desc()).limit(1)
    if ledger.connection.scalar(newest) != "checkpoint":
        ledger.records.append(Record(kind="checkpoint"))


async def _retain(
    recorder: Recorder, database: Database, seconds: float | None, streams: Sequence[str]
) -> None:
    while True:
        try:
            # First, or a new stream would lose the oldest records.
            await _in_turn(recorder, partial(streaming.register, names=streams))
            if seconds is not None:
                await _prune(recorder, database, telemetry.timestamp(max(time.time() - seconds, 0)))
        except (Fault, StoreError) as error:
            telemetry.warning("audit_pruning_stopped", cause=str(error))
        await asyncio.sleep(_PRUNE_SECONDS)


async def _prune(recorder: Recorder, database: Database, before: str) -> None:
    while batch := await asyncio.to_thread(retention.due, database, recorder.trail.keys, before):
        await recorder.transact(batch.remove)
        await asyncio.sleep(_PAUSE_SECONDS)
