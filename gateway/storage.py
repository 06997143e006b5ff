"""Where the gateway keeps what it must remember, and the keys that go with it."""

from contextlib import ExitStack, closing
from dataclasses import dataclass

from gateway.errors import GatewayError
from gateway.keys import Keys, new_ring
from gateway.policy.resolved import Shared
from gateway.state import State
from gateway.store.database import Database
from gateway.store.ring import SharedRing


@dataclass(frozen=True, repr=False, eq=False)
class Storage:
    """Says where, and holds nothing open, so it can be compared and can cross a fork."""

    state: State
    # None for SQLite in the state folder.
    shared: Shared | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Storage) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> object:
        return self.shared or self.state.folder.absolute()

    @property
    def secrets(self) -> tuple[str, ...]:
        """All that must be redacted."""
        return self.shared.secrets if self.shared else ()

    def open(self, *, create: bool = True) -> tuple[Database, Keys]:
        if self.shared is None:
            return self._open_own(create)
        with ExitStack() as on_failure:
            database = Database(self.shared.url, create=create)
            on_failure.callback(database.close)
            ring = SharedRing(database, self.shared.key)
            ring.create_once(new_ring())
            keys = Keys.kept_by(ring)
            if create:
                self.state.prepare()
                self.state.replace(self.state.database_note, f"{database.name}\n")
            on_failure.pop_all()
        return database, keys

    def take_over(self, database: Database, keys: Keys) -> None:
        """A running process goes on with this password and secret, if they open its database."""
        another = GatewayError("Another database takes a restart. Nothing was reloaded.")
        if self.shared is None:
            raise another
        with closing(Database(self.shared.url, create=False)) as fresh:
            its_keys = Keys.kept_by(SharedRing(fresh, self.shared.key))
            if (fresh.name, its_keys.audit_head) != (database.name, keys.audit_head):
                raise another
            database.swap_connections(fresh)
        keys.keeper = SharedRing(database, self.shared.key)

    def require_same_kind(self) -> None:
        state = self.state
        if self.shared is None and state.database_note.exists():
            raise GatewayError(
                f"{state.folder} has been used with PostgreSQL, but no `database` was found in the "
                "policy. Pass the --policies that `gateway serve` uses. "
                f"To use SQLite from now on, delete {state.database_note}."
            )

    def _open_own(self, create: bool) -> tuple[Database, Keys]:
        state = self.state
        self.require_same_kind()
        if not create and not state.database_file.exists():
            raise GatewayError(
                f"There is no database in {state.folder}. "
                "Pass the --state and --policies that `gateway serve` uses."
            )
        keys = Keys.of(state)
        return Database(state.database_file), keys
