from contextlib import suppress

import click

from gateway.audit.records import Record
from gateway.cli.books import groups_option, open_books, operator, printable_name
from gateway.cli.common import folder_options, json_option, print_json, print_rows, require_known
from gateway.cli.workspace import Workspace
from gateway.errors import Finding
from gateway.identity import logins, tokens
from gateway.policy.callers import OWN_ISSUER, Caller
from gateway.syntax.quantities import seconds
from gateway.telemetry import timestamp
from gateway.text import counted

_LONGEST_TTL = "366d"


def _lifetime(text: str) -> float:
    with suppress(ValueError):
        if 1 <= (lifetime := seconds(text)) <= seconds(_LONGEST_TTL):
            return lifetime
    raise click.BadParameter(f"Write a duration from 1s to {_LONGEST_TTL}, such as 30m or 8h.")


@click.group()
@folder_options
def token() -> None:
    """Issue, list and revoke the gateway's own access tokens."""


@token.command()
@folder_options
@click.argument("app_name", metavar="APP")
@click.option(
    "--subject",
    required=True,
    type=printable_name,
    metavar="NAME",
    help="Who the token is for, as in `user:NAME`.",
)
@groups_option
@click.option(
    "--ttl",
    default="8h",
    show_default=True,
    type=_lifetime,
    metavar="DURATION",
    help=f"How long it lasts, up to {_LONGEST_TTL}.",
)
def issue(app_name: str, subject: str, groups: tuple[str, ...], ttl: float) -> None:
    """Print an access token that opens APP and nothing else."""
    workspace = Workspace.current()
    policy = workspace.load(with_pins=False).policy
    require_known("app", app_name, policy.apps)
    app = policy.apps[app_name]
    with open_books(workspace.storage(), create=True) as books, books.trail.transaction() as ledger:
        id_ = tokens.register(ledger.connection, subject, app, None, ttl)
        holder = tokens.Holder(None, subject, groups)
        text = tokens.sign(books.keys, policy.public_url, app, id_, holder, app.scopes, ttl)
        ledger.records.append(_record("issued", id_, subject, app_name, groups=list(groups)))
    if not app.admits(Caller.of(OWN_ISSUER, subject, groups)):
        click.echo(f"Note: the `callers` of {app_name} do not admit this token.", err=True)
    click.echo(text)


@token.command("list")
@folder_options
@json_option
def list_(as_json: bool) -> None:
    """List the tokens that have not expired."""
    with open_books(Workspace.current().storage()) as books:
        with books.database.snapshot() as connection:
            rows = tokens.unexpired(connection)
        books.disclose_rows("tokens", rows)
    for row in rows:
        row |= {"issued": timestamp(row["issued"]), "expires": timestamp(row["expires"])}
    if as_json:
        print_json(rows)
    else:
        columns = ("id", "subject", "app", "client", "expires", "revoked")
        print_rows(columns, rows)


@token.command()
@folder_options
@click.argument("id_", metavar="[ID]", required=False)
@click.option("--subject", metavar="NAME", help="Revoke all of this subject's tokens and sign-ins.")
def revoke(id_: str | None, subject: str | None) -> None:
    """Revoke a token by the id that `token list` shows. It stops working within two seconds."""
    if (id_ is None) == (subject is None):
        raise click.UsageError("Give either an ID or --subject.")
    with open_books(Workspace.current().storage()) as books, books.trail.transaction() as ledger:
        live = tokens.unexpired(ledger.connection)
        chosen = [row for row in live if row["id"] == id_ or row["subject"] == subject]
        ended = 0 if subject is None else logins.end_all_of(ledger.connection, subject)
        if not chosen and not ended:
            raise Finding("No unexpired token matches. `gateway token list` shows them.")
        chosen = [row for row in chosen if not row["revoked"]]
        if ended:
            detail = {"event": "signed out", "by": operator()}
            ledger.records.append(Record(kind="auth", subject=subject, detail=detail))
        for row in chosen:
            tokens.revoke(ledger.connection, row["id"])
            ledger.records.append(_record("revoked", row["id"], row["subject"], row["app"]))
    also = f" and {counted(ended, 'sign-in')}" if ended else ""
    click.echo(f"Revoked {counted(len(chosen), 'token')}{also}.")


def _record(event: str, id_: str, subject: str, app: str, **more: object) -> Record:
    detail = {"event": event, "token": id_, "by": operator(), **more}
    return Record(kind="token", subject=subject, issuer=OWN_ISSUER, app=app, detail=detail)
