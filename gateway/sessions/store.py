"""What a host negotiated at `initialize`, and has asked for since."""

import time
from collections.abc import Callable, Collection

import msgspec
import sqlalchemy as sql

from gateway.protocol.jsontext import JSONObject
from gateway.store.database import metadata

IDLE_SECONDS = 7 * 24 * 3600
MOST_PER_CALLER = 1000

sessions = sql.Table(
    "sessions",
    metadata,
    sql.Column("id", sql.Text, primary_key=True),
    sql.Column("caller", sql.Text, nullable=False, index=True),
    sql.Column("state", sql.Text, nullable=False),
    sql.Column("used", sql.Double, nullable=False, index=True),
)


class Session(msgspec.Struct):
    id: str
    caller: str
    app: str
    revision: str
    capabilities: JSONObject
    # Whether it was offered tasks. A reload cannot tell the host otherwise.
    has_tasks: bool = False
    log_level: str = "info"
    subscriptions: list[str] = []
    # The replica on which its stream was last opened.
    stream_at: str | None = None
    used: float = msgspec.field(default_factory=time.time)


def create(connection: sql.Connection, session: Session) -> list[str]:
    """Returns the ids of the sessions that made room: the idle, and this caller's oldest."""
    surplus = (
        sql.select(sessions.c.id)
        .where(sessions.c.caller == session.caller)
        .order_by(sessions.c.used.desc())
        .offset(MOST_PER_CALLER - 1)
    )
    over = (sessions.c.used < time.time() - IDLE_SECONDS) | sessions.c.id.in_(surplus)
    ended = list(connection.scalars(sessions.delete().where(over).returning(sessions.c.id)))
    connection.execute(sessions.insert(), {"id": session.id, **_row(session)})
    return ended


def load(connection: sql.Connection, id_: str) -> Session | None:
    query = sql.select(sessions.c.state, sessions.c.used).where(sessions.c.id == id_)
    if (row := connection.execute(query).first()) is None:
        return None
    return msgspec.structs.replace(msgspec.json.decode(row.state, type=Session), used=row.used)


def change(
    connection: sql.Connection, id_: str, edit: Callable[[Session], Session]
) -> Session | None:
    """Edits what is stored, since another replica may have changed something else in it."""
    if (session := load(connection, id_)) is not None:
        session = edit(session)
        session.used = time.time()
        connection.execute(sessions.update().where(sessions.c.id == id_), _row(session))
    return session


def touch(connection: sql.Connection, ids: Collection[str]) -> None:
    connection.execute(sessions.update().where(sessions.c.id.in_(ids)), {"used": time.time()})


def end(connection: sql.Connection, id_: str) -> None:
    connection.execute(sessions.delete().where(sessions.c.id == id_))


def _row(session: Session) -> JSONObject:
    state = msgspec.json.encode(session).decode()
    return {"caller": session.caller, "state": state, "used": session.used}
