"""Where the gateway keeps what it must remember, and the keys that go with it."""

from dataclasses import dataclass

from gateway.keys import Keys
from gateway.state import State
from gateway.store.database import Database


@dataclass(frozen=True, repr=False)
class Storage:
    """Says where, and holds nothing open, so it can be compared and can cross a fork."""

    state: State

    @property
    def secrets(self) -> tuple[str, ...]:
        """All that must be redacted."""
        return ()

    def open(self) -> tuple[Database, Keys]:
        keys = Keys.of(self.state)
        return Database(self.state.database_file), keys
