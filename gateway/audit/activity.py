"""Calls over time, by decision."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass

import sqlalchemy as sql

from gateway.audit import index
from gateway.audit.index import minutes
from gateway.audit.indexing import COUNTED, minute_of
from gateway.audit.records import records
from gateway.store.database import Database
from gateway.telemetry import timestamp


@dataclass(frozen=True, slots=True)
class Bucket:
    time: str
    allowed: int = 0
    asked: int = 0
    refused: int = 0


def activity(database: Database, since: str, step: float) -> list[Bucket]:
    """A bucket for every `step` seconds from the minute of `since` until now, empty ones too."""
    width, start = int(step // 60), minute_of(since)
    if start is None or width < 1 or step % 60:
        raise ValueError("`since` is a timestamp, and `step` is a whole number of minutes.")
    counts = defaultdict[int, Counter[str]](Counter)
    with database.snapshot() as connection:
        whole = index.extent(connection)
        bucket = ((minutes.c.minute - start) // width).label("bucket")
        sums = sql.select(bucket, *(sql.func.sum(minutes.c[name]) for name in COUNTED.values()))
        sums = sums.where(minutes.c.minute >= start, minutes.c.block >= whole.covered.start)
        for number, *totals in connection.execute(sums.group_by(bucket)):
            counts[number].update(dict(zip(COUNTED.values(), map(int, totals), strict=True)))
        keys = sql.func.substr(records.c.time, 1, 16).label("minute"), records.c.decision
        calls = sql.select(*keys, sql.func.count()).group_by(*keys)
        calls = calls.where(records.c.kind == "call", records.c.decision.in_(COUNTED))
        for stretch in whole.uncovered():
            for text, decision, count in connection.execute(calls.where(stretch)):
                if (minute := minute_of(str(text))) is not None:
                    counts[(minute - start) // width][COUNTED[decision]] += count
    starts = range(start, int(time.time()) // 60 + 1, width)
    return [Bucket(timestamp(60 * at), **counts[number]) for number, at in enumerate(starts)]
