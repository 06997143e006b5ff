"""A review of one server's definitions, as `pin` prints it."""

import json
from collections import Counter
from dataclasses import asdict
from typing import Any

import click

from gateway.cli.common import say
from gateway.config import pinfile
from gateway.pins import worddiff
from gateway.pins.changes import SERVER, Change
from gateway.pins.review import Gain, Pointers, Review
from gateway.pins.screening import Outcome
from gateway.policy.snapshot import Rewrite, Server
from gateway.protocol.catalog import Kind
from gateway.text import counted

_COLOURS = {"same": None, "removed": "red", "added": "green"}
_HEADLINES = {
    Outcome.WARNED: "deserves a look:",
    Outcome.WITHHELD: "is withheld from the pin:",
    Outcome.ACCEPTED: "is accepted by name, despite:",
}


def show(review: Review, gains: list[Gain], varying: Pointers) -> None:
    server = review.server
    if not review.is_needed:
        say(f"{server.name}: matches its pin.")
        _show_findings(review)
        return
    tally = Counter(
        (change.verb, change.kind) for change in review.changes if change.kind != SERVER
    )
    parts = [counted(number, f"{verb} {kind}") for (verb, kind), number in tally.items()]
    state = "differs from its pin" if server.pin else "is not pinned yet"
    say(f"{server.name} {state}{': ' if parts else ''}{', '.join(parts)}", bold=True)
    gain_of = {gain.tool: gain for gain in gains}
    for change in review.changes:
        is_tool = change.kind == Kind.TOOL
        show_change(change, gain_of.get(change.name) if is_tool else None)
        if is_tool and change.name in server.rewrites and change.verb != "removed":
            _show_rewrite(server.rewrites[change.name])
    for kind, name in review.withdrawn():
        say(f"  The version of {kind} {name} that was withheld is gone.")
    _show_findings(review)
    # Last, so that it stands right above the question, and also when only the code has changed.
    for uri, csp in _csps(review).items():
        stated = ", ".join(json.dumps(each) for each in csp) or "none, so hosts allow no connection"
        say(f"  csp of {uri}: {stated}", fg="yellow", bold=True)
    for caution in review.cautions():
        say(f"  {caution}", fg="yellow")
    if varying:
        say("  These values differ from one start to the next, and will be held as drift.")
    elif varying := review.perhaps_varying():
        say("  Do these values only vary with the machine, such as with its time zone?")
    if varying:
        _show_ignore_drift(server, varying)


def _show_rewrite(rewrite: Rewrite) -> None:
    """The original has moved, so the reviewer must judge whether ours is still true."""
    ours = {"name": rewrite.name, "description": rewrite.description}
    ours |= {f"parameter {path}": text for path, text in rewrite.parameters.items()}
    for what, text in ours.items():
        if text is not None:
            first, *others = text.strip().split("\n")
            for line in (f"    our {what}: {first}", *(f"      {each}" for each in others)):
                say(line.rstrip(), fg="magenta")


def _show_findings(review: Review) -> None:
    for (kind, name), screened in review.screened.items():
        is_withheld = screened.outcome is Outcome.WITHHELD
        command = pinfile.accept_command(review.server.name, kind, name)
        if review.is_known((kind, name)):
            cure = f" To review it: {command}" if is_withheld else ""
            rules = ", ".join(screened.flagged.rules)
            say(f"  {kind} {name} is still {screened.outcome} ({rules}).{cure}")
            continue
        say(
            f"  {kind} {name} {_HEADLINES[screened.outcome]}", fg="red" if is_withheld else "yellow"
        )
        for finding in screened.findings:
            place = f" at {finding.pointer}" if finding.pointer else ""
            say(f"    {finding.severity} {finding.rule}{place}: {finding.message}")
            say(f"      {finding.excerpt}")
        if is_withheld:
            say(f"    If it is honest: {command}")


def _csps(review: Review) -> dict[str, list[Any]]:
    documents = review.live.of(Kind.DOCUMENT)
    return {c.name: review.csp(c.name) for c in review.changes if c.name in documents}


def show_change(change: Change, gain: Gain | None = None) -> None:
    note = ""
    if gain is not None:
        served = f"gained by {', '.join(gain.apps)}" if gain.apps else "in no app"
        note = f" ({'read-only' if gain.read_only else 'a write'}; {served})"
    say(f"  {change.verb} {change.kind} {change.name}{note}", fg="cyan")
    for pointer, pieces in worddiff.lines(change):
        words = (click.style(worddiff.mark(piece), fg=_COLOURS[piece[0]]) for piece in pieces)
        click.echo(f"    {pointer + ': ' if pointer else ''}{''.join(words)}")


def _show_ignore_drift(server: Server, varying: Pointers) -> None:
    """Offers only the keys that the policy lacks, since a repeated key would not load."""
    blocks: dict[str, list[str]] = {}
    kinds_set = {kind for kind, _ in server.ignore_drift}
    for (kind, name), pointers in varying.items():
        setting = f"ignore_drift: {json.dumps(pointers, ensure_ascii=False)}".replace("${", "$${")
        entry = f"      {json.dumps(name, ensure_ascii=False)}: {{{setting}}}"
        if (kind, name) in server.ignore_drift:
            blocks[f".{kind}s.{name}"] = [f"        {setting}"]
        elif kind in kinds_set:
            blocks.setdefault(f".{kind}s", []).append(entry)
        else:
            block = blocks.setdefault("", [])
            block += [entry] if f"    {kind}s:" in block else [f"    {kind}s:", entry]
    for place, block in blocks.items():
        say(f"  To serve the pinned value and not compare it, set in servers.{server.name}{place}:")
        for line in block:
            say(line)


def as_json(review: Review, status: str, gains: list[Gain], varying: Pointers) -> dict[str, Any]:
    return {
        "status": status,
        "changes": [
            {"kind": c.kind, "name": c.name, "change": c.verb, "diff": worddiff.plain(c)}
            for c in review.changes
        ],
        "findings": [
            {"kind": kind, "name": name, **asdict(finding)}
            for (kind, name), screened in review.screened.items()
            for finding in screened.findings
        ],
        "withheld": _flagged(review, Outcome.WITHHELD),
        "accepted": _flagged(review, Outcome.ACCEPTED),
        "rewrites": {
            change.name: asdict(review.server.rewrites[change.name])
            for change in review.changes
            if change.kind == Kind.TOOL and change.name in review.server.rewrites
        },
        "csp": _csps(review),
        "new_tools": [asdict(gain) for gain in gains],
        "varying": [{"kind": k, "name": n, "ignore_drift": p} for (k, n), p in varying.items()],
    }


def _flagged(review: Review, outcome: Outcome) -> list[dict[str, Any]]:
    return [
        {
            "kind": kind,
            "name": name,
            "label": pinfile.label(review.server.name, kind, name),
            "new": not review.is_known((kind, name)),
            **asdict(screened.flagged),
        }
        for (kind, name), screened in review.screened.items()
        if screened.outcome is outcome
    ]
