"""What differs between a server's pin and what it says now."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gateway import canonical
from gateway.policy.snapshot import Pin, Server
from gateway.protocol.catalog import Catalog, Kind

# Stands for a value that one side does not have, since JSON's null is a value.
ABSENT: Any = type("Absent", (), {"__repr__": lambda _: "ABSENT"})()

SERVER = "server"


@dataclass(frozen=True, slots=True)
class Difference:
    pointer: str
    before: Any
    after: Any

    @property
    def is_replacement(self) -> bool:
        return self.before is not ABSENT and self.after is not ABSENT


@dataclass(frozen=True, slots=True)
class Change:
    # A Kind, or SERVER for the server's `launch`, `info` and `instructions`.
    kind: str
    name: str
    differences: tuple[Difference, ...]

    @property
    def verb(self) -> str:
        first = self.differences[0]
        if first.pointer == "" and first.before is ABSENT:
            return "new"
        return "removed" if first.pointer == "" and first.after is ABSENT else "changed"


def below(pointer: str, key: str) -> str:
    return f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}"


def differences(before: Any, after: Any, pointer: str = "") -> Iterator[Difference]:
    """Compares as the canonical hash does: key order and a number's spelling do not count."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            old, new = before.get(key, ABSENT), after.get(key, ABSENT)
            yield from differences(old, new, below(pointer, key))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, (old, new) in enumerate(zip(before, after, strict=True)):
            yield from differences(old, new, f"{pointer}/{index}")
    elif not _equal(before, after):
        yield Difference(pointer, before, after)


def _equal(before: Any, after: Any) -> bool:
    # Python holds that 1 == True, so the types must agree too.
    if type(before) is not type(after):
        before, after = canonical.normalise(before), canonical.normalise(after)
    return type(before) is type(after) and bool(before == after)


def compare(server: Server, pinned: Catalog, live: Catalog) -> list[Change]:
    """Covers the kinds that `live` was asked for, and leaves out what `ignore_drift` names."""
    changes = [
        _change(SERVER, "instructions", _said(pinned.instructions), _said(live.instructions)),
        # A modern server need not name itself. That is no news, unless the version is pinned.
        _change(SERVER, "info", _said(pinned.info), _said(live.info))
        if live.info or server.pin_version
        else None,
    ]
    for kind, entries in live.entries.items():
        before = pinned.of(kind)
        for name in sorted({*before, *entries}):
            ignored = server.ignore_drift.get((kind, name), ())
            old, new = before.get(name, ABSENT), entries.get(name, ABSENT)
            changes.append(_change(kind, name, old, new, ignored))
    return [change for change in changes if change]


def is_withheld(pin: Pin, change: Change) -> bool:
    """Whether it is just what the scanner kept out, which is no news and is served to nobody."""
    flagged = pin.withheld.get((change.kind, change.name))
    if flagged is None or change.verb != "new":
        return False
    return flagged.sha256 == canonical.digest(change.differences[0].after)


def compare_launch(server: Server) -> list[Change]:
    change = server.pin and _change(SERVER, "launch", server.pin.launch, server.launch)
    return [change] if change else []


def _said(value: Any) -> Any:
    return value or ABSENT


def _change(
    kind: str, name: str, before: Any, after: Any, ignored: tuple[str, ...] = ()
) -> Change | None:
    inside = tuple(f"{pointer}/" for pointer in ignored)
    found = tuple(d for d in differences(before, after) if not f"{d.pointer}/".startswith(inside))
    return Change(kind, name, found) if found else None


def accept(server: Server, pinned: Catalog, live: Catalog) -> Catalog:
    """The catalogue to pin: what changed as it is now, and all else as it was reviewed.

    An ignored value enters a pin only along with another change, and a review then shows both.
    """
    changed = {(change.kind, change.name) for change in compare(server, pinned, live)}
    entries = dict(pinned.entries)
    for kind in Kind:
        if kind in live.entries:
            entries[kind] = {
                name: definition if (kind, name) in changed else pinned.of(kind)[name]
                for name, definition in live.of(kind).items()
            }
    info = live.info if (SERVER, "info") in changed else pinned.info
    return Catalog(info, live.instructions, entries)
