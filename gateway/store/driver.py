"""Connections to PostgreSQL that never wait without end, and that store any text as SQLite does."""

import re
import ssl
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import _WaitTimeout
from psycopg.pq import TransactionStatus

from gateway.store.backend import StoreError
from gateway.urls import is_loopback

ANSWER_SECONDS = 4.5
# The URL may set each of these otherwise. A peer that has vanished is noticed in four seconds.
_DEFAULTS = {
    "application_name": "portcullis",
    # Or libpq would take PGPASSWORD, which is not redacted and may be meant for a server.
    "password": "",
    "connect_timeout": "3",
    "keepalives_idle": "2",
    "keepalives_interval": "1",
    "keepalives_count": "2",
    "tcp_user_timeout": "4000",
}
# PostgreSQL's text cannot hold NUL. Dropping it would make two callers one, so it is escaped,
# with a code point that Unicode sets aside for a program's own use.
_ESCAPE = "\uffff"


class _TextDumper(Dumper):
    def dump(self, obj: str) -> bytes:
        return obj.replace(_ESCAPE, "\uffff1").replace("\0", "\uffff0").encode()


class _TextLoader(Loader):
    def load(self, data: Buffer) -> str:
        return str(data, "utf-8").replace("\uffff0", "\0").replace("\uffff1", _ESCAPE)


class Connection(psycopg.Connection[Any]):
    patience: float | None = ANSWER_SECONDS

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        """The server's own timeouts are no help when it is frozen, and its kernel still answers."""
        try:
            return super().wait(gen, interval, self.patience)
        except _WaitTimeout:
            self.pgconn.finish()
            raise psycopg.OperationalError(f"no answer in {self.patience:g} seconds") from None

    def commit(self) -> None:
        # The server would roll back, and report success.
        if self.pgconn.transaction_status == TransactionStatus.INERROR:
            raise psycopg.InternalError("a statement of the transaction has failed")
        super().commit()


def parameters(url: str) -> dict[str, Any]:
    try:
        given = conninfo_to_dict(url)
    except (psycopg.ProgrammingError, UnicodeError):
        # libpq's message quotes the URL.
        given = None
    # What stands as the port is a password if the host was left out, and would be shown.
    if given is None or not re.fullmatch("[0-9,]*", str(given.get("port", ""))):
        raise StoreError(
            "`database` is not a URL that PostgreSQL reads. Write postgresql://USER:PASSWORD@HOST:"
            "PORT/NAME, percent-encode the password, and use only libpq's parameters after `?`."
        )
    return {**_DEFAULTS, **_tls_for(given), **given, "client_encoding": "utf8"}


def _tls_for(given: dict[str, Any]) -> dict[str, Any]:
    """libpq's own default checks no certificate, and goes on in the clear if it is told to."""
    hosts = [host for key in ("host", "hostaddr") for host in given.get(key, "").split(",") if host]
    is_local = hosts and all(host[0] in "/@" or is_loopback(host) for host in hosts)
    if is_local or "sslmode" in given:
        return {}
    return {"sslmode": "verify-full", "sslrootcert": ssl.get_default_verify_paths().cafile}


def connect(parameters: dict[str, Any]) -> Connection:
    # Transactions are begun by hand. Nothing is prepared, so a connection has no state of its own.
    connection = Connection.connect(
        autocommit=True, prepare_threshold=None, cursor_factory=psycopg.RawCursor, **parameters
    )
    connection.server_cursor_factory = psycopg.RawServerCursor
    connection.adapters.register_dumper(str, _TextDumper)
    for kind in ("text", "varchar"):
        connection.adapters.register_loader(kind, _TextLoader)
    return connection
