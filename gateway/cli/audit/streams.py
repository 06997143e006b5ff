from dataclasses import asdict

import click

from gateway.audit import streaming
from gateway.cli.books import open_books
from gateway.cli.common import folder_options, json_option, print_json, print_table, say
from gateway.cli.workspace import Workspace


@click.command()
@folder_options
@json_option
def streams(as_json: bool) -> None:
    """Show how far each stream is behind. Exits 1 when one is failing."""
    with (
        open_books(Workspace.current().storage()) as books,
        books.database.snapshot() as connection,
    ):
        lags = streaming.lags(connection)
    if as_json:
        print_json([asdict(lag) for lag in lags])
    elif lags:
        print_table(("STREAM", "WAITING", "SINCE", "LAST DELIVERY", "STATE"), map(_row, lags))
    else:
        say("Nothing is streamed. Add `audit.streams` to the policy, and start the gateway.")
    if any(lag.failure for lag in lags):
        raise SystemExit(1)


def _row(lag: streaming.Lag) -> tuple[object, ...]:
    state = lag.failure or ("running" if lag.is_running else "no gateway is running")
    return lag.stream, lag.waiting, lag.waiting_since, lag.delivered_at, state
