import click

from gateway.audit import streaming
from gateway.audit.records import Record
from gateway.cli.books import open_books, operator, typed_text
from gateway.cli.common import folder_options, say
from gateway.cli.workspace import Workspace
from gateway.errors import Finding


@click.command()
@folder_options
@click.argument("stream", type=typed_text)
@click.argument("id_", metavar="ID", type=typed_text)
def skip(stream: str, id_: str) -> None:
    """Let STREAM go on without the record at which it is stuck. The trail keeps that record."""
    with open_books(Workspace.current().storage()) as books, books.trail.transaction() as ledger:
        if not streaming.skip(ledger.connection, stream, id_):
            raise Finding(f"`{stream}` is not stuck at `{id_}`. See `gateway audit streams`.")
        detail = {"event": "stream skipped", "stream": stream, "record": id_, "by": operator()}
        ledger.records.append(Record(kind="policy", detail=detail))
    say(f"`{stream}` goes on without {id_}. To read it: gateway audit export --id {id_}")
