import asyncio
import sys
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import click

from gateway.audit.records import Record
from gateway.cli import pinreport
from gateway.cli.access import Surveyor
from gateway.cli.books import open_books, operator, typed_text
from gateway.cli.common import (
    confirm,
    folder_options,
    json_option,
    no_sandbox_option,
    print_json,
    require_known,
    say,
)
from gateway.cli.workspace import Workspace
from gateway.config import pinfile
from gateway.config.loader import Loaded
from gateway.errors import GatewayError, nearest
from gateway.pins.review import Review
from gateway.pins.screening import Outcome, definitions
from gateway.policy.snapshot import Server
from gateway.protocol.catalog import Catalog, Kind
from gateway.scanning.definitions import Neighbours
from gateway.syntax.problems import PolicyError
from gateway.text import counted
from gateway.upstream.census import survey_each
from gateway.upstream.failures import UpstreamError
from gateway.upstream.launch.credentials import Credentials
from gateway.urls import redirect_uri


@click.command()
@folder_options
@no_sandbox_option
@json_option
@click.argument("names", metavar="[SERVER]...", nargs=-1)
@click.option("--yes", "-y", is_flag=True, help="Pin without asking.")
@click.option("--check", is_flag=True, help="Write nothing, and exit 1 if anything differs.")
@click.option(
    "--accept",
    "labels",
    multiple=True,
    metavar="SERVER.TOOL",
    help="Pin this although the scanner blocks it. Also SERVER.KIND:NAME. Repeatable.",
)
@click.option(
    "--as",
    "person",
    type=typed_text,
    metavar="NAME",
    help="Use this person's stored sign-in to a server.",
)
@click.option(
    "--redirect-uri",
    type=redirect_uri,
    metavar="URL",
    help="Where a sign-in from the terminal ends.",
)
def pin(
    names: tuple[str, ...],
    yes: bool,
    check: bool,
    labels: tuple[str, ...],
    as_json: bool,
    person: str | None,
    redirect_uri: str | None,
) -> None:
    """Ask servers for their definitions, show what is new or changed, and pin it."""
    if check and (yes or labels):
        raise click.UsageError(
            "--check writes nothing, so it goes with neither --yes nor --accept."
        )
    workspace = Workspace.current()
    loaded = workspace.load(with_pins=False)
    for name in (*names, *(label.partition(".")[0] for label in labels)):
        require_known("server", name, loaded.policy.servers)
    servers = [
        replace(server, pin=pinfile.read(workspace.policies, name))
        for name, server in loaded.policy.servers.items()
        if name in names or not names
    ]
    surveyor = Surveyor(loaded, workspace, person, redirect_uri)
    if sys.stderr.isatty():
        say(f"Asking {counted(len(servers), 'server')}. A new package takes a while...", err=True)
    first = _ask(loaded, surveyor, [server.name for server in servers])
    live = {name: answer for name, answer in first.items() if isinstance(answer, Catalog)}
    neighbours = _neighbours(workspace, loaded, live)
    reviews = [
        _review(server, live[server.name], neighbours[server.name], labels)
        for server in servers
        if server.name in live
    ]
    # A server that is down has its own complaint.
    _check_labels([x for x in labels if x.partition(".")[0] not in first.keys() - live], reviews)
    if yes:
        _check_seen(reviews)
    # A second start shows which values vary by themselves.
    second = _ask(loaded, surveyor, [review.server.name for review in reviews if review.is_needed])

    report: dict[str, Any] = {}
    for name, failure in first.items():
        if isinstance(failure, UpstreamError):
            report[name] = {"status": "unavailable", "cause": str(failure)}
            say(f"{name}: could not be asked. {failure}", fg="red", err=True)
    for review in reviews:
        name, gains = review.server.name, review.gains(loaded.policy.apps.values())
        again = second.get(name)
        varying = review.varying(again) if isinstance(again, Catalog) else {}
        if not as_json:
            pinreport.show(review, gains, varying)
        status = "differs" if review.is_needed else "unchanged"
        if review.is_needed and not check and (yes or (not as_json and confirm(f"Pin {name}?"))):
            _write(workspace, review, as_json)
            status = "pinned"
        report[name] = pinreport.as_json(review, status, gains, varying)
    if as_json:
        print_json({"servers": report})
    statuses = {entry["status"] for entry in report.values()}
    has_finding = "differs" in statuses or any(r.newly(Outcome.WITHHELD) for r in reviews)
    raise SystemExit(1 if has_finding else 2 if "unavailable" in statuses else 0)


def _neighbours(
    workspace: Workspace, loaded: Loaded, live: dict[str, Catalog]
) -> dict[str, Neighbours]:
    """A server that was not asked is known by its pin. `check` reports a damaged one."""
    catalogs = dict(live)
    for name in loaded.policy.servers.keys() - live.keys():
        with suppress(pinfile.Damaged):
            if pinned := pinfile.read(workspace.policies, name):
                catalogs[name] = pinned.catalog
    return Neighbours.each({name: catalogs[name].of(Kind.TOOL) for name in sorted(catalogs)})


def _review(
    server: Server, live: Catalog, neighbours: Neighbours, labels: tuple[str, ...]
) -> Review:
    named = (key for key in definitions(live) if pinfile.label(server.name, *key) in labels)
    return Review(server, live, neighbours, frozenset(named))


def _check_labels(labels: list[str], reviews: list[Review]) -> None:
    blocked = {
        pinfile.label(review.server.name, *key)
        for review in reviews
        for key in (*review.screened, *review.accepted().accepted)
        if review.outcome(key) is not Outcome.WARNED
    }
    for label in labels:
        if label not in blocked:
            hint = nearest(label, blocked) or " `gateway pin --check` prints each name to accept."
            raise GatewayError(
                f"`{label}` names nothing that the scanner blocks in the servers asked.{hint}"
            )


def _check_seen(reviews: list[Review]) -> None:
    """A server must not swap the text between the run that shows it and the one that accepts it."""
    for review in reviews:
        for key in review.newly(Outcome.ACCEPTED):
            seen = review.before.withheld.get(key)
            if seen and seen.sha256 != review.screened[key].flagged.sha256:
                raise GatewayError(
                    f"`{pinfile.label(review.server.name, *key)}` has changed since it was "
                    "withheld. Leave out --yes, to read it before you accept it."
                )


def _ask(
    loaded: Loaded, surveyor: Surveyor, names: list[str]
) -> dict[str, Catalog | UpstreamError]:
    credentials: dict[str, Credentials] = {}
    answers: dict[str, Catalog | UpstreamError] = {}
    for name in names:
        try:
            credentials |= loaded.credentials([name])
        except PolicyError as error:
            # Without its secret a server cannot be asked, which is no reason not to ask the others.
            answers[name] = UpstreamError(" ".join(map(str, error.problems)))
    personal = [name for name, each in credentials.items() if each.launch.is_personal]
    answers |= surveyor.ask({name: credentials.pop(name) for name in personal})
    return answers | asyncio.run(survey_each(loaded.policy, credentials))


def _write(workspace: Workspace, review: Review, quietly: bool) -> None:
    name = review.server.name
    with open_books(workspace.storage(), create=True) as books, books.trail.transaction() as ledger:
        detail = {"event": "pinned", "by": operator(), "changes": len(review.changes)}
        if waiver := review.server.waiver:
            detail["unsandboxed"] = {name: waiver}
        ledger.records.append(Record(kind="policy", server=name, detail=detail))
        for outcome in (Outcome.WITHHELD, Outcome.ACCEPTED):
            for kind, own_name in review.newly(outcome):
                flagged = asdict(review.screened[kind, own_name].flagged)
                detail = {"event": outcome, "by": operator(), "kind": kind, **flagged}
                ledger.records.append(
                    Record(kind="policy", server=name, tool=own_name, detail=detail)
                )
        path = pinfile.write(workspace.policies, name, review.accepted())
    if not quietly:
        say(f"Wrote {path}.")
