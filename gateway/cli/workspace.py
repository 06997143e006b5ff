"""The two folders that a command works on."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli.common import folder
from gateway.config import database
from gateway.state import State
from gateway.syntax.problems import PolicyError

if TYPE_CHECKING:
    from gateway.config.loader import Loaded
    from gateway.config.settings import Settings
    from gateway.storage import Storage

TLS_VARIABLES = ("GATEWAY_TLS_CERT", "GATEWAY_TLS_KEY")


@dataclass(frozen=True)
class Workspace:
    policies: Path
    state: State
    no_sandbox: bool = False
    # The gateway's certificate and key. Every command that starts a server hides them from it.
    tls_files: tuple[str, ...] = ()

    @classmethod
    def current(cls) -> "Workspace":
        no_sandbox = click.get_current_context().meta.get("gateway.no_sandbox", False)
        tls_files = filter(None, map(os.environ.get, TLS_VARIABLES))
        return cls(folder("policies"), State(folder("state")), no_sandbox, tuple(tls_files))

    def load(
        self, *, with_pins: bool = True, with_tests: bool = True, tolerant: bool = False
    ) -> "Loaded":
        # Imported late, since commands that only read the database need none of it.
        from gateway.config import loader

        return loader.load(
            self.policies,
            self.state.variables(),
            with_pins=with_pins,
            with_tests=with_tests,
            state=self.state.folder,
            no_sandbox=self.no_sandbox,
            tolerant=tolerant,
            own_files=self.tls_files,
        )

    def identity_settings(self) -> "Settings":
        """For `public_url` and `auth` alone, so a slip in a server or an app stops nothing."""
        from gateway.config import document

        read = document.read(self.policies, self.state.variables())
        # A misspelt key at the top may have been meant for either.
        if faults := [
            p for p in read.report.problems if p.path[:1] not in (("servers",), ("apps",))
        ]:
            raise PolicyError(faults)
        return read.settings

    def storage(self) -> "Storage":
        # Imported late, since SQLAlchemy takes a quarter of a second and `check` needs none of it.
        from gateway.storage import Storage

        return Storage(self.state, database.find(self.policies, self.state.variables()))
