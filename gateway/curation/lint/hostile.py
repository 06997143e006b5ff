"""The scanner's findings: on what is pinned, on what was kept out, and on the policy's rewrites."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gateway.curation.lint.notes import Note, Scope
from gateway.pins.screening import definitions
from gateway.policy.snapshot import Pin, Server, selected
from gateway.protocol.catalog import Kind
from gateway.scanning.definitions import Neighbours, scan
from gateway.scanning.definitions.findings import MESSAGES


def check(scope: Scope) -> Iterator[Note]:
    pins = {name: server.pin for name, server in scope.policy.servers.items() if server.pin}
    neighbours = Neighbours.each({name: pin.catalog.of(Kind.TOOL) for name, pin in pins.items()})
    for name in scope.servers():
        if pin := pins.get(name):
            server = scope.policy.servers[name]
            notes = [
                *_withheld(name, pin),
                *_pinned(name, pin, neighbours[name]),
                *_rewritten(server, pin),
            ]
            yield from _within(scope, name, notes)


def _within(scope: Scope, server: str, notes: list[Note]) -> list[Note]:
    """An app answers for the tools that it asks for, whether or not they are pinned."""
    if not scope.only_apps:
        return notes
    patterns = [each for app in scope.apps() for each in app.tool_patterns.get(server, ())]
    wanted = selected(patterns, {note.tool for note in notes})
    return [note for note in notes if note.kind != Kind.TOOL or note.tool in wanted]


def _withheld(server: str, pin: Pin) -> Iterator[Note]:
    cure = f"`gateway pin {server}` shows this version, which it kept out, and how to accept it."
    for (kind, name), flagged in pin.withheld.items():
        for rule in flagged.rules:
            yield Note(server, name, rule, "block", f"{MESSAGES.get(rule, rule)} {cure}", kind)


def _pinned(server: str, pin: Pin, neighbours: Neighbours) -> Iterator[Note]:
    for (kind, name), definition in definitions(pin.catalog).items():
        yield from _scanned(server, pin, kind, name, definition, neighbours)


def _rewritten(server: Server, pin: Pin) -> Iterator[Note]:
    """Without neighbours: the template asks a rewrite to name other tools, of any server."""
    for name, rewrite in server.rewrites.items():
        described = {path: {"description": text} for path, text in rewrite.parameters.items()}
        ours = {"description": rewrite.description, "inputSchema": {"properties": described}}
        for note in _scanned(server.name, pin, Kind.TOOL, name, ours, Neighbours()):
            # The names in it are the server's, and were scanned with its pin.
            if note.pointer.endswith("/description"):
                yield replace(note, message=f"{note.message} This is in the policy's rewrite.")


def _scanned(
    server: str, pin: Pin, kind: str, name: str, definition: Any, neighbours: Neighbours
) -> Iterator[Note]:
    accepted = pin.accepted.get((kind, name))
    for found in scan(kind, name, definition, neighbours):
        note = Note(
            server,
            name,
            found.rule,
            found.severity,
            found.message,
            kind,
            found.pointer,
            found.excerpt,
        )
        if found.severity == "block" and accepted and found.rule in accepted.rules:
            note = replace(note, severity="warn", message=f"{note.message} It was accepted.")
        yield note
