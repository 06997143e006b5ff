"""How far each stream has delivered the trail, and which process may go on with it."""

import time
from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sql

from gateway.audit.records import records
from gateway.store.database import metadata
from gateway.telemetry import timestamp

LEASE_SECONDS = 15

streams = sql.Table(
    "audit_streams",
    metadata,
    sql.Column("name", sql.Text, primary_key=True),
    # The position of the last record that the receiver has confirmed.
    sql.Column("delivered", sql.BigInteger, nullable=False),
    sql.Column("held_until", sql.Double, nullable=False),
    *(sql.Column(name, sql.Text) for name in ("holder", "delivered_at", "failure")),
)


@dataclass(frozen=True)
class Lag:
    stream: str
    # How many records are undelivered, and the time of the first of them.
    waiting: int
    waiting_since: str | None
    delivered_at: str | None
    is_running: bool
    failure: str | None


def undelivered_from(connection: sql.Connection) -> int | None:
    """The lowest position that some stream has yet to deliver. None when there is no stream."""
    delivered = connection.scalar(sql.select(sql.func.min(streams.c.delivered)))
    return None if delivered is None else int(delivered) + 1


def register(connection: sql.Connection, names: Collection[str]) -> None:
    """A new stream begins at the oldest record. One that is gone holds retention back no longer."""
    # One that is held belongs to a process with another version of the policy.
    is_gone = streams.c.name.not_in(names) & (streams.c.held_until <= time.time())
    connection.execute(streams.delete().where(is_gone))
    for name in names:
        _ensure(connection, name)


def _ensure(connection: sql.Connection, name: str) -> None:
    if connection.scalar(sql.select(streams.c.name).where(streams.c.name == name)) is None:
        connection.execute(streams.insert().values(name=name, delivered=0, held_until=0))


def lags(connection: sql.Connection) -> list[Lag]:
    found = []
    for row in connection.execute(streams.select().order_by(streams.c.name)).all():
        waiting = sql.select(records.c.position, records.c.time).where(
            records.c.position > row.delivered
        )
        first = connection.execute(waiting.order_by(records.c.position).limit(1)).first()
        last = connection.scalar(sql.select(sql.func.max(records.c.position)))
        count, since = (last - first.position + 1, str(first.time)) if first else (0, None)
        is_running = row.held_until > time.time()
        found.append(Lag(row.name, count, since, row.delivered_at, is_running, row.failure))
    return found


def stuck_at(id_: str) -> str:
    """How a failure ends when this record was sent alone."""
    return f", at record {id_}"


def skip(connection: sql.Connection, name: str, id_: str) -> bool:
    """Moves a stream past one record, if that is the one which its receiver has just failed on."""
    is_named = streams.c.name == name
    failure = connection.scalar(sql.select(streams.c.failure).where(is_named)) or ""
    is_waiting = is_named & (records.c.id == id_) & (records.c.position > streams.c.delivered)
    position = connection.scalar(sql.select(sql.func.min(records.c.position)).where(is_waiting))
    if position is None or not failure.endswith(stuck_at(id_)):
        return False
    connection.execute(streams.update().where(is_named).values(delivered=position, failure=None))
    return True


@dataclass(frozen=True)
class Lease:
    """One process's claim on one stream. Only its holder and `skip` move the cursor.

    What comes of an attempt that began before a skip does not undo it.
    """

    name: str
    holder: str

    def claim(self, connection: sql.Connection) -> int | None:
        """Takes or renews it, and gives the cursor. None while another process holds it."""
        _ensure(connection, self.name)
        now = time.time()
        is_free = (streams.c.holder == self.holder) | (streams.c.held_until <= now)
        update = streams.update().where(streams.c.name == self.name, is_free)
        update = update.values(holder=self.holder, held_until=now + LEASE_SECONDS)
        cursor: int | None = connection.scalar(update.returning(streams.c.delivered))
        return cursor

    def advance(self, connection: sql.Connection, position: int) -> bool:
        now = timestamp(time.time())
        is_onward = streams.c.delivered <= position
        return self._set(connection, is_onward, delivered=position, delivered_at=now, failure=None)

    def complain(self, connection: sql.Connection, cursor: int, failure: str) -> bool:
        return self._set(connection, streams.c.delivered == cursor, failure=failure)

    def release(self, connection: sql.Connection) -> bool:
        return self._set(connection, holder=None, held_until=0)

    def _set(
        self, connection: sql.Connection, *conditions: sql.ColumnElement[bool], **values: object
    ) -> bool:
        """Whether it was still this process's, and the conditions held."""
        own = streams.update().where(streams.c.name == self.name, streams.c.holder == self.holder)
        return connection.execute(own.where(*conditions).values(values)).rowcount == 1
