"""Removes the oldest records, a few at a time, and signs for each removal in the same commit."""

from collections.abc import Iterator
from dataclasses import dataclass

import sqlalchemy as sql

from gateway.audit import entries, indexing, streaming
from gateway.audit.checkpoints import Pruning
from gateway.audit.head import Head
from gateway.audit.links import Entry, follow
from gateway.audit.records import Record, parse, records
from gateway.audit.trail import Ledger
from gateway.keys import Keys
from gateway.store.database import Database

# Calls wait while a batch is deleted.
_MOST_RECORDS = 250
_MOST_CHARACTERS = 1_000_000


@dataclass(frozen=True, slots=True)
class Batch:
    positions: list[int]
    pruning: Pruning

    def remove(self, ledger: Ledger) -> None:
        first, last = self.positions[0], self.positions[-1]
        # Another replica may have pruned meanwhile.
        if ledger.connection.scalar(sql.select(sql.func.min(records.c.position))) == first:
            ledger.connection.execute(records.delete().where(records.c.position <= last))
            indexing.drop_pruned(ledger.connection, last)
            detail = {"event": "pruned", "removed": len(self.positions), **self.pruning.detail()}
            ledger.records.append(Record(kind="retention", detail=detail))


def due(database: Database, keys: Keys, before: str) -> Batch | None:
    """The next records that are older than `before`, and that every stream has delivered.

    They are verified first, and a Fault is raised: to sign for them unread would make a pruning
    of anyone's removal, and would let an edited time take a recent record away.
    """
    with database.snapshot() as connection:
        times = sql.select(records.c.time).order_by(records.c.position).limit(1)
        if str(connection.scalar(times) or before) >= before:
            return None
        last = _pruned(connection, keys)
        query = entries.STORED.add_columns(records.c.position).limit(_MOST_RECORDS)
        if (undelivered := streaming.undelivered_from(connection)) is not None:
            query = query.where(records.c.position < undelivered)
        positions: list[int] = []

        def rows() -> Iterator[Entry]:
            size = 0
            for row in found:
                if size > _MOST_CHARACTERS or str(row.time) >= before:
                    return
                size += len(str(row.body))
                positions.append(row.position)
                yield row[:-1]

        with connection.execute(query.execution_options(yield_per=10)) as found:
            for record, hash_ in follow(rows(), last):
                last = Head(record.seq, max(last.time, record.time), hash_)
    return Batch(positions, Pruning.sign(last, keys)) if positions else None


def _pruned(connection: sql.Connection, keys: Keys) -> Head:
    """What the last signed pruning left off at."""
    newest_first = records.c.position.desc()
    query = sql.select(records.c.body).where(records.c.kind == "retention").order_by(newest_first)
    record = parse(connection.scalar(query.limit(1)))
    pruning = Pruning.of(record.detail) if record else None
    return pruning.head if pruning and pruning.is_signed_by(keys.audit.public_key()) else Head()
