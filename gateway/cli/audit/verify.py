from dataclasses import asdict

import click

from gateway.audit import verification
from gateway.cli.books import open_books
from gateway.cli.common import folder_options, json_option, print_json, say
from gateway.cli.workspace import Workspace
from gateway.text import counted


@click.command()
@folder_options
@json_option
def verify(as_json: bool) -> None:
    """Check every record against its chain, and every chain against its signed checkpoint."""
    with open_books(Workspace.current().state) as books:
        found = verification.verify(books.database, books.keys.audit.public_key())
    if as_json:
        print_json({"ok": not found.faults, **asdict(found)})
    elif not found.faults:
        chains = counted(found.writers, "signed chain")
        say(f"The audit trail is intact: {counted(found.records, 'record')} in {chains}.")
    else:
        for fault in found.faults:
            say(fault, fg="red")
    if found.faults:
        raise SystemExit(1)


COMMANDS = [verify]
