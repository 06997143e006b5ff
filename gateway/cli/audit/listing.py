import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import click

from gateway.audit import reading
from gateway.audit.query import Query
from gateway.audit.records import Record
from gateway.cli.audit.filters import filter_options, query_of
from gateway.cli.books import open_books
from gateway.cli.common import folder_options, json_option, print_json, print_table, say
from gateway.cli.workspace import Workspace
from gateway.store.database import Database
from gateway.text import visible

_HEADER = ("TIME", "KIND", "SUBJECT", "APP", "TOOL", "WHAT", "APPROVER", "ID")
# For rows that are printed before the next are known.
_WIDTHS = (24, 10, 20, 18, 28, 26, 12, 0)
_POLL_SECONDS = 0.2


@click.command("list")
@folder_options
@json_option
@filter_options
@click.option(
    "--limit",
    default=50,
    show_default=True,
    type=click.IntRange(1, 10**9),
    metavar="N",
    help="The most records to show.",
)
@click.option("--follow", "-f", is_flag=True, help="Go on to show new records, until Ctrl-C.")
def list_(as_json: bool, limit: int, follow: bool, **filters: str | None) -> None:
    """Show the newest records that match, oldest first.

    With `--kind call`, it shows who called what, and who approved it.
    """
    query = query_of(filters)
    if follow and query.until:
        raise click.UsageError("--follow has no end, so it takes no --until.")
    with open_books(Workspace.current().storage()) as books:
        if follow:
            with suppress(KeyboardInterrupt):
                _follow(books.database, query, limit, as_json)
            return
        found = reading.page(books.database, query, limit=limit)
    if as_json:
        print_json([json.loads(line) for line in reversed(found.lines)])
    else:
        print_table(_HEADER, map(_row, reversed(found.records)))
    if not found.records and query.tool != filters["tool"]:
        say(f"The server was taken to be `{query.server}`. If it is not, pass --server.", err=True)
    if found.next is not None:
        click.echo("Older records match too. Raise --limit, or pass --until.", err=True)
    if found.damaged:
        raise reading.damage(found.damaged)


def _follow(database: Database, query: Query, limit: int, as_json: bool) -> None:
    if not as_json:
        click.secho(_aligned(_HEADER), bold=True)
    for found in _pages(database, query, limit):
        for line in found.lines if as_json else map(_aligned, map(_row, found.records)):
            click.echo(line)
        if found.damaged:
            click.echo(reading.damage(found.damaged), err=True)


def _pages(database: Database, query: Query, limit: int) -> Iterator[reading.Page]:
    """Positions are in commit order, so nothing is missed or shown twice."""
    position = reading.end(database)
    past = reading.page(database, query, position + 1, limit)
    yield reading.Page(past.records[::-1], past.lines[::-1], damaged=past.damaged)
    while True:
        if (found := reading.after(database, query, position)).next is None:
            time.sleep(_POLL_SECONDS)
        else:
            position = found.next
            yield found


def _aligned(row: Sequence[Any]) -> str:
    cells = (visible("-" if cell is None else str(cell)) for cell in row)
    return "  ".join(map(str.ljust, cells, _WIDTHS))


def _row(record: Record) -> tuple[Any, ...]:
    detail = record.detail if isinstance(record.detail, dict) else {}
    events = map(detail.get, ("event", "change", "status"))
    what = " ".join(str(word) for word in (record.decision, *events, record.reason) if word)
    tool = ".".join(filter(None, (record.server, record.tool))) or None
    who = record.time, record.kind, record.subject, record.app
    return *who, tool, what or record.method, record.approver, record.id
