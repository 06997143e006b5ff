"""The call path's plain SQL for many rows. Each call into the driver waits for the GIL anew."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import sqlalchemy as sql

from gateway.store.database import placeholders

_PER_STATEMENT = 500


def select(connection: sql.Connection, query: str, keys: Collection[str]) -> Iterator[Any]:
    """`query` ends in `IN`."""
    wanted = tuple(keys)
    for start in range(0, len(wanted), _PER_STATEMENT):
        part = wanted[start : start + _PER_STATEMENT]
        among = placeholders(connection, 1, len(part))
        yield from connection.exec_driver_sql(f"{query} {among}", part).all()


def insert(connection: sql.Connection, statement: str, rows: Sequence[Sequence[Any]]) -> None:
    """`statement` has `{}` where the rows go."""
    for start in range(0, len(rows), _PER_STATEMENT):
        part = rows[start : start + _PER_STATEMENT]
        connection.exec_driver_sql(
            statement.format(placeholders(connection, len(part), len(part[0]))),
            tuple(value for row in part for value in row),
        )
