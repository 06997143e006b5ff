import json
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import click

from gateway.approvals import deciding, standing
from gateway.approvals.tickets import DamagedTicket, Status, Ticket, Tickets
from gateway.audit import hashing
from gateway.audit.records import Record
from gateway.audit.trail import Ledger
from gateway.cli.books import Books, open_books, operator, typed_text
from gateway.cli.common import confirm, folder_options, json_option, print_json, print_rows, say
from gateway.cli.workspace import Workspace
from gateway.errors import Finding
from gateway.policy.callers import Caller
from gateway.syntax import quantities
from gateway.telemetry import timestamp

_PREVIEW = 60

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")


def _grant_length(text: str) -> float:
    with suppress(ValueError):
        if 0 < (length := quantities.seconds(text)) <= standing.LONGEST_SECONDS:
            return length
    raise click.BadParameter("Write a duration of up to 7d, such as 30m or 8h.")


@click.group()
@folder_options
def approvals() -> None:
    """List, approve and deny held calls."""


@approvals.command("list")
@folder_options
@json_option
@click.option("--all", "everything", is_flag=True, help="Decided ones too, of the last week.")
def list_(as_json: bool, everything: bool) -> None:
    """List the calls that wait for a decision."""
    with open_books(Workspace.current().storage()) as books:
        with books.database.snapshot() as connection:
            tickets = Tickets(connection, books.keys)
            found = tickets.all() if everything else tickets.pending()
        rows = [*map(_describe, found.tickets)]
        books.disclose_rows("tickets", rows)
    if as_json:
        print_json(rows)
    elif not rows:
        say("No call is waiting.")
    else:
        for row in rows:
            arguments = json.dumps(row["arguments"], ensure_ascii=False)
            row["arguments"] = arguments[:_PREVIEW] + ("…" if arguments[_PREVIEW:] else "")
        columns = ("id", "status", "created", "subject", "app", "server", "tool", "arguments")
        print_rows(columns, rows)
    if found.damaged:
        raise DamagedTicket(found.damaged[0])


@approvals.command()
@folder_options
@click.argument("id_", metavar="ID", type=typed_text)
@yes_option
@click.option("--comment", type=typed_text, metavar="TEXT", help="Kept in the audit trail.")
@click.option(
    "--for",
    "seconds",
    type=_grant_length,
    metavar="DURATION",
    help="Let this caller use this tool for so long, with any arguments.",
)
def approve(id_: str, yes: bool, comment: str | None, seconds: float | None) -> None:
    """Show a call, and let it run once."""
    question = (
        "Approve this call, and all like it for that long?" if seconds else "Approve this call?"
    )
    _decide(id_, Status.APPROVED, question, yes, comment, seconds)


@approvals.command()
@folder_options
@click.argument("id_", metavar="ID", type=typed_text)
@yes_option
@click.option(
    "--comment",
    type=typed_text,
    metavar="TEXT",
    help="Told to the model, and kept in the audit trail.",
)
def deny(id_: str, yes: bool, comment: str | None) -> None:
    """Show a call, and refuse it."""
    _decide(id_, Status.DENIED, "Deny this call?", yes, comment)


@approvals.command()
@folder_options
@json_option
def grants(as_json: bool) -> None:
    """List the timed grants that are in force."""
    with open_books(Workspace.current().storage()) as books:
        with books.database.snapshot() as connection:
            live = standing.live(connection)
        rows = [{**asdict(grant), "expires": timestamp(grant.expires)} for grant in live]
        books.disclose_rows("grants", rows)
    if as_json:
        print_json(rows)
    else:
        columns = ("id", "caller", "app", "server", "tool", "causes", "approver", "expires")
        print_rows(columns, rows)


@approvals.command()
@folder_options
@click.argument("id_", metavar="ID", type=typed_text)
def withdraw(id_: str) -> None:
    """End a timed grant now."""
    with open_books(Workspace.current().storage()) as books:
        with books.database.snapshot() as connection:
            apps = [grant.app for grant in standing.live(connection) if grant.id == id_]
        for app in apps:
            _hash_as_the_gateway_does(books, app)
        with books.trail.transaction() as ledger:
            _withdraw(ledger, id_)
    say(f"Grant {id_} has ended.")


def _withdraw(ledger: Ledger, id_: str) -> None:
    if (grant := standing.withdraw(ledger.connection, id_)) is None:
        raise Finding(f"No grant {id_} is in force. `gateway approvals grants` shows them.")
    caller = Caller.by_key(grant.caller)
    ledger.records.append(
        Record(
            kind="approval",
            subject=caller.subject,
            issuer=caller.issuer,
            app=grant.app,
            server=grant.server,
            tool=grant.tool,
            approver=operator(),
            approval=id_,
            detail={"event": "grant withdrawn"},
        )
    )


def _decide(
    id_: str,
    verdict: Status,
    question: str,
    yes: bool,
    comment: str | None,
    seconds: float | None = None,
) -> None:
    # People paste the link that the model gave them.
    id_ = id_.rstrip("/").rpartition("/")[2]
    with open_books(Workspace.current().storage()) as books:
        with books.database.snapshot() as connection:
            ticket = Tickets(connection, books.keys).get(id_)
        if ticket is None:
            raise Finding(f"There is no ticket {id_}. `gateway approvals list` shows them.")
        if ticket.status is not Status.PENDING:
            raise Finding(f"Ticket {id_} is {ticket.status}, so there is nothing to decide.")
        if not yes:
            # With --yes, the decision's record says as much.
            books.disclose("ticket", app=ticket.request.app, approval=id_)
        _show(ticket)
        if not yes and not confirm(question):
            raise Finding("Nothing was decided.")
        _hash_as_the_gateway_does(books, ticket.request.app)
        with books.trail.transaction() as ledger:
            if not deciding.decide(
                ledger, books.keys, ticket, verdict, operator(), comment, seconds
            ):
                raise Finding(f"Ticket {id_} was decided by someone else, or expired, meanwhile.")
    say(f"Ticket {id_} is {verdict}.")


def _hash_as_the_gateway_does(books: Books, app: str) -> None:
    with books.database.snapshot() as connection:
        if hashing.was_in_force(connection, app):
            books.trail.hashed_apps = {app}


def _show(ticket: Ticket) -> None:
    request = ticket.request
    say(f"Caller:     {request.subject} (issuer: {request.issuer})")
    say(f"App:        {request.app}")
    say(f"Tool:       {request.server}.{request.tool}")
    say(f"Asked at:   {timestamp(ticket.created)}")
    for sentence in request.why:
        say(f"Why:        {sentence}")
    say("Arguments:")
    print_json(request.arguments)


def _describe(ticket: Ticket) -> dict[str, Any]:
    request = ticket.request
    return {
        "id": ticket.id,
        "status": ticket.status,
        "created": timestamp(ticket.created),
        **{key: getattr(request, key) for key in ("subject", "issuer", "app", "server", "tool")},
        "arguments": request.arguments,
        "why": request.why,
        "approver": ticket.approver,
    }
