"""Which tools fill the context in use, from the sizes of results in the audit trail."""

from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sql

from gateway.audit.records import records
from gateway.store.database import Database

# The trail holds no result, so its tokens cannot be counted.
_BYTES_PER_TOKEN = 4
# PostgreSQL reads no value from JSON that spells a NUL anywhere.
_TEXT = sql.func.replace(records.c.body, r"\u0000", r"\u0020")
# SQLite reads JSON from text, and would take a cast to JSON for one to a number.
_BODY = sql.cast(_TEXT, sql.JSON().with_variant(sql.Text(), "sqlite"))


@dataclass(frozen=True, slots=True)
class Results:
    app: str
    server: str
    tool: str
    calls: int
    bytes: int
    largest_bytes: int
    estimated_tokens: int


def results(database: Database, apps: Collection[str], since: str | None) -> list[Results]:
    """Largest total first, for these apps or else all. The database sums, so memory is flat."""
    size = _BODY["detail", "bytes"].as_integer()
    keys = (records.c.app, records.c.server, records.c.tool)
    query = sql.select(*keys, sql.func.count(), sql.func.sum(size), sql.func.max(size)).where(
        records.c.kind == "outcome",
        records.c.time >= (since or ""),
        records.c.app.in_(apps) if apps else sql.true(),
        records.c.body.like('%"method":"tools/call"%"bytes":%'),
    )
    with database.snapshot() as connection:
        rows = connection.execute(query.group_by(*keys)).all()
    found = [
        Results(app, server, tool, calls, total, largest, round(total / _BYTES_PER_TOKEN))
        for app, server, tool, calls, total, largest in rows
        if total is not None
    ]
    return sorted(found, key=lambda each: -each.bytes)
