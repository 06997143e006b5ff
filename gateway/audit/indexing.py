"""Builds the index a block at a time, from a snapshot. The write lock is only for storing it."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sql

from gateway.audit import index, postings
from gateway.audit.index import blocks, minutes
from gateway.audit.query import FACETS, own_fields, searchable, shared_fields, words_of
from gateway.audit.records import Record, parse, records
from gateway.store.database import Database

BLOCK_RECORDS = 4096
# A longer record is read whenever text is searched for. Its words would only be a second copy.
LONGEST_INDEXED = 16_000
_BLOCK_CHARACTERS = 8_000_000
COUNTED = {"allow": "allowed", "ask": "asked", "deny": "refused"}


def minute_of(time: str) -> int | None:
    """Since 1970. None for a damaged time."""
    with suppress(ValueError):
        return int(datetime.fromisoformat(f"{time[:16]}Z").timestamp()) // 60
    return None


@dataclass(frozen=True)
class Block:
    follows: int
    row: dict[str, Any]
    counts: list[dict[str, int]]

    def store(self, connection: sql.Connection) -> bool:
        """False when another process has indexed or pruned meanwhile."""
        if index.extent(connection).covered.stop != self.follows:
            return False
        connection.execute(blocks.insert(), self.row)
        if self.counts:
            connection.execute(minutes.insert(), self.counts)
        return True


def drop_pruned(connection: sql.Connection, through: int) -> None:
    """The words of a record must not outlive it, so this goes in the commit that prunes it."""
    if connection.execute(blocks.delete().where(blocks.c.first <= through)).rowcount:
        connection.execute(minutes.delete().where(minutes.c.block <= through))


def next_block(database: Database, size: int = BLOCK_RECORDS) -> Block | None:
    """None until there are records enough to fill one."""
    with database.snapshot() as connection:
        whole = index.extent(connection)
        first = whole.covered.stop
        if whole.last - first + 1 < size:
            return None
        query = sql.select(records.c.position, records.c.body).order_by(records.c.position)
        query = query.where(records.c.position.between(first, first + size - 1))
        draft, last, characters = _Draft(), first + size - 1, 0
        with connection.execute(query.execution_options(yield_per=32)) as rows:
            for position, body in rows:
                draft.add(position - first, parse(body))
                if (characters := characters + len(str(body))) > _BLOCK_CHARACTERS:
                    last = position
                    break
    return draft.finish(first, last)


def catch_up(database: Database, size: int = BLOCK_RECORDS) -> None:
    while block := next_block(database, size):
        with database.transaction() as connection:
            block.store(connection)


class _Draft:
    def __init__(self) -> None:
        self._fields = defaultdict[str, list[int]](list)
        self._words = defaultdict[str, list[int]](list)
        # Records that differ only in their own fields, whose other terms are worked out once.
        self._alike = defaultdict[tuple[str | None, ...], list[int]](list)
        self._times: list[str] = []
        self._calls: list[tuple[str, str | None]] = []

    def add(self, place: int, record: Record | None) -> None:
        if record is None:
            self._fields[index.DAMAGED].append(place)
            return
        self._times.append(record.time)
        self._alike[shared_fields(record)].append(place)
        if record.kind == "call":
            self._calls.append((record.time[:16], record.decision))
        if len(text := searchable(own_fields(record))) > LONGEST_INDEXED:
            self._fields[index.LONG].append(place)
            return
        words = self._words
        for word in words_of(text):
            words[word].append(place)

    def finish(self, first: int, last: int) -> Block:
        self._add_shared()
        row = {
            "first": first,
            "last": last,
            "earliest": min(self._times, default=""),
            "latest": max(self._times, default=""),
            "fields": postings.pack(self._fields),
            "words": postings.pack(self._words),
        }
        counts: dict[int, dict[str, int]] = {}
        for (time, decision), count in Counter(self._calls).items():
            if decision in COUNTED and (minute := minute_of(time)) is not None:
                empty = {"minute": minute, "block": first, **dict.fromkeys(COUNTED.values(), 0)}
                counts.setdefault(minute, empty)[COUNTED[decision]] += count
        return Block(first, row, list(counts.values()))

    def _add_shared(self) -> None:
        by_value = defaultdict[tuple[int, str], list[int]](list)
        for values, places in self._alike.items():
            for column, value in enumerate(values):
                if value is not None:
                    by_value[column, value] += places
        for (column, value), places in by_value.items():
            if column < len(FACETS):
                self._fields[index.field_term(FACETS[column], value)] += places
            if len(value) > LONGEST_INDEXED:
                self._fields[index.LONG] += places
                continue
            for word in words_of(searchable([value])):
                self._words[word] += places
