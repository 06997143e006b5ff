"""The state folder, the database and the key. Nothing is created, migrated or committed."""

import os
import shutil
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import sqlalchemy as sql

from gateway.audit import head
from gateway.doctor.policy import NOT_TRIED
from gateway.doctor.results import Findings, Status, in_background
from gateway.errors import GatewayError
from gateway.keys import KeyFile, Keys
from gateway.state import State
from gateway.storage import Storage
from gateway.store.database import Database
from gateway.store.ring import SharedRing

_LITTLE_ROOM = 100 * 2**20
_CAN_SET_UP = sql.text(
    "SELECT has_schema_privilege(current_schema(), 'CREATE'), current_setting('server_encoding')"
)


async def folder_findings(state: State) -> Findings:
    folder, user = state.folder, os.geteuid()
    # `Path.exists` raises where a folder on the way is closed.
    nearest = next(filter(os.path.exists, (folder, *folder.absolute().parents)))
    if not nearest.is_dir() or not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
        yield Status.FAILED, f"User {user} cannot write in {nearest}. Allow that, or pass --state."
        return
    if nearest == folder:
        state.require_own_folder()
    if nearest == folder and _is_anothers(folder):
        yield (
            Status.FAILED,
            f"{folder} belongs to user {folder.stat().st_uid}. Run the gateway's commands as that "
            f"user, or give --state a folder of user {user}.",
        )
    elif (free := shutil.disk_usage(nearest).free) < _LITTLE_ROOM:
        yield Status.WARNING, f"{folder} has room for only {free // 2**20} MiB. Make more."
    else:
        yield Status.OK, f"{folder} can be {'written' if nearest == folder else 'created'}."


def _is_anothers(folder: Path) -> bool:
    return folder.stat().st_uid != os.geteuid()


async def database_findings(find: Callable[[], Storage]) -> Findings:
    yield await in_background(lambda: _database(find()))


async def key_findings(find: Callable[[], Storage]) -> Findings:
    yield await in_background(lambda: _key(find))


def _connect(storage: Storage) -> Database | None:
    """None where SQLite's file is yet to be made."""
    storage.require_same_kind()
    file = storage.state.database_file
    if storage.shared:
        return Database(storage.shared.url, migrate=False)
    if not file.exists():
        return None
    if _is_anothers(file):
        # Root would leave lock files that the owner cannot open.
        raise GatewayError(f"{file} belongs to user {file.stat().st_uid}. Run this as that user.")
    return Database(file, migrate=False)


def _database(storage: Storage) -> tuple[Status, str]:
    if (database := _connect(storage)) is None:
        return Status.OK, f"The first start will create {storage.state.database_file}."
    with closing(database):
        current, latest = database.versions()
        # It takes the lock that every call needs, and a write's privilege, and changes no row.
        with database.transaction() as connection:
            if current is not None:
                connection.execute(head.table.delete().where(sql.false()))
            elif storage.shared and tuple(connection.execute(_CAN_SET_UP).one()) != (True, "UTF8"):
                return (
                    Status.FAILED,
                    f"The gateway cannot set {database.name} up. Create it with ENCODING 'UTF8', "
                    "and with the gateway's role as its OWNER.",
                )
    if current is None:
        return Status.OK, f"{database.name} is empty. The first start will set it up."
    if current != latest:
        return Status.WARNING, f"The next start will migrate {database.name}. Back it up first."
    return Status.OK, f"{database.name} takes writes."


def _key(find: Callable[[], Storage]) -> tuple[Status, str]:
    try:
        storage = find()
        database = _connect(storage)
    except (GatewayError, OSError):
        return NOT_TRIED
    if database is None:
        return _judge_key(storage, None)
    with closing(database):
        is_set_up = database.versions()[0] is not None
        return _judge_key(storage, database if is_set_up else None)


def _judge_key(storage: Storage, database: Database | None) -> tuple[Status, str]:
    file = storage.state.keys_file
    if database is None and (storage.shared or not file.exists()):
        return Status.OK, "The first start will make the keys."
    if storage.shared and database:
        keys = Keys.kept_by(SharedRing(database, storage.shared.key))
    elif not file.exists():
        return Status.FAILED, f"{file} is missing. Restore it from the database's backup."
    else:
        keys = Keys.kept_by(KeyFile(storage.state))
    if database is not None:
        with database.snapshot() as connection:
            if connection.scalar(sql.select(head.table.c.id)) and not head.read(connection, keys):
                return (
                    Status.FAILED,
                    "The end of the audit trail was sealed with other keys, or altered. Restore "
                    "the keys and the database from one backup, and run `gateway audit verify`.",
                )
    return Status.OK, "The keys open" + (", and fit the audit trail." if database else ".")
