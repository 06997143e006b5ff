import json
import sys
from collections.abc import Callable
from typing import Any

import click

from gateway.audit import reading
from gateway.audit.records import KINDS
from gateway.cli.audit import verify
from gateway.cli.books import open_books, typed_text
from gateway.cli.common import F, folder_options, json_option, print_json, print_table
from gateway.cli.moments import since_option
from gateway.cli.workspace import Workspace
from gateway.errors import Finding
from gateway.protocol.jsontext import member


def _filters(command: F) -> F:
    options: list[Callable[[F], F]] = [
        since_option,
        click.option("--kind", type=click.Choice(KINDS)),
        *(
            click.option(f"--{name}", type=typed_text, metavar="TEXT")
            for name in ("id", "subject", "app", "server", "tool")
        ),
        click.option(
            "--decision", type=click.Choice(["allow", "ask", "deny", "approved", "denied"])
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.group()
@folder_options
def audit() -> None:
    """List, export and verify the audit trail."""


@audit.command("list")
@folder_options
@json_option
@_filters
@click.option("--limit", default=50, show_default=True, type=click.IntRange(1, 10**9))
def list_(as_json: bool, since: str | None, limit: int, **equal: str | None) -> None:
    """Show the newest records that match, oldest first."""
    records: list[dict[str, Any]] = []
    damage = None
    with open_books(Workspace.current().state) as books:
        try:
            for line in reading.lines(books.database, equal, since, limit):
                records.append(json.loads(line))
        except Finding as finding:
            damage = finding
    if as_json:
        print_json(records)
    else:
        header = ("TIME", "KIND", "SUBJECT", "APP", "TOOL", "WHAT", "APPROVER", "ID")
        print_table(header, map(_row, records))
    if damage is not None:
        raise damage


def _row(record: dict[str, Any]) -> tuple[Any, ...]:
    get = record.get
    events = map(member(record, "detail").get, ("event", "change", "status"))
    what = " ".join(str(word) for word in (get("decision"), *events, get("reason")) if word)
    tool = ".".join(filter(None, (get("server"), get("tool")))) or None
    who = map(get, ("time", "kind", "subject", "app"))
    return *who, tool, what or get("method"), get("approver"), get("id")


@audit.command()
@folder_options
@_filters
@click.option("--json", is_flag=True, expose_value=False, help="JSON Lines, as without it.")
def export(since: str | None, **equal: str | None) -> None:
    """Print every record that matches, as JSON Lines."""
    with open_books(Workspace.current().state) as books:
        lines = reading.lines(books.database, equal, since)
        sys.stdout.buffer.writelines(f"{line}\n".encode() for line in lines)


for command in verify.COMMANDS:
    audit.add_command(command)
