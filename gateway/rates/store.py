"""Checks and counts in one step, inside a transaction that holds the write lock."""

import time
from collections.abc import Sequence

import msgspec
import sqlalchemy as sql

from gateway.rates import windows
from gateway.rates.windows import Bill, Full, Window
from gateway.store.database import metadata, placeholders

rates = sql.Table(
    "rates",
    metadata,
    sql.Column("key", sql.Text, primary_key=True),
    sql.Column("calls", sql.Text, nullable=False),
    sql.Column("expires", sql.Double, nullable=False),
)

_UPSERT = " ON CONFLICT (key) DO UPDATE SET calls = excluded.calls, expires = excluded.expires"
_PER_STATEMENT = 500
_decode = msgspec.json.Decoder(Window).decode


def charge(connection: sql.Connection, bills: Sequence[Bill | None]) -> list[Full | None]:
    """Each is judged with those before it counted."""
    keys = tuple({key for bill in bills if bill for key in bill.keys})
    known: dict[str, Window] = {}
    for start in range(0, len(keys), _PER_STATEMENT):
        part = keys[start : start + _PER_STATEMENT]
        query = (
            f"SELECT key, calls FROM rates WHERE key IN {placeholders(connection, 1, len(part))}"
        )
        known |= {key: _decode(calls) for key, calls in connection.exec_driver_sql(query, part)}
    now = time.time()
    refusals = [bill and windows.charge(known, bill, now) for bill in bills]
    rows = [(key, msgspec.json.encode(w).decode(), w[-1][0]) for key, w in known.items() if w]
    for start in range(0, len(rows), _PER_STATEMENT):
        some = rows[start : start + _PER_STATEMENT]
        connection.exec_driver_sql(
            f"INSERT INTO rates VALUES {placeholders(connection, len(some), 3)}{_UPSERT}",
            tuple(value for row in some for value in row),
        )
    return refusals


def prune(connection: sql.Connection) -> None:
    connection.execute(rates.delete().where(rates.c.expires < time.time()))
