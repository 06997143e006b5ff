"""What a serving gateway does for the trail in the background: summaries, checkpoints, pruning."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sql

from gateway import telemetry
from gateway.audit import retention
from gateway.audit.links import Fault
from gateway.audit.recorder import Recorder
from gateway.audit.records import Record, records
from gateway.audit.trail import Ledger
from gateway.policy.snapshot import Policy
from gateway.store.database import Database, StoreError

_SWEEP_SECONDS = 10
_CHECKPOINT_SECONDS = 300
_PRUNE_SECONDS = 3600
# Other processes poll for the write lock, and need gaps to find it free.
_PAUSE_SECONDS = 0.02


@contextmanager
def attending(recorder: Recorder, database: Database, policy: Policy) -> Iterator[None]:
    recorder.trail.hashed_apps = {name for name, app in policy.apps.items() if app.hashes_arguments}
    jobs = [_summarise(recorder), _sign(recorder)]
    if policy.audit_retention is not None:
        jobs.append(_retain(recorder, database, policy.audit_retention))
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()


async def _summarise(recorder: Recorder) -> None:
    while True:
        await asyncio.sleep(_SWEEP_SECONDS)
        recorder.floods.sweep()


async def _sign(recorder: Recorder) -> None:
    while True:
        await asyncio.sleep(_CHECKPOINT_SECONDS)
        with suppress(StoreError):
            await recorder.transact(_sign_news)


def _sign_news(ledger: Ledger) -> None:
    newest = sql.select(records.c.kind).order_by(records.c.position.desc()).limit(1)
    if ledger.connection.scalar(newest) != "checkpoint":
        ledger.records.append(Record(kind="checkpoint"))


async def _retain(recorder: Recorder, database: Database, seconds: float) -> None:
    keys = recorder.trail.keys
    while True:
        before = telemetry.timestamp(max(time.time() - seconds, 0))
        try:
            while batch := await asyncio.to_thread(retention.due, database, keys, before):
                await recorder.transact(batch.remove)
                await asyncio.sleep(_PAUSE_SECONDS)
        except (Fault, StoreError) as error:
            telemetry.warning("audit_pruning_stopped", cause=str(error))
        await asyncio.sleep(_PRUNE_SECONDS)
