"""Reads the chain for verification, from the database or from an export, in flat memory."""

from collections.abc import Iterable, Iterator

import sqlalchemy as sql

from gateway.audit.links import Entry
from gateway.audit.records import INDEXED, records

_HASH = ',"hash":"'
# In the order of an entry.
STORED = sql.select(*(records.c[name] for name in ("body", "hash", *INDEXED))).order_by(
    records.c.position
)


def stored(connection: sql.Connection) -> Iterator[Entry]:
    # A record can hold megabytes, so few are fetched at once.
    return iter(connection.execute(STORED.execution_options(yield_per=50)))


def about_how_many(connection: sql.Connection) -> int:
    ends = (sql.select(end(records.c.position)) for end in (sql.func.min, sql.func.max))
    first, last = (connection.scalar(end) or 0 for end in ends)
    return last - first + 1


def exported(lines: Iterable[str]) -> Iterator[Entry]:
    for line in lines:
        if line := line.strip(" \t\n\ufeff"):
            start, _, end = line.rpartition(_HASH)
            yield (f"{start}}}", end[:-2]) if end.endswith('"}') else (None, None)
