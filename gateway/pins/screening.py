"""The scanner's gate: what it blocks stays out of a pin until someone accepts it by name."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from gateway import canonical
from gateway.pins.changes import SERVER
from gateway.policy.snapshot import Flagged, Pin
from gateway.protocol.catalog import Catalog, Kind
from gateway.scanning.definitions import Finding, Neighbours, scan

# A kind and a name.
Key = tuple[str, str]
INSTRUCTIONS = (SERVER, "instructions")


class Outcome(StrEnum):
    WARNED = "warned"
    WITHHELD = "withheld"
    ACCEPTED = "accepted"


@dataclass(frozen=True, slots=True)
class Screened:
    findings: list[Finding]
    outcome: Outcome
    flagged: Flagged


def definitions(catalog: Catalog) -> dict[Key, Any]:
    found: dict[Key, Any] = {INSTRUCTIONS: catalog.instructions} if catalog.instructions else {}
    return found | {(kind, n): each for kind in Kind for n, each in catalog.of(kind).items()}


def screen(
    proposed: Catalog, changed: Collection[Key], accepting: Collection[Key], neighbours: Neighbours
) -> dict[Key, Screened]:
    """What is pinned stays so. Otherwise a new server could unpin a tool by imitating its name."""
    screened = {}
    for key, definition in definitions(proposed).items():
        if (key in changed or key in accepting) and (found := scan(*key, definition, neighbours)):
            rules = sorted({finding.rule for finding in found if finding.severity == "block"})
            blocked = Outcome.ACCEPTED if key in accepting else Outcome.WITHHELD
            flagged = Flagged(canonical.digest(definition), tuple(rules))
            screened[key] = Screened(found, blocked if rules else Outcome.WARNED, flagged)
    return screened


def gated(before: Pin, proposed: Pin, screened: dict[Key, Screened], listed: Iterable[str]) -> Pin:
    """`listed` are the kinds that the server listed. What it withheld of the others stands."""

    def having(outcome: Outcome) -> dict[Key, Flagged]:
        return {key: each.flagged for key, each in screened.items() if each.outcome is outcome}

    withheld, answered = having(Outcome.WITHHELD), {SERVER, *listed}
    catalog = _without(proposed.catalog, withheld, before.catalog)
    withheld |= {key: each for key, each in before.withheld.items() if key[0] not in answered}
    now = definitions(catalog)
    # An acceptance covers one version, and ends with it.
    standing = {
        key: each
        for key, each in before.accepted.items()
        if canonical.digest(now.get(key)) == each.sha256
    }
    return Pin(proposed.launch, catalog, withheld, standing | having(Outcome.ACCEPTED))


def _without(catalog: Catalog, withheld: Collection[Key], earlier: Catalog) -> Catalog:
    """An earlier version keeps its place, so the policy still loads and the tool is held."""
    entries = {
        kind: {
            name: earlier.of(kind)[name] if (kind, name) in withheld else definition
            for name, definition in table.items()
            if (kind, name) not in withheld or name in earlier.of(kind)
        }
        for kind, table in catalog.entries.items()
    }
    instructions = (earlier if INSTRUCTIONS in withheld else catalog).instructions
    return replace(catalog, instructions=instructions, entries=entries)
